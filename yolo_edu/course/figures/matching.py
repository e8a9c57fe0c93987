"""Lesson 07's figures."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from torch import Tensor

from yolo_edu.course.figures.common.diagrams import plot_arrow
from yolo_edu.course.figures.common.scenes import (
    Pair,
    plot_cells,
    plot_centered_box,
    plot_grid,
    plot_outlines,
)
from yolo_edu.course.figures.common.tables import PALE_GRAY
from yolo_edu.loss.matcher import Matches, build_targets
from yolo_edu.ops.anchors import RATIO_LIMIT, compute_anchor_quality, compute_best_possible_recall
from yolo_edu.ops.boxes import cxcywh_to_xyxy, denormalize_boxes
from yolo_edu.plots.style import plot_box, plot_image, subplots
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import BLUE, GRAY, GREEN, ORANGE, SKY, VERMILION, YELLOW

STRIDES = (8, 16, 32)
LEVEL_NAMES = {stride: f"P{level}, stride {stride}" for level, stride in enumerate(STRIDES, start=3)}
INPUT_HW = (416, 640)


def build_worked_targets() -> Tensor:
    """Return the (8, 6) targets of one 640×416 image: image index, class id, normalized cxcywh."""
    return torch.tensor(
        [
            [0, 0, 0.554, 0.544, 0.453, 0.382],
            [0, 1, 0.558, 0.544, 0.445, 0.401],
            [0, 0, 0.098, 0.550, 0.090, 0.130],
            [0, 1, 0.905, 0.538, 0.074, 0.118],
            [0, 1, 0.204, 0.258, 0.262, 0.148],
            [0, 0, 0.210, 0.856, 0.266, 0.160],
            [0, 1, 0.628, 0.121, 0.281, 0.151],
            [0, 0, 0.640, 0.927, 0.296, 0.107],
        ]
    )


def plot_assigned_cells(axes: Axes, cells_xy: Iterable[Pair], center: Pair, marker_size: float = 6) -> None:
    """Fill `cells_xy`, and mark the `center` of the box that they are assigned to, in cell units."""
    plot_cells(axes, cells_xy)
    axes.plot(*center, "o", color="black", markersize=marker_size, clip_on=False, zorder=3)


def plot_matching_overview(board: LabelledImage, matches_by_level: Sequence[Matches]) -> Figure:
    """Plot a labelled board and, for each detection level, the cells that contain a positive."""
    figure, grid = subplots(2, 2, size=(8, 5.6))
    image_axes, *panels = grid.flat
    plot_image(image_axes, board.read(), f"{len(board.boxes_xyxy)} ground-truth boxes")
    plot_outlines(image_axes, board.boxes_xyxy)
    for axes, stride, matches in zip(panels, STRIDES, matches_by_level, strict=True):
        prediction_count = 3 * (board.height // stride) * (board.width // stride)
        plot_image(
            axes,
            board.read() // 2,
            f"{LEVEL_NAMES[stride]}: {len(matches.cell_xy)} of {prediction_count:,} are positive",
        )
        plot_cells(axes, matches.cell_xy.tolist(), YELLOW, stride)
    return figure


def plot_anchors(anchors_pixels: Tensor) -> Figure:
    """Plot each level's anchors around one cell of its grid. `anchors_pixels` is (3, 3, 2)."""
    figure, axes_row = subplots(1, 3, size=(9, 3.9))
    styles = (ORANGE, "-"), (BLUE, "--"), (GREEN, ":")
    for axes, stride, sizes in zip(axes_row, STRIDES, anchors_pixels.numpy(), strict=True):
        plot_grid(axes, range(14), range(14), numbers=False)
        plot_cells(axes, [(6, 6)], "#CCCCCC")
        for size, (color, style) in zip(sizes, styles, strict=True):
            label = "{:g}×{:g} px = {:.2f}×{:.2f} cells".format(*size, *size / stride)
            plot_centered_box(axes, (6.5, 6.5), size / stride, color, linestyle=style, label=label)
        axes.set_title(LEVEL_NAMES[stride])
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), fontsize=9)
    return figure


def plot_anchor_units(box_cells: Pair, anchor_pixels: Pair, stride: int) -> Figure:
    """Compare a box with an anchor that is divided by `stride`, and with one that is left in pixels."""
    figure, axes_row = subplots(1, 2, size=(7, 3.6))
    panels = {
        "correct: anchor ÷ stride": np.divide(anchor_pixels, stride),
        "wrong: anchor in pixels": anchor_pixels,
    }
    for axes, (title, size) in zip(axes_row, panels.items(), strict=True):
        plot_grid(axes, range(37), range(29), numbers=False)
        plot_centered_box(axes, (18, 14), box_cells, ORANGE, label="box, {:.1f}×{:.1f}".format(*box_cells))
        plot_centered_box(
            axes, (18, 14), list(size), BLUE, linestyle="--", label="anchor, {:.1f}×{:.1f}".format(*size)
        )
        axes.set_title(title)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, fontsize=9)
    return figure


def plot_ratio_test(box_wh: Pair, anchors_wh: Sequence[Pair]) -> Figure:
    """Plot a box with each anchor, and shade the range from a quarter to four times that anchor."""
    figure, axes_row = subplots(1, len(anchors_wh), size=(9, 3.6))
    for axes, anchor in zip(axes_row, np.array(anchors_wh), strict=True):
        plot_centered_box(
            axes, (0, 0), 4 * anchor, SKY, fill=True, alpha=0.3, label="from ¼ to 4 times the anchor"
        )
        plot_centered_box(axes, (0, 0), anchor / 4, "white", fill=True, linewidth=0)
        plot_centered_box(axes, (0, 0), anchor, BLUE, linestyle="--", label="anchor")
        plot_centered_box(axes, (0, 0), box_wh, ORANGE, label="box")
        max_ratio = 1 / compute_anchor_quality(np.array([box_wh]), anchor[None])[0]
        title = f"max ratio {max_ratio:.2f}: {'matched' if max_ratio < RATIO_LIMIT else 'rejected'}"
        axes.set(xlim=(-9, 9), ylim=(8, -8), aspect="equal", title=title)
        axes.set_axis_off()
    figure.legend(*axes_row[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def plot_neighbor_offsets(center: Pair, cells_xy: Sequence[Pair]) -> Figure:
    """For each of `cells_xy`, plot the range of centers that it can predict, and its offset to `center`."""
    figure, axes_row = subplots(1, len(cells_xy), size=(9, 3.7))
    left, top = int(center[0]) - 1, int(center[1]) - 1
    for axes, (x, y) in zip(axes_row, cells_xy, strict=True):
        plot_grid(axes, range(left, left + 5), range(top, top + 5))
        plot_assigned_cells(axes, [(x, y)], center)
        plot_centered_box(
            axes, (x + 0.5, y + 0.5), (2, 2), BLUE, linestyle="--", label="the centers that it can predict"
        )
        plot_arrow(axes, (x, y), (center[0], center[1]), shrinkA=0)
        axes.set_title(f"cell ({x}, {y})\noffset ({center[0] - x:.2f}, {center[1] - y:.2f})")
    figure.legend(*axes_row[0].get_legend_handles_labels(), loc="outside lower center")
    return figure


def plot_center_edge_cases(centers: Mapping[str, Pair], grid_size: int = 4) -> Figure:
    """Plot the cells that `build_targets` assigns to each of `centers`, on a square grid."""
    figure, axes_row = subplots(1, len(centers), size=(9, 2.6))
    for axes, (title, (x, y)) in zip(axes_row, centers.items(), strict=True):
        target = torch.tensor([[0, 0, x, y, 1, 1]]) / grid_size
        cells, counts = build_targets(target, torch.ones(1, 2), (grid_size, grid_size)).cell_xy.unique(
            dim=0, return_counts=True
        )
        plot_grid(axes, range(grid_size + 1), range(grid_size + 1))
        plot_assigned_cells(axes, cells.tolist(), (x, y))
        for (column, row), count in zip(cells.tolist(), counts.tolist(), strict=True):
            if count > 1:
                axes.text(column + 0.55, row + 0.55, f"×{count}", ha="center", va="center")
        axes.set_title(f"{title}\n({x:g}, {y:g})")
    return figure


def _plot_targets(axes: Axes, targets: Tensor, colors: Sequence[str]) -> Floats:
    height, width = INPUT_HW
    boxes = denormalize_boxes(cxcywh_to_xyxy(targets[:, 2:].numpy()), width=width, height=height)
    for box, color in zip(boxes, colors, strict=True):
        plot_box(axes, box, color=color, linewidth=1.3)
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    axes.spines[:].set(visible=True, color=GRAY)
    return boxes


def plot_numbered_targets(targets: Tensor) -> Figure:
    """Plot the boxes of `targets` with their row indices."""
    figure, axes = subplots(size=(5.5, 3.6))
    boxes = _plot_targets(axes, targets, [BLUE if index == 1 else ORANGE for index in range(len(targets))])
    for index, (left, top, _, _) in enumerate(boxes):
        axes.text(
            left + (28 if index == 1 else 10), top + 26, str(index), color=BLUE if index == 1 else "black"
        )
    axes.set(xlabel="x (px)", ylabel="y (px)")
    return figure


def plot_ratio_tables(max_ratios: Sequence[Tensor]) -> Figure:
    """Plot each level's (anchors, boxes) table of `max_ratios`, with the matched pairs highlighted."""
    figure, axes_column = subplots(len(max_ratios), size=(7, 4.6), sharex=True)
    for axes, stride, ratios in zip(axes_column, STRIDES, max_ratios, strict=True):
        for (anchor, box), ratio in np.ndenumerate(ratios.numpy()):
            is_matched = ratio < RATIO_LIMIT
            plot_cells(axes, [(box - 0.5, anchor - 0.5)], SKY if is_matched else PALE_GRAY)
            axes.text(
                box, anchor, f"{ratio:.2f}", ha="center", va="center", weight="bold" if is_matched else None
            )
        title = f"{LEVEL_NAMES[stride]}: {int((ratios < RATIO_LIMIT).sum())} pairs match"
        axes.set(title=title, ylabel="anchor", ylim=(2.5, -0.5), yticks=range(3))
        axes.spines[:].set_visible(False)
    axes_column[-1].set(xlabel="box", xlim=(-0.5, max_ratios[0].shape[1] - 0.5))
    return figure


def plot_positives(targets: Tensor, matches_by_level: Sequence[Matches]) -> Figure:
    """Plot each level's assigned cells and the boxes. A box with no positive at that level is gray."""
    figure, axes_row = subplots(1, 3, size=(9.5, 2.5))
    for axes, stride, matches in zip(axes_row, STRIDES, matches_by_level, strict=True):
        plot_cells(axes, matches.cell_xy.tolist(), BLUE, stride)
        colors = [ORANGE if index in matches.target_index else "#CCCCCC" for index in range(len(targets))]
        _plot_targets(axes, targets, colors)
        axes.set(
            title=f"{LEVEL_NAMES[stride]}: {len(matches.cell_xy)} positive samples", xticks=[], yticks=[]
        )
    return figure


def plot_coverage(axes: Axes, sizes_wh: Floats, anchors_wh: Floats) -> None:
    """Plot each of `sizes_wh` as a point, over the region of sizes that match at least one anchor."""
    for anchor in anchors_wh:
        corners = [*anchor / RATIO_LIMIT, *anchor * RATIO_LIMIT]
        plot_box(axes, corners, color="#DCEFFA", fill=True, zorder=0)
    is_matched = compute_anchor_quality(sizes_wh, anchors_wh) > 1 / RATIO_LIMIT
    axes.plot(*sizes_wh[is_matched].T, ".", color=BLUE, markersize=4, label="matched box")
    axes.plot(
        *sizes_wh[~is_matched].T, "x", color=VERMILION, markersize=4, label="box that matches no anchor"
    )
    axes.plot(*anchors_wh.T, "D", color=YELLOW, markeredgecolor="black", label="anchor")
    axes.set(xscale="log", yscale="log", xlim=(1, 1000), ylim=(1, 1000), aspect="equal")
    axes.set(xlabel="width (px)", ylabel="height (px)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(ScalarFormatter())


def plot_coverage_panels(panels: Mapping[str, tuple[Floats, Floats]]) -> Figure:
    """Plot each (sizes, anchors) pair of `panels`, titled with its best possible recall."""
    figure, axes_row = subplots(1, len(panels), size=(8, 4.3))
    for axes, (title, (sizes_wh, anchors_wh)) in zip(axes_row, panels.items(), strict=True):
        plot_coverage(axes, sizes_wh, anchors_wh)
        axes.set_title(f"{title}: BPR {compute_best_possible_recall(sizes_wh, anchors_wh):.0%}")
    figure.legend(*axes_row[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
