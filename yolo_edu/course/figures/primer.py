"""The primer's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from yolo_edu.course.figures.common.diagrams import plot_filled_node
from yolo_edu.course.figures.common.tables import (
    PALE_BLUE,
    PALE_GRAY,
    PALE_GREEN,
    PALE_ORANGE,
    plot_numbers,
    plot_table,
)
from yolo_edu.images import Image
from yolo_edu.plots.style import plot_box, plot_image, subplots
from yolo_edu.utils.palette import BLUE, GRAY, ORANGE, SKY, VERMILION

Array = NDArray[Any]


def _plot_tables(panels: Mapping[str, tuple[Array, ArrayLike]], size: tuple[float, float]) -> Figure:
    """Plot (values, colors) `panels` under their titles, in a row and at one scale."""
    widths = [values.shape[1] + 0.2 for values, _ in panels.values()]
    figure, (row,) = subplots(
        1, len(panels), size=size, width_ratios=widths, gridspec_kw={"wspace": 0.1}, squeeze=False
    )
    for axes, (title, (values, colors)) in zip(row, panels.items(), strict=True):
        plot_table(axes, values, colors, title)
    return figure


def plot_pixels(photo: Image, top: int, left: int, side: int = 4) -> Figure:
    """Plot `photo`, its `side`×`side` patch at (`top`, `left`), and that patch's RGB values."""
    figure, row = subplots(1, 5, size=(9.5, 2.2), width_ratios=[1.5, 1, 1, 1, 1])
    patch = photo[top : top + side, left : left + side]
    plot_image(row[0], photo, "a photo")
    row[0].plot(left + side / 2, top + side / 2, "s", markersize=9, fillstyle="none", color="white")
    plot_image(row[1], patch, f"{side}×{side} of its pixels")
    colors = {"red": PALE_ORANGE, "green": PALE_GREEN, "blue": PALE_BLUE}
    for channel, (name, color) in enumerate(colors.items()):
        plot_table(row[2 + channel], patch[..., channel], color, f"their {name}")
    return figure


def plot_axis_sums(table: Array) -> Figure:
    """Plot a `table` of two rows, and its sum along each axis."""
    panels: dict[str, tuple[Array, ArrayLike]] = {
        f"table\nshape {table.shape}": (table, [[PALE_BLUE], [PALE_ORANGE]]),
        f"sum(axis=0): down\nshape {table.shape[1:]}": (table.sum(axis=0)[None], PALE_GRAY),
        f"sum(axis=1): across\nshape {table.shape[:1]}": (table.sum(axis=1)[None], [PALE_BLUE, PALE_ORANGE]),
    }
    return _plot_tables(panels, (7, 2.1))


def plot_broadcasting(column: Array, row: Array) -> Figure:
    """Plot `column` + `row`, with the entries that broadcasting repeats in gray."""
    first, second = np.broadcast_arrays(column, row)
    rows, columns = np.indices(first.shape)
    panels: dict[str, tuple[Array, ArrayLike]] = {
        f"{column.shape}, repeated across": (first, np.where(columns == 0, PALE_BLUE, PALE_GRAY)),
        f"+ {row.shape}, repeated down": (second, np.where(rows == 0, PALE_ORANGE, PALE_GRAY)),
        f"= {first.shape}": (first + second, PALE_GREEN),
    }
    return _plot_tables(panels, (8, 2.1))


def plot_selections(table: Array, indices: Mapping[str, Any]) -> Figure:
    """Highlight the entries of `table` that each of `indices` selects."""
    panels = {}
    for title, index in indices.items():
        colors = np.full(table.shape, PALE_GRAY)
        colors[index] = ORANGE
        panels[title] = (table, colors)
    return _plot_tables(panels, (8.5, 2.3))


def plot_channels(panels: Mapping[str, Tensor]) -> Figure:
    """Plot 2-D tensors in a row in grayscale, each scaled from its 1st to its 99th percentile."""
    figure, (row,) = subplots(1, len(panels), size=(2.9 * len(panels), 2.3), squeeze=False)
    for axes, (title, values) in zip(row, panels.items(), strict=True):
        low, high = np.percentile(values.detach().numpy(), [1, 99])
        axes.imshow(values.detach().numpy(), cmap="gray", vmin=low, vmax=high)
        axes.set_title(title)
        axes.set_axis_off()
    return figure


def plot_sliding_kernel(signal: Array, kernel: Array, result: Array, positions: Sequence[int] = ()) -> Figure:
    """Plot `kernel` at `positions` along `signal` (default: the first two and the last), with `result`."""
    positions = positions or [*range(len(result))[:-1][:2], len(result) - 1]
    figure, (row,) = subplots(1, len(positions), size=(9, 1.8), gridspec_kw={"wspace": 0.15}, squeeze=False)
    for axes, position in zip(row, positions, strict=True):
        table = np.full((3, len(signal)), np.nan)
        table[0], table[1, position : position + len(kernel)] = signal, kernel
        table[2, : position + 1] = result[: position + 1]
        plot_table(axes, table, [[PALE_GRAY], [PALE_BLUE], [PALE_ORANGE]], f"position {position}")
        for patch, text, value in zip(axes.patches, axes.texts, table.flat, strict=True):
            patch.set_visible(not np.isnan(value))
            text.set_visible(not np.isnan(value))
        plot_box(axes, (position, 0, position + len(kernel), 2), color="black")
        plot_box(axes, (position, 2, position + 1, 3), color="black")
    for y, label in enumerate(("pixels", "kernel", "result")):
        row[0].text(-0.3, y + 0.5, label, ha="right", va="center")
    return figure


def plot_running_mean(history: Sequence[float], batch_mean: float) -> Figure:
    """Plot `history`, a BatchNorm's running mean after each batch, against `batch_mean`."""
    figure, axes = subplots(size=(7, 2.4))
    axes.axhline(batch_mean, linestyle="--", color=VERMILION, label="the batch's mean: used in training mode")
    axes.plot(history, color=BLUE, label="the running mean: used in eval mode")
    axes.set(xlabel="batches in training mode", ylabel="mean", xlim=(0, len(history) - 1))
    axes.legend(loc="lower right")
    return figure


def plot_module_tree(module: nn.Module) -> Figure:
    """Plot `module`, its child modules and their parameters as a tree."""
    figure, axes = subplots(size=(8, 2.5))
    children = dict(module.named_children())
    middle = (len(children) - 1) / 2

    plot_filled_node(axes, middle, 0, type(module).__name__, PALE_BLUE)
    for x, (name, child) in enumerate(children.items()):
        plot_filled_node(axes, x, 1, f"{name}: {type(child).__name__}", PALE_BLUE)
        axes.plot([middle, x], [0, 1], color=GRAY, linewidth=1)
        parameters = dict(child.named_parameters())
        for index, (label, values) in enumerate(parameters.items()):
            shift = 0.45 * (index - (len(parameters) - 1) / 2)
            plot_filled_node(axes, x + shift, 2, f"{label}\n{tuple(values.shape)}", PALE_ORANGE)
            axes.plot([x, x + shift], [1, 2], color=GRAY, linewidth=1)
    axes.set(xlim=(-0.5, len(children) - 0.5), ylim=(2.4, -0.3))
    axes.set_axis_off()
    return figure


def plot_descent_paths(paths: Mapping[float, Sequence[float]], optimum: float) -> Figure:
    """Plot, for each learning rate in `paths`, the weight's trajectory on the loss (weight − `optimum`)²."""
    figure, (row,) = subplots(1, len(paths), size=(9, 2.7), sharey=True, squeeze=False)
    weights = np.linspace(optimum - 7, optimum + 7, 100)
    for axes, (learning_rate, path) in zip(row, paths.items(), strict=True):
        losses = (np.array(path) - optimum) ** 2
        axes.plot(weights, (weights - optimum) ** 2, color=SKY)
        axes.plot(path, losses, "o-", color=VERMILION, linewidth=1, markersize=4)
        axes.annotate("start", (path[0], losses[0]), (-6, -8), textcoords="offset points", ha="right")
        axes.set(
            title=f"learning rate {learning_rate:g}",
            xlabel="weight",
            xticks=[optimum - 6, 0, optimum, optimum + 6],
        )
    row[0].set_ylabel("loss")
    return figure


def plot_learned_kernel(losses: Sequence[float], kernels: Mapping[str, Tensor]) -> Figure:
    """Plot the curve of `losses`, and each of `kernels` as a table."""
    figure, (loss_axes, *row) = subplots(
        1, 1 + len(kernels), size=(9, 2.4), width_ratios=[1.5] + [1] * len(kernels)
    )
    loss_axes.plot(losses, color=BLUE)
    loss_axes.set(xlabel="step", ylabel="loss")
    for axes, (title, kernel) in zip(row, kernels.items(), strict=True):
        plot_numbers(axes, kernel.squeeze().numpy(force=True).round(2), title)
    return figure
