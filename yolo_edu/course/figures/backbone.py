"""Lesson 05's figures."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from yolo_edu.course.figures.common.diagrams import connect_nodes, plot_filled_node
from yolo_edu.course.figures.common.tables import PALE_BLUE, PALE_GRAY, PALE_ORANGE, plot_numbers
from yolo_edu.images import Image
from yolo_edu.plots.style import plot_box, plot_image, subplots
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import BLUE, GRAY, GREEN, ORANGE, PURPLE, SKY, VERMILION


def plot_map(axes: Axes, values: Tensor | Floats, title: str = "") -> None:
    """Plot one channel, from dark for its lowest value to bright for its highest."""
    axes.imshow(np.asarray(values), interpolation="nearest" if len(values) <= 80 else "auto")
    axes.set(title=title, xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def _select_channels(features: Tensor, count: int) -> Tensor:
    """Return the `count` channels of `features` (1, channels, rows, columns) with the highest variance."""
    return features[0, :, 2:-2, 2:-2].std(dim=(1, 2)).topk(count).indices


def _clip_outliers(values: Tensor) -> Tensor:
    """Clip `values` at their 99.5th percentile, so that outliers do not set the color scale."""
    return values.clamp(max=values.quantile(0.995))


def plot_backbone_overview(image: Image, outputs: Sequence[Tensor], layers: Sequence[int]) -> Figure:
    """Plot `image`, and one channel of the output of each of `layers`."""
    figure, row = subplots(1, 1 + len(layers), size=(9, 2.7))
    plot_image(row[0], image, f"the image\n3 channels of {image.shape[1]}×{image.shape[0]}")
    for axes, layer in zip(row[1:], layers, strict=True):
        _, channels, rows, columns = outputs[layer].shape
        title = f"after layer {layer}\n1 of {channels} channels, {columns}×{rows}"
        plot_map(axes, _clip_outliers(outputs[layer][0, _select_channels(outputs[layer], 1)[0]]), title)
    return figure


def plot_convolution(padded: Floats, kernel: Floats, result: Floats, row: int, column: int) -> Figure:
    """Plot the window that gives `result[row, column]`, with a padding of 1."""
    tables = {"the image, padded with zeros": padded, "the kernel": kernel, "the result": result}
    figure, panels = subplots(1, 3, size=(8, 3), width_ratios=[len(table) for table in tables.values()])
    for axes, (title, table) in zip(panels, tables.items(), strict=True):
        plot_numbers(axes, table, title)
    plot_box(panels[0], (1, 1, len(padded) - 1, len(padded) - 1), color=GRAY, linewidth=1)
    plot_box(panels[0], (column, row, column + len(kernel), row + len(kernel)), color="black")
    plot_box(panels[2], (column, row, column + 1, row + 1), color="black")
    return figure


def plot_maps(panels: Mapping[str, Tensor]) -> Figure:
    """Plot single channels side by side."""
    figure, row = subplots(1, len(panels), size=(9, 2.5))
    for axes, (title, values) in zip(row, panels.items(), strict=True):
        plot_map(axes, values, title)
    return figure


def plot_conv_steps(convolved: Tensor, normalized: Tensor) -> Figure:
    """Plot histograms of three channels before and after BatchNorm, and the SiLU curve."""
    figure, (before, after, curve) = subplots(1, 3, size=(9, 2.6))
    for axes, features in ((before, convolved), (after, normalized)):
        for channel, style in enumerate(("-", "--", ":")):
            values = features[0, channel].flatten().numpy()
            limits = tuple(np.percentile(values, [0.5, 99.5]))
            axes.hist(values, 30, limits, histtype="step", linewidth=1.8, linestyle=style)
        axes.set(xlabel="value", yticks=[])
    before.set(title="1. convolution: three channels", ylabel="number of grid cells")
    after.set(title="2. BatchNorm: the same three")
    inputs = torch.linspace(-5, 4, 100)
    curve.plot(inputs, torch.nn.functional.silu(inputs), color=BLUE)
    curve.set(title="3. SiLU", xlabel="input", ylabel="output")
    curve.grid()
    return figure


def _plot_diagram(nodes: Mapping[str, tuple[float, float, str]], paths: Sequence[str]) -> Figure:
    """Plot `nodes` at (x, y), connected by arrows along `paths` such as "in a b out"."""
    xs, ys, _ = zip(*nodes.values(), strict=True)
    figure, axes = subplots(size=(9, 1 + 0.8 * np.ptp(ys)))
    patches = {}
    for name, (x, y, label) in nodes.items():
        color = PALE_GRAY if name in ("in", "out") else PALE_ORANGE if name == "join" else PALE_BLUE
        patches[name] = plot_filled_node(axes, x, y, label, color)
    for path in paths:
        connect_nodes(axes, *(patches[name] for name in path.split()))
    axes.set(xlim=(min(xs) - 0.5, max(xs) + 0.5), ylim=(max(ys) + 0.55, min(ys) - 0.55))
    axes.set_axis_off()
    return figure


def plot_bottleneck_diagram() -> Figure:
    nodes = {
        "in": (0, 1, "input"),
        "cv1": (1, 0, "cv1: Conv 1×1\ncombines channels"),
        "cv2": (2.3, 0, "cv2: Conv 3×3\ncombines neighbors"),
        "join": (3.3, 1, "add"),
        "out": (4.1, 1, "output"),
    }
    figure = _plot_diagram(nodes, ["in cv1 cv2 join out", "in join"])
    figure.axes[0].text(1.65, 1.1, "residual connection: only if residual is True", ha="center", va="top")
    return figure


def plot_c3_diagram() -> Figure:
    nodes = {
        "in": (0, 0.6, "input\nin_channels"),
        "cv1": (1.1, 0, "cv1: Conv 1×1\nto half"),
        "m": (2.3, 0, "m: Bottleneck\n× repeats"),
        "cv2": (1.7, 1.2, "cv2: Conv 1×1\nto half"),
        "join": (3.55, 0.6, "concatenate\nm's first"),
        "cv3": (4.75, 0.6, "cv3: Conv 1×1\nto out_channels"),
        "out": (5.75, 0.6, "output"),
    }
    return _plot_diagram(nodes, ["in cv1 m join cv3 out", "in cv2 join"])


def plot_sppf_diagram() -> Figure:
    nodes = {
        "in": (0, 0, "input"),
        "cv1": (1, 0, "cv1: Conv 1×1\nto half"),
        **{f"pool{n}": (1 + 1.1 * n, 0, f"max-pool 5×5\ncovers {1 + 4 * n}×{1 + 4 * n}") for n in (1, 2, 3)},
        "join": (2.65, 1.4, "concatenate all four"),
        "cv2": (4.3, 1.4, "cv2: Conv 1×1"),
        "out": (5.3, 1.4, "output"),
    }
    return _plot_diagram(
        nodes, ["in cv1 pool1 pool2 pool3 join cv2 out", "cv1 join", "pool1 join", "pool2 join"]
    )


def plot_receptive_field(layers: Sequence[tuple[int, int]]) -> Figure:
    """Plot the 1-D receptive field of one output of `layers`, each (kernel, stride) with an odd kernel."""
    figure, axes = subplots(size=(8, 2.6))
    steps = np.cumprod([1, *(stride for _, stride in layers)])
    active_positions, labels = {0}, []
    for depth in reversed(range(len(steps))):
        positions = np.arange(-12, 13, steps[depth])
        colors = [VERMILION if position in active_positions else "white" for position in positions]
        axes.scatter(positions, np.full(len(positions), depth), 90, colors, "s", edgecolors=GRAY, zorder=2)
        if depth:
            kernel, stride = layers[depth - 1]
            offsets = (np.arange(kernel) - kernel // 2) * steps[depth - 1]
            for position in active_positions:
                ends = [np.full(kernel, position), position + offsets]
                axes.plot(ends, [depth, depth - 1], color=GRAY, linewidth=1, zorder=1)
            active_positions = {position + offset for position in active_positions for offset in offsets}
            labels.append(f"kernel {kernel}, stride {stride}")
    axes.set(xticks=[], yticks=range(len(steps)), yticklabels=["pixels", *labels[::-1]])
    axes.spines[:].set_visible(False)
    return figure


def plot_input_gradients(panels: Mapping[int, Tensor]) -> Figure:
    """Plot each layer's input gradient for one cell, and outline the pixels where it is nonzero."""
    figure, row = subplots(1, len(panels), size=(9, 3.2), sharex=True, sharey=True)
    for axes, (layer, gradient) in zip(row, panels.items(), strict=True):
        height, width = gradient.shape
        axes.imshow((gradient / gradient.max()).sqrt(), extent=(0, width, height, 0), cmap="Greys")
        rows, columns = gradient.nonzero().T.numpy()
        plot_box(axes, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1), color=VERMILION)
        axes.set(title=f"layer {layer}: {np.ptp(columns) + 1} px", xlabel="x (px)")
    row[0].set(xlim=(160, 480), ylim=(480, 160), ylabel="y (px)")
    return figure


def plot_feature_maps(outputs: Sequence[Tensor], layers: Sequence[int], count: int = 4) -> Figure:
    """Plot a row for each of `layers`, with its `count` channels of highest variance."""
    figure, grid = subplots(len(layers), count, size=(1.9 * count, 2 * len(layers)))
    for row, layer in zip(grid, layers, strict=True):
        for axes, channel in zip(row, _select_channels(outputs[layer], count).tolist(), strict=True):
            plot_map(axes, _clip_outliers(outputs[layer][0, channel]), f"channel {channel}")
        row[0].set_ylabel(f"layer {layer}", size=11)
    return figure


def plot_model_sizes(parameters: Mapping[str, int], operations: Mapping[str, int]) -> Figure:
    """Plot each model size's parameter count and multiply-add count."""
    figure, row = subplots(1, 2, size=(8, 2.5))
    panels = (
        (parameters, 1e6, "parameters (millions)"),
        (operations, 1e9, "multiply-adds per image (billions)"),
    )
    for axes, (counts, unit, title) in zip(row, panels, strict=True):
        axes.bar_label(axes.bar(list(counts), [n / unit for n in counts.values()], color=SKY), fmt="%.1f")
        axes.set(title=title, xlabel="size", ymargin=0.15)
    return figure


def plot_activation_stds(panels: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """Plot the standard deviation of each layer's output, with a line for each initialization."""
    figure, row = subplots(1, len(panels), size=(9, 3.4), sharey=True)
    styles = list(zip((VERMILION, GREEN, BLUE, ORANGE, PURPLE), "^sDov", strict=True))
    for axes, (title, lines) in zip(row, panels.items(), strict=True):
        for (name, values), (color, marker) in zip(lines.items(), styles, strict=False):
            axes.semilogy(values, color=color, marker=marker, markersize=5, linewidth=1.5, label=name)
        axes.set(title=title, xlabel="layer", xticks=range(10))
        axes.grid(axis="y")
    row[0].set(ylabel="std of the activations", ylim=(1e-10, 1e7), yticks=np.logspace(-9, 6, 6))
    row[0].minorticks_off()
    row[-1].legend(loc="upper right", ncols=2)
    return figure
