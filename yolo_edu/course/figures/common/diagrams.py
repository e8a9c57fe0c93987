"""Block diagrams: text nodes that are connected by arrows."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.text import Text

from yolo_edu.utils.palette import GRAY


def plot_filled_node(axes: Axes, x: float, y: float, text: str, color: str, size: float = 10) -> Text:
    """Plot `text` centered at (`x`, `y`), in a box filled with `color`. `size` is the font size."""
    bbox = {"boxstyle": "round,pad=0.5", "facecolor": color, "edgecolor": GRAY}
    return axes.text(x, y, text, ha="center", va="center", size=size, bbox=bbox)


def plot_outlined_node(axes: Axes, x: float, y: float, text: str, color: str, size: float = 9.5) -> Text:
    """Plot `text` centered at (`x`, `y`), in a white box outlined in `color`. `size` is the font size."""
    bbox = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": color, "linewidth": 2}
    return axes.text(x, y, text, ha="center", va="center", size=size, bbox=bbox)


def plot_arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float], **style: Any) -> None:
    """`style` takes matplotlib's arrow properties, such as `arrowstyle="<->"`."""
    axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": "black"} | style)


def connect_nodes(axes: Axes, *nodes: Text, **style: Any) -> None:
    """Plot an arrow from the edge of each of `nodes` to the edge of the next."""
    for first, second in pairwise(nodes):
        edges = {"patchA": first.get_bbox_patch(), "patchB": second.get_bbox_patch()}
        plot_arrow(axes, first.get_position(), second.get_position(), **edges, **style)


def plot_chain(axes: Axes, texts: Sequence[str], colors: Sequence[str], y: float = 0) -> None:
    """Plot filled nodes at x = 0, 1, 2..., each with an arrow to the next."""
    labels = enumerate(zip(texts, colors, strict=True))
    connect_nodes(axes, *[plot_filled_node(axes, x, y, text, color, size=9) for x, (text, color) in labels])
    axes.set_xlim(-0.5, len(texts) - 0.5)
    axes.set_axis_off()
