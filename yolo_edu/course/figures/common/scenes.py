"""Plots of images, grids and boxes, in image coordinates: y increases downwards."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from yolo_edu.images import Image
from yolo_edu.ops.boxes import cxcywh_to_xyxy
from yolo_edu.plots.style import plot_box, plot_boxes, plot_image, subplots
from yolo_edu.structures import Detections
from yolo_edu.utils.arrays import Floats, Ints
from yolo_edu.utils.palette import GRAY, SKY

Pair = Sequence[float]


class HasBoxes(Protocol):
    """Ground truth or detections."""

    @property
    def boxes_xyxy(self) -> Floats: ...

    @property
    def class_ids(self) -> Ints: ...


def plot_labelled_images(
    panels: Sequence[tuple[str, Image, HasBoxes]], names: Sequence[str], size: tuple[float, float]
) -> Figure:
    """Plot (title, image, boxes) `panels` in a row, with the boxes colored by class."""
    figure, grid = subplots(1, len(panels), size=size, squeeze=False)
    for axes, (title, image, boxes) in zip(grid.flat, panels, strict=True):
        plot_image(axes, image, title)
        plot_boxes(axes, boxes.boxes_xyxy, boxes.class_ids, names)
    return figure


def plot_detections(image: Image, panels: Mapping[str, Detections], names: Sequence[str] = ()) -> Figure:
    """Plot `image` once for each set of detections in `panels`, whose keys are the titles."""
    titled_panels = [
        (f"{title}: {len(detections)} detected", image, detections) for title, detections in panels.items()
    ]
    return plot_labelled_images(titled_panels, names, (8, 4) if len(panels) < 3 else (9, 3.3))


def plot_outlines(axes: Axes, boxes_xyxy: Iterable[Floats | Pair], **style: Any) -> None:
    """Plot every box in one `style`, which is passed to `plot_box`."""
    for box in boxes_xyxy:
        plot_box(axes, box, **style)


def plot_ground_truth(
    axes: Axes, boxes_xyxy: Iterable[Floats | Pair], alpha: float = 0.55, **style: Any
) -> None:
    """Plot ground-truth boxes as filled blue rectangles, over which predictions can be drawn."""
    plot_outlines(axes, boxes_xyxy, color=SKY, fill=True, alpha=alpha, linewidth=0, **style)


def plot_centered_box(axes: Axes, center: Pair, size: Pair | Floats, color: str, **style: object) -> None:
    """Outline a box given by its center and size."""
    plot_box(axes, cxcywh_to_xyxy(np.array([*center, *size], float)), "", color, **style)


def plot_frame(axes: Axes, size_hw: tuple[int, int]) -> None:
    """Plot an empty gray canvas of `size_hw` pixels."""
    height, width = size_hw
    plot_box(axes, (0, 0, width, height), color="#DDDDDD", fill=True, zorder=0)
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")


def plot_border(axes: Axes) -> None:
    """Show all four spines and no ticks, to delimit an image that is white at its edges."""
    axes.set_axis_on()
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color=GRAY)


def plot_grid(axes: Axes, columns: Sequence[int], rows: Sequence[int], *, numbers: bool = True) -> None:
    """Plot grid lines at `columns` and `rows`. `numbers` shows the tick labels."""
    plot_border(axes)
    axes.set(xticks=columns, yticks=rows, aspect="equal", axisbelow=True)
    axes.set(xlim=(columns[0], columns[-1]), ylim=(rows[-1], rows[0]))
    axes.tick_params(length=0, labelbottom=numbers, labelleft=numbers)
    axes.grid()


def plot_cells(axes: Axes, cells_xy: Iterable[Pair], color: str = SKY, side: float = 1) -> None:
    """Fill the grid cells at the (column, row) pairs `cells_xy`. `side` is the width of a cell."""
    style: dict[str, Any] = {"facecolor": color, "edgecolor": "white", "linewidth": 1 if side == 1 else 0}
    for column, row in cells_xy:
        axes.add_patch(Rectangle((side * column, side * row), side, side, **style))
