"""Lesson 12's figures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from yolo_edu.course.figures.common.diagrams import connect_nodes, plot_arrow, plot_outlined_node
from yolo_edu.course.figures.common.scenes import plot_labelled_images
from yolo_edu.plots.style import plot_box, subplots
from yolo_edu.structures import Detections
from yolo_edu.utils.arrays import Floats, Ints
from yolo_edu.utils.palette import BLUE, GRAY, GREEN, ORANGE, SKY, VERMILION

CHANNEL_COLORS = {"R": VERMILION, "G": GREEN, "B": SKY}


def _plot_cells(axes: Axes, left: float, top: float, texts: Sequence[object], colors: Sequence[str]) -> None:
    """Plot consecutive memory cells, one unit wide each, on axes whose y points down."""
    for x, (text, color) in enumerate(zip(texts, colors, strict=True)):
        axes.add_patch(Rectangle((left + x, top), 1, 1, facecolor=to_rgba(color, 0.4), edgecolor="black"))
        axes.text(left + x + 0.5, top + 0.5, str(text), ha="center", va="center")


def _plot_offsets(axes: Axes, left: float, y: float, count: int) -> None:
    for x in range(count):
        axes.text(left + x + 0.5, y, str(x), ha="center", va="center", size=8)


def _create_canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """Return a figure 9 inches wide, and blank axes with square units whose y points down."""
    figure, axes = subplots(size=(9, 9 * height / width + 0.1))
    axes.set(xlim=(-0.1, width), ylim=(height, -0.1), aspect="equal")
    axes.set_axis_off()
    return figure, axes


def plot_backends() -> Figure:
    """Plot the C++ program's steps around either of its two backends."""
    figure, axes = subplots(size=(9, 2.6))
    steps = {0: "read the\nimage", 1: "letterbox", 2: "HWC to\nCHW", 4.9: "rows to\nboxes", 5.8: "NMS"}
    nodes = [plot_outlined_node(axes, x, 0, step, ORANGE) for x, step in steps.items()]
    connect_nodes(axes, *nodes[:3])
    connect_nodes(axes, *nodes[3:])
    for y, backend in ((0.6, "ONNX Runtime\nruns boards.onnx"), (-0.6, "libtorch\nruns boards.pt2")):
        connect_nodes(axes, nodes[2], plot_outlined_node(axes, 3.45, y, backend, BLUE), nodes[3])
    axes.text(3.45, 0, "or", ha="center", va="center")
    for x, owner in ((1, "our C++"), (3.45, "the backend"), (5.35, "our C++")):
        axes.text(x, 1.15, owner, ha="center", size=11, weight="bold")
    axes.set(xlim=(-0.5, 6.2), ylim=(-1, 1.4))
    axes.set_axis_off()
    return figure


def plot_memory_layout(table: Ints, row: int, column: int) -> Figure:
    """Plot `table` (up to three rows) beside its flat buffer, with one element marked in both."""
    rows, columns = table.shape
    left = columns + 2
    figure, axes = _create_canvas(left + table.size + 0.1, rows + 0.9)
    for y, color in zip(range(rows), (SKY, ORANGE, GREEN), strict=False):
        _plot_cells(axes, 0, y + 0.7, table[y].tolist(), [color] * columns)
        _plot_cells(axes, left + y * columns, 1.7, table[y].tolist(), [color] * columns)
    _plot_offsets(axes, left, 3, table.size)
    axes.text(left - 0.1, 3, "offset", ha="right", va="center", size=8)
    for x, top in ((column, row + 0.7), (left + row * columns + column, 1.7)):
        plot_box(axes, (x, top, x + 1, top + 1), color="black", linewidth=3.5)
    axes.text(0, 0.4, f"shape {table.shape}", size=11)
    axes.text(left, 1.4, "in memory", size=11)
    plot_arrow(axes, (columns + 0.3, 2.2), (left - 0.3, 2.2))
    return figure


def plot_channel_layouts(pixel_count: int = 4) -> Figure:
    """Plot where each byte of an interleaved BGR image goes in the planar RGB input."""
    figure, axes = _create_canvas(3 * pixel_count + 4.5, 4.7)
    interleaved = [f"{channel}{pixel}" for pixel in range(pixel_count) for channel in "BGR"]
    planar = [f"{channel}{pixel}" for channel in "RGB" for pixel in range(pixel_count)]
    strips = (
        (0.5, interleaved, "interleaved bytes\n(height, width, 3)"),
        (3.1, planar, "planar floats\n(3, height, width)"),
    )
    for top, names, title in strips:
        _plot_cells(axes, 4, top, names, [CHANNEL_COLORS[name[0]] for name in names])
        axes.text(3.7, top + 0.5, title, ha="right", va="center", size=11)
    for x, name in enumerate(interleaved):
        axes.plot([4.5 + x, 4.5 + planar.index(name)], [1.5, 3.1], color=CHANNEL_COLORS[name[0]], lw=1.2)
    for y in (0.2, 4.4):
        _plot_offsets(axes, 4, y, len(planar))
    return figure


def plot_network_inputs(panels: Mapping[str, tuple[Floats, Detections]]) -> Figure:
    """Plot each input tensor, (1, 3, height, width), as an image with its detections."""
    images = [
        (title, (255 * planes[0].transpose(1, 2, 0)).round().astype(np.uint8), detections)
        for title, (planes, detections) in panels.items()
    ]
    return plot_labelled_images(images, (), (8, 4.2))


def plot_output_buffer(buffer: Sequence[float], class_count: int) -> Figure:
    """Plot consecutive rows of the flat output `buffer`."""
    fields = ["x", "y", "w", "h", "obj", *(f"c{class_id}" for class_id in range(class_count))]
    colors = [SKY] * 4 + [ORANGE] + [GREEN] * class_count
    figure, axes = _create_canvas(len(buffer) + 0.1, 3.4)
    for row, start in enumerate(range(0, len(buffer), len(fields))):
        _plot_cells(axes, start, 1.6, buffer[start : start + len(fields)], colors)
        plot_box(axes, (start, 1.6, start + len(fields), 2.6), color="black", linewidth=3)
        axes.text(start + len(fields) / 2, 0.5, f"row {row}", ha="center", size=11)
        for x, field in enumerate(fields, start):
            axes.text(x + 0.5, 1.3, field, ha="center", size=9)
    _plot_offsets(axes, 0, 3, len(buffer))
    return figure


def plot_lifetimes() -> Figure:
    """Plot the lifetime of a string's memory when a pointer to it is kept, and when it is copied."""
    figure, panels = subplots(2, 1, size=(9, 3.3), sharex=True)
    scenarios = (
        ("const char* name", "points to the name", "dangling pointer to freed memory", VERMILION),
        ("std::string name", "copies the name", "still has its own copy", GREEN),
    )
    for axes, (variable, before, after, color) in zip(panels, scenarios, strict=True):
        bars = ((0, 0, 1, 'holds "images"', SKY), (1, 0, 1, before, GREEN), (1, 1, 2.2, after, color))
        for y, left, length, text, fill in bars:
            axes.barh(y, length, left=left, color=to_rgba(fill, 0.4), edgecolor="black")
            axes.text(left + length / 2, y, text, ha="center", va="center")
        axes.text(1.04, 0, "destroyed: its memory is freed", va="center", style="italic")
        axes.axvline(3, color="black", linestyle=":")
        axes.set_yticks([0, 1], ["the owner", variable])
        axes.invert_yaxis()
    panels[0].set_title("wrong: keep the pointer", loc="left")
    panels[1].set_title("right: copy the string", loc="left")
    panels[1].set_xticks([0, 1, 3], ["the call", "end of the statement", "Run reads the name"])
    return figure


def plot_rounding(values: Floats, rounded: Mapping[str, Floats]) -> Figure:
    """Plot the direction in which each rounding mode in `rounded` moves each of `values`."""
    figure, axes = subplots(size=(8, 1.7))
    for y, (results, color) in enumerate(zip(rounded.values(), (BLUE, VERMILION), strict=True)):
        axes.plot(values, [y] * len(values), "o", color=color)
        for value, result in zip(values, results, strict=True):
            plot_arrow(axes, (value, y), (result, y), color=color, linewidth=2)
    axes.set_yticks(range(len(rounded)), list(rounded))
    axes.set(xticks=np.arange(values[0] - 0.5, values[-1] + 1), ylim=(1.6, -0.6))
    axes.set_xlim(values[0] - 0.7, values[-1] + 0.7)
    axes.grid(axis="x")
    return figure


def plot_compilation_stages() -> Figure:
    """Plot what each backend does at export time and at run time."""
    figure, axes = subplots(size=(9, 2.3))
    chains = {
        1: {0: "network", 1.2: "graph", 3.6: "boards.onnx", 5: "the runtime selects\ncode for each node"},
        0: {
            0: "network",
            1.2: "graph",
            2.4: "C++, then\nmachine code",
            3.6: "boards.pt2",
            5: "libtorch loads\nthat code",
        },
    }
    for y, chain in chains.items():
        connect_nodes(
            axes,
            *[
                plot_outlined_node(axes, x, y, step, BLUE if "boards" in step else GRAY)
                for x, step in chain.items()
            ],
        )
    plot_box(axes, (4.2, -0.5, 5.8, 1.9), color=SKY, fill=True, alpha=0.25, linewidth=0, zorder=0)
    for x_middle, phase in ((1.8, "at export time"), (5, "at run time")):
        axes.text(x_middle, 1.55, phase, ha="center", size=11, weight="bold")
    axes.set(xlim=(-0.5, 5.8), ylim=(-0.5, 1.9))
    axes.set_axis_off()
    return figure
