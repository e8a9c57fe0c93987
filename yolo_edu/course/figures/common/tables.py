"""Small arrays as tables of numbers, and background colors on which text stays legible."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike, NDArray

PALE_BLUE, PALE_ORANGE, PALE_GREEN, PALE_GRAY = "#CDE8F8", "#F9E3B3", "#BFE6D9", "#EEEEEE"


def plot_table(axes: Axes, values: NDArray[Any], colors: ArrayLike, title: str = "") -> None:
    """Plot the 2-D array `values` as a table. `colors` is broadcast to its shape."""
    rows, columns = values.shape
    for (row, column), color in np.ndenumerate(np.broadcast_to(colors, values.shape)):
        axes.add_patch(Rectangle((column, row), 1, 1, facecolor=color, edgecolor="white", linewidth=1.8))
        axes.text(column + 0.5, row + 0.5, f"{values[row, column] + 0:.3g}", ha="center", va="center")
    axes.set(xlim=(-0.1, columns + 0.1), ylim=(rows + 0.1, -0.1), aspect="equal", title=title)
    axes.set_axis_off()


def plot_numbers(axes: Axes, values: NDArray[Any], title: str = "") -> None:
    """Plot `values` as a table, with positive entries in orange and negative entries in blue."""
    plot_table(
        axes, values, np.where(values > 0, PALE_ORANGE, np.where(values < 0, PALE_BLUE, PALE_GRAY)), title
    )
