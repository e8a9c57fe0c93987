"""Lesson 04's figures."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from torch import Tensor

from yolo_edu.course.figures.augmentation import plot_sample
from yolo_edu.course.figures.common.scenes import plot_border
from yolo_edu.dataloader.batch import Sample
from yolo_edu.datasets.checks import Report
from yolo_edu.ops.boxes import cxcywh_to_xyxy, denormalize_boxes
from yolo_edu.plots.style import plot_box, plot_boxes, plot_image, subplots
from yolo_edu.utils.palette import BLUE, GRAY, GREEN, ORANGE, SKY, YELLOW

TARGET_COLUMNS = ("image", "class", "center x", "center y", "width", "height")
_IMAGE_COLORS = (ORANGE, SKY, GREEN, YELLOW)


def convert_item_to_sample(pixels: Tensor, rows: Tensor) -> Sample:
    """Convert (3, H, W) `pixels` from 0 to 1, and (N, 5) `rows` of class id and normalized cxcywh."""
    image = (pixels.permute(1, 2, 0).numpy() * 255).round().clip(0, 255).astype(np.uint8)
    boxes = denormalize_boxes(
        cxcywh_to_xyxy(rows[:, 1:].numpy()), width=image.shape[1], height=image.shape[0]
    )
    return Sample(image, boxes, rows[:, 0].numpy().astype(int))


def convert_to_sample(images: Tensor, targets: Tensor, index: int) -> Sample:
    """Return image `index` of a batch, with the targets that have that image index."""
    return convert_item_to_sample(images[index], targets[targets[:, 0] == index, 1:])


def plot_batch(images: Tensor, targets: Tensor, *, columns: int = 0) -> Figure:
    """Plot each of `images` with its `targets`, in `columns` columns (0: a single row)."""
    columns = columns or len(images)
    row_count = -(-len(images) // columns)
    panel_size = min(2.6, 9 / columns)
    figure, grid = subplots(
        row_count, columns, size=(panel_size * columns, (panel_size + 0.25) * row_count), squeeze=False
    )
    for axes in grid.flat[len(images) :]:
        axes.set_axis_off()
    for index, axes in enumerate(grid.flat[: len(images)]):
        plot_sample(axes, convert_to_sample(images, targets, index))
        plot_border(axes)
        axes.set_title(f"image {index}", size=9)
    return figure


def plot_targets(axes: Axes, targets: Tensor) -> None:
    """Plot the first nine rows of `targets` as a table, colored by image index."""
    axes.set_axis_off()
    cells = [[f"{value:.3g}" for value in row] for row in targets[:9].tolist()] or [[""] * 6]
    table = axes.table(cells, colLabels=TARGET_COLUMNS, cellLoc="center", loc="center")
    table.auto_set_font_size(False)
    for (row, _), cell in table.get_celld().items():
        cell.set(fontsize=8, edgecolor="white", height=min(0.14, 1 / (len(cells) + 1)))
        if row and len(targets):
            cell.set_facecolor((_IMAGE_COLORS[int(targets[row - 1, 0]) % len(_IMAGE_COLORS)], 0.4))


def plot_batch_and_targets(images: Tensor, targets: Tensor, names: Sequence[str]) -> Figure:
    """Plot each of `images` with its boxes, beside the table of `targets`."""
    figure, axes_row = subplots(1, len(images) + 1, size=(10.5, 2.5), width_ratios=[1] * len(images) + [1.8])
    for index, axes in enumerate(axes_row[:-1]):
        sample = convert_to_sample(images, targets, index)
        plot_image(axes, sample.image)
        plot_boxes(axes, sample.boxes_xyxy, sample.class_ids, names)
        color = _IMAGE_COLORS[index % len(_IMAGE_COLORS)]
        axes.set_title(f"image {index}", backgroundcolor=(color, 0.4), pad=8)
    plot_targets(axes_row[-1], targets)
    return figure


def plot_dataset_problems(report: Report) -> Figure:
    """Plot the first example of each problem in `report`. A small marked box is circled."""
    panels = [(problem, image) for problem in report.problems for image in problem.suspects[0].images]
    width_ratios = [image.width / image.height for _, image in panels]
    figure, axes_row = subplots(1, len(panels), size=(10, 2.6), width_ratios=width_ratios)
    for axes, (problem, image) in zip(axes_row, panels, strict=True):
        plot_image(axes, image.read())
        axes.set_title(f"{image.path.name}\n{problem.code}", size=9)
        marked_xyxy = problem.suspects[0].marked_xyxy
        for box in () if marked_xyxy is None else marked_xyxy:
            plot_box(axes, box, color=YELLOW, linewidth=2.5)
            if max(box[2:] - box[:2]) < 20:
                axes.add_patch(Circle((box[0], box[1]), 45, fill=False, color=YELLOW, linewidth=2))
    return figure


def plot_predicted_boxes(images: Tensor, boxes_cxcywh: Tensor) -> Figure:
    """Plot each of `images` with its row of `boxes_cxcywh`, which is in normalized coordinates."""
    indices = torch.arange(len(images))
    return plot_batch(images, torch.column_stack([indices, torch.full_like(indices, 2), boxes_cxcywh]))


def plot_worker_timeline(batch_count: int = 4) -> Figure:
    """Plot loading and training steps of equal duration, without and with a worker process."""
    figure, axes = subplots(size=(8, 2.2))
    for batch_index in range(batch_count):
        tasks = [(0, 2 * batch_index, "load"), (0, 2 * batch_index + 1, "train"), (1.4, batch_index, "load")]
        for row, start, task in [*tasks, (2.2, batch_index + 1, "train")]:
            color, text_color = (SKY, "black") if task == "load" else (BLUE, "white")
            plot_box(axes, (start + 0.03, row - 0.3, start + 0.97, row + 0.3), color=color, fill=True)
            axes.text(start + 0.5, row, f"{task} {batch_index}", ha="center", va="center", color=text_color)
    axes.axhline(0.7, color=GRAY, linewidth=0.8)
    axes.set_yticks([0, 1.4, 2.2], ["one process", "worker", "main process"])
    axes.set(xlim=(0, 2 * batch_count), ylim=(2.7, -0.5), xticks=[], xlabel="time →")
    return figure
