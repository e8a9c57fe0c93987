"""Line charts, with a distinct color and line style for each curve."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from yolo_edu.plots.style import subplots
from yolo_edu.utils.palette import BLUE, GREEN, VERMILION

LINE_STYLES = ((VERMILION, "--"), (BLUE, "-"), (GREEN, ":"))


def plot_lines(axes: Axes, lines: Mapping[str, ArrayLike], *x: ArrayLike, **style: Any) -> None:
    """Plot up to three `lines` against `x` (default: their indices), with the legend on the right."""
    for (name, values), (color, line_style) in zip(lines.items(), LINE_STYLES, strict=False):
        axes.plot(*x, values, line_style, color=color, label=name, **style)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def plot_curves(x: ArrayLike, lines: Mapping[str, ArrayLike], *, xlabel: str, ylabel: str = "loss") -> Figure:
    figure, axes = subplots(size=(8, 2.6))
    plot_lines(axes, lines, x)
    axes.set(xlabel=xlabel, ylabel=ylabel, ylim=(0, None))
    return figure
