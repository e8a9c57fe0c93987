"""Lesson 01's figures."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from yolo_edu.course.figures.common.diagrams import plot_arrow
from yolo_edu.course.figures.common.scenes import plot_frame, plot_outlines
from yolo_edu.images import Image
from yolo_edu.plots.style import plot_box, plot_boxes, plot_image, subplots
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import BLUE, ORANGE, SKY, VERMILION, YELLOW

_ARROW_STYLE = {"arrowstyle": "->", "color": BLUE, "shrinkA": 0, "shrinkB": 0}
_DOUBLE_ARROW_STYLE = _ARROW_STYLE | {"arrowstyle": "<->"}


def plot_boxed_image(
    panels: Mapping[str, tuple[Image, Floats]], *, height: float = 3.2, view_hw: tuple[int, int] | None = None
) -> Figure:
    """Plot images in a row with their boxes. `view_hw` sets the axis limits (default: the image size)."""
    ratios = [image.shape[1] / image.shape[0] for image, _ in panels.values()]
    figure, (row,) = subplots(1, len(panels), size=(9, height), width_ratios=ratios, squeeze=False)
    for axes, (title, (image, boxes_xyxy)) in zip(row, panels.items(), strict=True):
        plot_image(axes, image, title, ticks=True)
        plot_outlines(axes, boxes_xyxy.reshape(-1, 4), color=YELLOW, linewidth=2.5)
        if view_hw:
            axes.set(xlim=(0, view_hw[1]), ylim=(view_hw[0], 0), facecolor="dimgray")
    return figure


def plot_labels_and_crop(photo: LabelledImage, names: Sequence[str], crop: Image) -> Figure:
    figure, (photo_axes, crop_axes) = subplots(1, 2, size=(7.5, 3.6), width_ratios=(4, 1))
    plot_image(photo_axes, photo.read(), ticks=True)
    plot_boxes(photo_axes, photo.boxes_xyxy, photo.class_ids, names)
    photo_axes.set(xlabel="x: columns", ylabel="y: rows")
    plot_image(crop_axes, crop, "the crop")
    return figure


def plot_box_layouts(box_xyxy: Floats, size_hw: tuple[int, int]) -> Figure:
    """Plot `box_xyxy` three times, annotated with the four numbers that each layout stores."""
    left, top, right, bottom = box_xyxy.tolist()
    figure, row = subplots(1, 3, size=(9, 2.5), sharey=True)
    titles = ("xyxy: two corners", "xywh: corner and size", "cxcywh: center and size")
    marked_points = (
        [(left, top), (right, bottom)],
        [(left, top)],
        [((left + right) / 2, (top + bottom) / 2)],
    )
    for axes, title, points in zip(row, titles, marked_points, strict=True):
        plot_frame(axes, size_hw)
        plot_box(axes, box_xyxy)
        axes.set_title(title)
        for x, y in points:
            axes.plot(x, y, "o", color=VERMILION)
            axes.text(left - 15, y, f"({x:g}, {y:g})", ha="right", va="center")
            axes.plot([left - 10, x], [y, y], ":", color=VERMILION, linewidth=1)
        if len(points) == 1:
            plot_arrow(axes, (left, bottom + 20), (right, bottom + 20), **_DOUBLE_ARROW_STYLE)
            axes.text((left + right) / 2, bottom + 32, f"{right - left:g}", ha="center", va="top")
            plot_arrow(axes, (right + 20, top), (right + 20, bottom), **_DOUBLE_ARROW_STYLE)
            axes.text(right + 32, (top + bottom) / 2, f"{bottom - top:g}", va="center")
    return figure


def plot_file_links(columns: Mapping[str, Mapping[str, str]]) -> Figure:
    """For each titled mapping in `columns`, plot an arrow from every image name to its label file name."""
    figure, (row,) = subplots(1, len(columns), size=(9, 1.8), squeeze=False)
    for axes, (title, links) in zip(row, columns.items(), strict=True):
        labels = list(dict.fromkeys(links.values()))
        for index, label in enumerate(labels):
            axes.text(0.62, index, label, va="center", bbox={"color": ORANGE})
        for index, (image, label) in enumerate(links.items()):
            axes.text(0.38, index, image, ha="right", va="center", bbox={"color": SKY})
            plot_arrow(axes, (0.41, index), (0.59, labels.index(label)), **_ARROW_STYLE)
        axes.set(title=title, xlim=(0, 1), ylim=(len(links) - 0.5, -0.6))
        axes.set_axis_off()
    return figure


def plot_format_conversion(formats: Sequence[str]) -> Figure:
    """Plot the readers and writers between each of `formats` and `LabelledImage`."""
    figure, axes = subplots(size=(7, 2.6))
    middle = (len(formats) - 1) / 2
    axes.text(1, middle, "LabelledImage\nxyxy, in pixels", ha="center", va="center", bbox={"color": ORANGE})
    for row, name in enumerate(formats):
        for x in (0, 2):
            axes.text(x, row, name, ha="center", va="center", bbox={"color": SKY})
        record_y = middle + (row - middle) / 5
        plot_arrow(axes, (0.2, row), (0.74, record_y), **_ARROW_STYLE)
        plot_arrow(axes, (1.26, record_y), (1.8, row), **_ARROW_STYLE)
    axes.text(0.5, -0.2, "readers", ha="center")
    axes.text(1.5, -0.2, "writers", ha="center")
    axes.set(xlim=(-0.2, 2.2), ylim=(len(formats) - 0.6, -0.6))
    axes.set_axis_off()
    return figure
