"""Lesson 13's figures."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from yolo_edu.course.figures.common.scenes import plot_labelled_images, plot_outlines
from yolo_edu.course.practice_data import generate_circuit, generate_scan
from yolo_edu.evaluation.metrics import DetectionMetrics
from yolo_edu.formats.deeppcb import NAMES
from yolo_edu.images import Image
from yolo_edu.inference.results import Result
from yolo_edu.plots.style import plot_box, plot_boxes, plot_image, subplots
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import BLUE, GRAY, ORANGE, SKY, VERMILION


def _fade_image(image: Image) -> Image:
    """Return `image` as RGB with black mapped to gray, so that boxes are visible."""
    return np.broadcast_to(np.atleast_3d(image // 2 + 128), (*image.shape[:2], 3))


def plot_template_difference() -> Figure:
    """Plot a generated board with defects, its template, and the pixels in which they differ."""
    template, tested, boxes, class_ids = generate_scan(generate_circuit("10000", 1), "example")
    figure, row = subplots(1, 3, size=(9.6, 3.5))
    plot_image(row[0], _fade_image(tested), "the tested image, with its ground truth")
    plot_boxes(row[0], boxes, class_ids, NAMES)
    plot_image(row[1], _fade_image(template), "its defect-free template")
    plot_image(row[2], np.dstack([template ^ tested] * 3), "their difference")
    return figure


def plot_misread_labels(image: Image, true_xyxy: Floats, misread_xyxy: Floats) -> Figure:
    """Plot one label file read correctly as corners, and incorrectly as center and size."""
    figure, row = subplots(1, 2, size=(8, 4.2))
    panels = {"read as xyxy": (true_xyxy, BLUE), "read as cxcywh": (misread_xyxy, VERMILION)}
    for axes, (title, (boxes, color)) in zip(row, panels.items(), strict=True):
        plot_image(axes, _fade_image(image), title)
        plot_outlines(axes, boxes, color=color)
    return figure


def plot_boards_by_split(boards: Mapping[str, Sequence[str]]) -> Figure:
    """Plot each board's image count in each split. `boards` is {split: each image's board id}."""
    counts = {split: Counter(board_ids) for split, board_ids in boards.items()}
    names = sorted({board for board_ids in boards.values() for board in board_ids})
    figure, axes = subplots(size=(8, 2.9))
    bottom = np.zeros(len(names))
    for (split, counter), color in zip(counts.items(), (SKY, VERMILION), strict=True):
        heights = [counter[name] for name in names]
        axes.bar(names, heights, bottom=bottom, color=color, label=split)
        bottom += heights
    axes.set(xlabel="board", ylabel="images", ylim=(0, 1.1 * bottom.max()))
    axes.legend()
    return figure


def plot_ap_by_class(metrics_by_subset: Mapping[str, DetectionMetrics]) -> Figure:
    """Plot the AP50 of each class on two subsets of images."""
    figure, axes = subplots(size=(8, 3))
    for (label, metrics), shift, color in zip(
        metrics_by_subset.items(), (-0.2, 0.2), (SKY, VERMILION), strict=True
    ):
        positions, label = np.arange(len(metrics.names)) + shift, f"{label}: mAP50 {metrics.map50:.2f}"
        axes.bar(positions, metrics.average_precision[:, 0], 0.4, color=color, label=label)
        axes.set_xticks(range(len(metrics.names)), metrics.names)
    axes.set(ylabel="AP50", ylim=(0, 1))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def plot_map_by_iou(map_by_iou: Mapping[float, float]) -> Figure:
    """Plot box pairs at three IoU values, and one model's mAP at each IoU threshold."""
    figure, (left, right) = subplots(1, 2, size=(9, 3), width_ratios=(1.2, 1))
    for index, threshold in enumerate((0.33, 0.5, 0.75)):
        x, shift = 2 * index, (1 - threshold) / (1 + threshold)  # two unit squares, side by side
        plot_box(left, (x, 0, x + 1, 1), color=SKY, fill=True)
        plot_box(left, (x + shift, 0, x + shift + 1, 1), color=ORANGE, linewidth=2.5)
        left.text(x + (1 + shift) / 2, -0.2, f"IoU {threshold}", ha="center", va="top")
    left.set(
        xlim=(-0.1, 5.4), ylim=(-1.3, 1.9), aspect="equal", title="ground truth, and a box at the threshold"
    )
    left.set_axis_off()
    for threshold, value in map_by_iou.items():
        right.plot([threshold] * 2, [0, value], ":", color=GRAY)
        right.text(threshold, value + 0.05, f"{value:.2f}")
    right.set(xticks=list(map_by_iou), xlim=(0.28, 1))
    right.plot(*zip(*map_by_iou.items(), strict=True), "o-", color=BLUE)
    right.set(xlabel="IoU threshold", ylabel="mAP", ylim=(0, 1.12), title="the same detections")
    return figure


def plot_inspections(results: Sequence[Result], conditions: Sequence[str]) -> Figure:
    """Plot each of `results` with the board's true condition and the pass or reject decision."""
    panels = []
    for result, condition in zip(results, conditions, strict=True):
        decision = f"rejected, {len(result)} detected" if len(result) else "passed"
        panels.append((f"{condition}: {decision}", _fade_image(result.image), result))
    figure = plot_labelled_images(panels, results[0].names, (9.6, 3.5))
    for axes in figure.axes:
        axes.set(xlim=(0, 700), ylim=(640, -25))  # room for captions at the edges
    return figure
