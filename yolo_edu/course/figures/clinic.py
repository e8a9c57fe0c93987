"""Lesson 16's figures."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from yolo_edu.course.clinic.pipeline import Pipeline
from yolo_edu.course.clinic.tiles import TILE_SIZE
from yolo_edu.course.figures.batches import convert_to_sample
from yolo_edu.course.figures.common.scenes import plot_frame
from yolo_edu.dataloader.batch import Batch
from yolo_edu.datasets.boards import DEFECTS
from yolo_edu.detector import Detector
from yolo_edu.images import Image
from yolo_edu.plots.style import plot_box, plot_boxes, plot_image, subplots
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import BLUE, ORANGE, SKY, VERMILION

STAGES = {  # stage: (question, tools that answer it)
    "dataset": ("Are the boxes\non the objects?", "show_labels\ncheck_dataset"),
    "batches": ("Are the targets\nalso correct?", "show_batch"),
    "training": (
        "Which targets?\nWhich parameters?\nWhich learning rate?",
        "anchors_cells\nparam_groups\nshow_lr_schedule",
    ),
    "evaluation": ("Which images?\nWhich boxes?", "check_dataset\nvalidate"),
    "export": ("Same input,\nsame output?", "state_dict\ncompare_layer_\noutputs"),
    "inference": ("Which\npreprocessing?\nWhich class names?", "preprocess\napp"),
}
STAGES_BY_METRIC = {"loss curves": (0, 1, 2), "validation mAP": (0, 1, 2, 3), "deployed mAP": (0, 1, 2, 4, 5)}
TILE_COUNT, MAX_BOX_COUNT, TILE_SPACING = 4, 5, 6


def plot_debugging_stages() -> Figure:
    """Plot the six stages, the tools for each, and the metrics that a fault in each can change."""
    figure, axes = subplots(size=(9.5, 3.6))
    for x, (stage, (question, tools)) in enumerate(STAGES.items()):
        plot_box(axes, (x - 0.46, -0.35, x + 0.46, 0.35), color=SKY, fill=True)
        axes.text(x, 0, stage, ha="center", va="center", weight="bold")
        axes.text(x, 1.2, question, ha="center", va="center", size=9)
        axes.text(x, 2.6, tools, ha="center", va="center", size=9, family="monospace", color=BLUE)
    for row, (metric, stages) in enumerate(STAGES_BY_METRIC.items()):
        y = 3.9 + 0.6 * row
        axes.plot([-0.45, 5.45], [y, y], color="#E5E5E5", linewidth=1)
        axes.plot(stages, [y] * len(stages), "o", color=VERMILION, markersize=10)
        axes.text(-0.55, y, f"can change {metric}", ha="right", va="center", size=9)
    for y, heading in ((1.2, "question"), (2.6, "inspect with")):
        axes.text(-0.55, y, heading, ha="right", va="center", size=9)
    axes.set(xlim=(-1.9, 5.5), ylim=(5.5, -0.5))
    axes.set_axis_off()
    return figure


def plot_case_metrics(pipelines: Mapping[str, Pipeline]) -> Figure:
    """Plot the loss curves of two `pipelines`, above their apps' detections on four test tiles."""
    figure, loss_axes = subplots(1, 3, size=(9, 3.3))
    figure.set_layout_engine("none")  # explicit positions are much faster
    styles: list[dict[str, Any]] = [{"color": SKY, "linewidth": 4}, {"color": VERMILION, "linestyle": "--"}]
    for term, axes in enumerate(loss_axes):
        axes.set_position((0.05 + 0.335 * term, 0.58, 0.265, 0.34))
        for (name, pipeline), style in zip(pipelines.items(), styles, strict=True):
            axes.plot(pipeline.training.losses[:, term], label=name, **style)
        axes.set(title=("box", "objectness", "class")[term] + " loss, by step", ylim=(0, None))
    loss_axes[0].legend(loc="lower left", fontsize=8, borderpad=0, ncols=2)

    for left, (name, pipeline) in zip((0.01, 0.52), pipelines.items(), strict=True):
        figure.text(left + 0.235, 0.41, f"the {name} pipeline's app", ha="center", size=11)
        labelled_tiles = [tile for tile in pipeline.test_tiles if len(tile.class_ids)]
        images = [tile.read() for tile in labelled_tiles[:TILE_COUNT]]
        _plot_tile_detections(figure.add_axes((left, 0.08, 0.47, 0.3)), pipeline.app, images)
    return figure


def _plot_tile_detections(axes: Axes, detector: Detector, images: Sequence[Image]) -> None:
    """Plot `images` in a row, each with its `MAX_BOX_COUNT` highest-scoring detections."""
    strip = np.full((TILE_SIZE, len(images) * (TILE_SIZE + TILE_SPACING) - TILE_SPACING, 3), 255, np.uint8)
    lefts = range(0, strip.shape[1], TILE_SIZE + TILE_SPACING)
    for left, image in zip(lefts, images, strict=True):
        strip[:, left : left + TILE_SIZE] = image // 2 + 100  # paler, so that the boxes stand out
    plot_image(axes, strip)
    for left, image in zip(lefts, images, strict=True):
        detections = detector.find(image)[:MAX_BOX_COUNT]
        plot_boxes(axes, detections.boxes_xyxy + np.array([left, 0, left, 0]), detections.class_ids)
        caption = (
            f"{detector.names[detections.class_ids[0]]} {detections.scores[0]:.2f}"
            if len(detections)
            else "nothing"
        )
        axes.text(left + TILE_SIZE / 2, TILE_SIZE + 3, caption, size=9, ha="center", va="top")


def plot_batch(batch: Batch) -> Figure:
    """Plot every image of `batch` with the targets that have its image index."""
    row_count = math.ceil(len(batch.images) / 8)
    figure, grid = subplots(row_count, 8, size=(9, 1.35 * row_count))
    for axes in grid.flat:
        axes.set_axis_off()
    for index, axes in enumerate(grid.flat[: len(batch.images)]):
        image, boxes_xyxy, class_ids = convert_to_sample(batch.images, batch.targets, index)
        plot_image(axes, image // 2 + 100)
        plot_boxes(axes, boxes_xyxy, class_ids)
        axes.set_title(
            f"{index}: " + ("\n".join(DEFECTS[class_id] for class_id in class_ids) or "no label"), size=8
        )
    return figure


def plot_lr_schedule(lr_multipliers: Floats) -> Figure:
    """Plot the learning rate of each step, as a fraction of the base learning rate."""
    figure, axes = subplots(size=(5, 1.7))
    axes.plot(lr_multipliers, color=BLUE)
    axes.set(xlabel="step", ylabel="fraction of the base\nlearning rate", ylim=(0, 1.08))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def plot_misread_box(true_xyxy: Floats, misread_xyxy: Floats, image_size: int) -> Figure:
    """Plot a ground-truth box, and the box that results from reading its corners as center and size."""
    figure, axes = subplots(size=(5, 2.4))
    plot_frame(axes, (image_size, image_size))
    plot_box(axes, true_xyxy, color=BLUE, label="ground truth")
    plot_box(axes, misread_xyxy, color=ORANGE, linestyle="--", label="xyxy read as cxcywh")
    axes.plot(*true_xyxy[:2], "o", color=ORANGE, label="the corner that is read as the center")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
