"""Lesson 06's figures."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter
from torch import Tensor

from yolo_edu.course.figures.common.diagrams import connect_nodes, plot_filled_node
from yolo_edu.course.figures.common.scenes import plot_cells, plot_centered_box, plot_grid, plot_outlines
from yolo_edu.course.figures.common.tables import PALE_BLUE, PALE_GRAY, PALE_ORANGE, plot_numbers, plot_table
from yolo_edu.course.figures.matching import LEVEL_NAMES, STRIDES
from yolo_edu.images import Image
from yolo_edu.model.head import decode_box
from yolo_edu.ops.boxes import cxcywh_to_xyxy
from yolo_edu.plots.style import plot_box, plot_boxes, plot_image, subplots
from yolo_edu.structures import Detections
from yolo_edu.utils.palette import BLUE, GRAY, ORANGE, VERMILION


def _plot_probabilities(axes: Axes, probabilities: Tensor, title: str) -> None:
    """Plot a map on a fixed scale: dark for 0 and bright for 1."""
    axes.imshow(probabilities.numpy(), vmin=0, vmax=1, interpolation="nearest")
    axes.set_title(title)
    axes.set_axis_off()


def plot_head_overview(image: Image, levels: Sequence[Tensor], detections: Detections) -> Figure:
    """Plot each level's maximum objectness per cell, and the resulting `detections`."""
    figure, row = subplots(1, len(levels) + 1, size=(9.5, 2.8))
    for level, (axes, logits) in enumerate(zip(row, levels, strict=False), start=3):
        rows, columns = logits.shape[2:4]
        title = f"P{level} objectness\n{columns}×{rows} grid cells"
        _plot_probabilities(axes, logits[0, ..., 4].amax(dim=0).sigmoid(), title)
    plot_image(row[-1], image, f"detections\n{image.shape[1]}×{image.shape[0]} pixels")
    plot_boxes(row[-1], detections.boxes_xyxy, detections.class_ids)
    return figure


def plot_feature_fusion(coarse: Tensor, merged: Tensor, mixed: Tensor) -> Figure:
    """Plot a coarse map, the two channels that it makes with a fine one, and their mixture."""
    tables = {
        "coarse map:\nbroken track": coarse[0, 0],
        "channel 0:\ncoarse map, upsampled": merged[0, 0],
        "channel 1, fine map:\nend of copper": merged[0, 1],
        "after the 1×1 convolution:\nboth conditions": mixed[0, 0],
    }
    figure, row = subplots(1, len(tables), size=(9, 2.7))
    for axes, (title, table) in zip(row, tables.items(), strict=True):
        plot_numbers(axes, table.numpy(), title)
    return figure


def plot_neck_diagram() -> Figure:
    """Plot the neck's layers by index. Each stride has a row, with the coarsest at the top."""
    nodes: dict[int, tuple[float, float, str]] = {  # layer: column, row, label
        9: (0, 0, "9: SPPF"),
        6: (0, 1, "6: C3"),
        4: (0, 2, "4: C3"),
        10: (1.15, 0, "10: Conv 1×1"),
        13: (1.15, 1, "12: concatenate\n13: C3\n14: Conv 1×1"),
        17: (1.15, 2, "16: concatenate\n17: C3"),
        20: (2.5, 1, "19: concatenate\n20: C3"),
        23: (2.5, 0, "22: concatenate\n23: C3"),
        **{-1 - row: (3.8, row, "24: Detect\n1×1 convolution") for row in range(3)},
    }
    edges = [(4, 6), (6, 9), (9, 10), (6, 13), (4, 17), (13, 20), (10, 23), (23, -1), (20, -2), (17, -3)]
    highlighted_edges = {(10, 13): BLUE, (13, 17): BLUE, (17, 20): VERMILION, (20, 23): VERMILION}
    captions = [
        (1.1, 0.45, "11: upsample", "right"),
        (1.1, 1.57, "15: upsample", "right"),
        (2.1, 1.57, "18: Conv, stride 2", "left"),
        (2.56, 0.52, "21: Conv, stride 2", "left"),
    ]
    figure, axes = subplots(size=(9, 4.2))
    patches = {}
    for layer, (x, y, label) in nodes.items():
        color = PALE_GRAY if layer < 10 else PALE_BLUE if layer < 18 else PALE_ORANGE
        patches[layer] = plot_filled_node(axes, x, y, label, color)
    for (start, end), color in (dict.fromkeys(edges, "black") | highlighted_edges).items():
        connect_nodes(
            axes,
            patches[start],
            patches[end],
            color=color,
            linewidth=2.5 if (start, end) in highlighted_edges else 1,
        )
    for x, y, caption, side in captions:
        axes.text(x, y, caption, ha=side, va="center")
    axes.set_xticks([0, 1.15, 2.5, 3.8], ["backbone", "top-down (FPN)", "bottom-up (PAN)", "head"], size=11)
    axes.set_yticks(
        range(3), [f"{LEVEL_NAMES[stride]}\n{640 // stride}×{640 // stride}" for stride in STRIDES[::-1]]
    )
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set(xlim=(-0.35, 4.2), ylim=(2.3, -0.35))
    axes.spines[:].set_visible(False)
    return figure


def plot_cell_logits(logits: Tensor, names: Sequence[str], anchors_pixels: Tensor) -> Figure:
    """Plot the `logits` of one cell, with a row for each anchor."""
    labels = ["x", "y", "width", "height", "objectness", *names]
    table = logits.view(-1, len(labels)).numpy().round(1)
    figure, axes = subplots(size=(9.5, 2.6))
    plot_numbers(axes, table)
    for column, label in enumerate(labels):
        axes.text(column + 0.5, -0.1, label, ha="center", size=9)
    for start, end, group in ((0, 4, "the box"), (5, len(labels), "one for each class")):
        axes.plot([start + 0.1, end - 0.1], [-0.5, -0.5], color=GRAY, linewidth=1)
        axes.text((start + end) / 2, -0.65, group, ha="center")
    for row, (width, height) in enumerate(anchors_pixels.tolist()):
        first, last = row * len(labels), (row + 1) * len(labels) - 1
        label = f"anchor {row}, {width:g}×{height:g} px\nchannels {first} to {last}"
        axes.text(-0.1, row + 0.5, label, ha="right", va="center", size=9)
    axes.set(ylim=(len(table), -1), aspect="auto")
    return figure


def plot_layouts(maps: Tensor, arrangements: Mapping[str, Tensor]) -> Figure:
    """Plot two `maps` and their `arrangements` as pairs per cell, colored by the map of origin."""
    figure, row = subplots(1, 1 + len(arrangements), size=(9, 2.6))
    tables = {"two maps, one above the other": maps.flatten(0, 1)}
    tables |= {title: cells.flatten(1) for title, cells in arrangements.items()}
    for axes, (title, table) in zip(row, tables.items(), strict=True):
        colors = np.where(np.isin(table, maps[0]), PALE_BLUE, PALE_ORANGE)
        plot_table(axes, table.numpy(), colors, title)
    rows, columns = maps.shape[1:]
    for axes in row[1:]:
        for y, x in np.ndindex(rows, columns):
            plot_box(axes, (2 * x, y, 2 * x + 2, y + 1), color="black", linewidth=1.2)
    return figure


def plot_box_decoding(cell_xy: Tensor, anchor_cells: Tensor, box_logits: Tensor, stride: int) -> Figure:
    """Plot an anchor, the anchor with its decoded center, and the fully decoded box."""
    box = decode_box(box_logits, anchor_cells).numpy()
    cell, anchor = cell_xy.numpy(), anchor_cells.numpy()
    stages = {
        "the anchor box, in its grid cell": (cell + 0.5, anchor),
        "1. move the center": (cell + box[:2], anchor),
        "2. scale the sides": (cell + box[:2], box[2:]),
    }
    figure, row = subplots(1, len(stages), size=(9, 3.3))
    for axes, (title, (center, size)) in zip(row, stages.items(), strict=True):
        plot_grid(axes, range(3, 10), range(6))
        plot_cells(axes, [cell.tolist()], PALE_BLUE)
        plot_centered_box(axes, center, size, ORANGE)
        axes.plot(*center, "o", color="black", markersize=5)
        axes.set_title(title)
        axes.set_xlabel("{:.0f}×{:.0f} px at ({:.1f}, {:.1f})".format(*size * stride, *center * stride))
    row[0].set_ylabel("row")
    return figure


def plot_decoding_curves() -> Figure:
    """Plot YOLOv5's curves for the offset and the size, beside those of YOLOv2."""
    figure, (offset, size) = subplots(1, 2, size=(9, 3.1))
    logits = torch.linspace(-6, 6, 121)
    boxes = decode_box(logits[:, None].expand(-1, 4), torch.ones(2))
    offset.plot(logits, boxes[:, 0], color=BLUE, label=r"YOLOv5: $2\sigma(t) - 0.5$")
    offset.plot(logits, logits.sigmoid(), "--", color=VERMILION, label=r"YOLOv2: $\sigma(t)$")
    offset.axhspan(0, 1, color=GRAY, alpha=0.2, linewidth=0)
    offset.text(1.5, 0.1, "inside its grid cell")
    offset.set(title="the center", ylabel="offset (cells)", yticks=[-0.5, 0, 0.5, 1, 1.5], ylim=(-0.6, 1.7))
    size.plot(logits, boxes[:, 2], color=BLUE, label=r"YOLOv5: $(2\sigma(t))^2$")
    size.plot(logits, logits.exp(), "--", color=VERMILION, label="YOLOv2: $e^t$")
    size.axhline(4, color=GRAY, linewidth=1)
    size.set(title="the width or height", ylabel="scale of the anchor box", yticks=[0, 1, 4, 7], ylim=(0, 7))
    for axes in (offset, size):
        axes.set(xlabel="logit, $t$", xlim=(-6, 6))
        axes.legend(loc="upper left")
    return figure


def plot_row_order(grids_hw: Sequence[tuple[int, int]], anchor_count: int = 3) -> Figure:
    """Plot each prediction's row index in the decoded output, for small grids."""
    figure, panels = subplots(len(grids_hw), anchor_count, size=(7, 3.2))
    start = 0
    for level, ((rows, columns), line) in enumerate(zip(grids_hw, panels, strict=True)):
        for anchor, axes in enumerate(line):
            table = start + np.arange(rows * columns).reshape(rows, columns)
            plot_table(axes, table, (PALE_BLUE, PALE_ORANGE)[level % 2], f"level {level}, anchor {anchor}")
            start += table.size
    return figure


def plot_decoded_boxes(image: Image, panels: Mapping[str, Tensor]) -> Figure:
    """Plot the boxes of decoded rows over a faded copy of `image`."""
    figure, row = subplots(1, len(panels), size=(7.5, 3.9))
    for axes, (title, rows) in zip(row, panels.items(), strict=True):
        plot_image(axes, 190 + image // 4, f"{title}: {len(rows)} boxes")
        plot_outlines(axes, cxcywh_to_xyxy(rows[:, :4].numpy()), color=BLUE, linewidth=0.6)
    return figure


def plot_initial_objectness(panels: Mapping[str, Tensor]) -> Figure:
    """Plot a histogram of objectness for each of two bias initializations."""
    figure, axes = subplots(size=(8, 2.7))
    bins = np.logspace(-4, 0, 70)
    styles = (BLUE, ""), (VERMILION, "///")
    for (label, objectness), (color, hatch) in zip(panels.items(), styles, strict=True):
        counts, _ = np.histogram(objectness.numpy(), bins)
        axes.stairs(counts, bins, fill=True, facecolor=color, edgecolor="white", hatch=hatch, label=label)
    axes.set(xscale="log", yscale="log", xlabel="objectness before training", ylabel="number of predictions")
    axes.set(xlim=(1e-4, 1), ylim=(1, 3e5))
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.legend(loc="upper left", ncols=2)
    return figure
