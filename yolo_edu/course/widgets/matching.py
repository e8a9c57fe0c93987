"""The matching widget: the anchors and cells assigned to a movable box at each detection level."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from torch import Tensor

from yolo_edu.course.widgets.interactive import (
    InteractiveWidget,
    create_slider,
    format_paragraphs,
    format_table,
)
from yolo_edu.loss.matcher import NEIGHBOR_OFFSETS, build_targets, select_neighbor_cells
from yolo_edu.model.description import describe
from yolo_edu.ops.anchors import RATIO_LIMIT
from yolo_edu.ops.boxes import cxcywh_to_xyxy
from yolo_edu.plots.style import plot_box, subplots
from yolo_edu.utils.palette import GRAY, GREEN, ORANGE, SKY

INPUT_SIZE = 256  # a small input, so that the P3 cells are visible
STRIDES = (8, 16, 32)
NEIGHBOR_NAMES = ("left", "up", "right", "down")  # in the order of NEIGHBOR_OFFSETS[1:]
MATCHED_STYLE: dict[str, Any] = {"color": GREEN, "linewidth": 1.6}
REJECTED_STYLE: dict[str, Any] = {"color": GRAY, "linewidth": 1.2, "linestyle": "--"}


def show_matching_widget() -> None:
    """Show which predictions become a target's positives, and why the others are rejected."""
    build_matching_widget().show()


def build_matching_widget() -> InteractiveWidget:
    figure, panels = subplots(1, len(STRIDES), size=(9, 3.65))
    for axes, stride in zip(panels, STRIDES, strict=True):
        lines = range(0, INPUT_SIZE + 1, stride)
        axes.hlines(lines, 0, INPUT_SIZE, "#E5E5E5", linewidth=0.8)
        axes.vlines(lines, 0, INPUT_SIZE, "#E5E5E5", linewidth=0.8)
        axes.set(
            xlim=(0, INPUT_SIZE), ylim=(INPUT_SIZE, 0), aspect="equal", xticks=[], yticks=[], title="stride"
        )
        axes.spines[:].set(visible=True, color=GRAY)
    legend_handles = [
        Line2D([], [], color=ORANGE, label="target"),
        Line2D([], [], label="matched anchor", **MATCHED_STYLE),
        Line2D([], [], label="rejected anchor", **REJECTED_STYLE),
        Patch(color=SKY, label="assigned cell"),
    ]
    figure.legend(handles=legend_handles, loc="outside lower center", ncols=len(legend_handles))
    controls = {
        "x": create_slider("Center x (px)", 109, 1, INPUT_SIZE - 1),
        "y": create_slider("Center y (px)", 139, 1, INPUT_SIZE - 1),
        "width": create_slider("Width (px)", 70, 2, INPUT_SIZE),
        "height": create_slider("Height (px)", 44, 2, INPUT_SIZE),
        "ratio_limit": create_slider("Ratio limit", RATIO_LIMIT, 1.5, 8, 0.5),
    }
    anchors_pixels = torch.tensor(describe().anchors).view(len(STRIDES), -1, 2)
    alt = "A box on grids of stride 8, 16 and 32, with the anchors that match it and three cells on each."
    return InteractiveWidget(
        "matching", figure, partial(draw_frame, panels, anchors_pixels), controls, alt=alt
    )


def draw_frame(
    panels: Sequence[Axes],
    anchors_pixels: Tensor,
    x: int,
    y: int,
    width: int,
    height: int,
    ratio_limit: float,
) -> str:
    target = torch.tensor([[0, 0, x, y, width, height]]) / INPUT_SIZE
    columns, total_count = [], 0
    for axes, stride, anchors in zip(panels, STRIDES, anchors_pixels, strict=True):
        grid_size = INPUT_SIZE // stride
        matches = build_targets(target, anchors / stride, (grid_size, grid_size), ratio_limit)
        total_count += (positive_count := len(matches.cell_xy))
        axes.set_title(f"stride {stride}: {positive_count} positive{'s' * (positive_count != 1)}")
        for column, row in matches.cell_xy.unique(dim=0).tolist():
            corners = stride * np.array([column, row, column + 1, row + 1])
            plot_box(axes, corners, color=SKY, fill=True, linewidth=0, zorder=1.5)
        descriptions = []
        for index, anchor in enumerate(anchors.tolist()):
            is_matched = index in matches.anchor_index
            plot_box(
                axes,
                cxcywh_to_xyxy(np.array([x, y, *anchor])),
                **MATCHED_STYLE if is_matched else REJECTED_STYLE,
            )
            descriptions.append(describe_anchor_match((width, height), anchor, is_matched))
        plot_box(axes, cxcywh_to_xyxy(np.array([x, y, width, height], float)), linewidth=2.2, zorder=2)
        axes.plot(x, y, "o", color="black", markersize=2.5)

        center = x / stride, y / stride
        cell_descriptions = (
            describe_cell_selection(center, grid_size)
            if positive_count
            else ["✗ no anchor matches"] * len(NEIGHBOR_OFFSETS)
        )
        columns.append([*descriptions, *cell_descriptions])

    headings = [f"Anchor&nbsp;{index}" for index in range(anchors_pixels.shape[1])]
    headings += ["Center&nbsp;cell", *map(str.capitalize, NEIGHBOR_NAMES)]
    summary = (
        f"<b>{total_count} positives.</b> An anchor matches if the box's width and height are both within "
        f"a factor of {ratio_limit:g} of the anchor's."
    )
    return format_paragraphs(
        summary, "" if total_count else "No prediction is assigned to this box."
    ) + format_table(("", *(f"Stride {stride}" for stride in STRIDES)), zip(headings, *columns, strict=True))


def describe_anchor_match(box_wh: Sequence[float], anchor_wh: Sequence[float], is_matched: bool) -> str:
    """Describe the largest of the four side ratios between `box_wh` and `anchor_wh`."""
    width_ratio, height_ratio = np.divide(box_wh, anchor_wh)
    ratio, comparison = max(
        (width_ratio, "wider"),
        (1 / width_ratio, "narrower"),
        (height_ratio, "taller"),
        (1 / height_ratio, "shorter"),
    )
    name = "{:g}×{:g}".format(*anchor_wh)
    return (
        f"<b>✓ {name}</b>: max ratio {ratio:.2f}"
        if is_matched
        else f"✗ {name}: the box is {ratio:.2f}× {comparison}"
    )


def describe_cell_selection(center_cells: tuple[float, float], grid_size: int) -> list[str]:
    """Describe the center cell, then whether each of `NEIGHBOR_NAMES` is assigned and, if not, why."""
    selected = select_neighbor_cells(torch.tensor([center_cells]), torch.tensor([grid_size, grid_size]))[
        1:, 0
    ]
    x, y = center_cells
    descriptions = [f"<b>✓ cell ({int(x)}, {int(y)})</b>: center ({x:.2f}, {y:.2f})"]
    for index, (is_selected, offset) in enumerate(zip(selected, NEIGHBOR_OFFSETS[1:].numpy(), strict=True)):
        cell, coordinate = np.floor(center_cells + offset).astype(int), center_cells[index % 2]
        border_distance = coordinate if offset.sum() < 0 else grid_size - coordinate
        if is_selected and (cell == np.floor(center_cells)).all():
            descriptions.append("<b>✓ center cell again</b>: on a grid line")
        elif is_selected:
            descriptions.append("<b>✓ cell ({}, {})</b>".format(*cell))
        elif border_distance <= 1:
            descriptions.append("✗ too near the image's edge")
        elif coordinate % 1 == 0.5:
            descriptions.append("✗ the center is exactly midway")
        else:
            descriptions.append(f"✗ the center is further {NEIGHBOR_NAMES[index - 2]}")
    return descriptions
