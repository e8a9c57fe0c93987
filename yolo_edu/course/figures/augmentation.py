"""Lesson 03's figures."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.ticker import PercentFormatter

from yolo_edu.course.figures.common.scenes import plot_border, plot_frame
from yolo_edu.dataloader.batch import Sample
from yolo_edu.dataloader.transforms import warp_sample
from yolo_edu.images import Image
from yolo_edu.ops.boxes import compute_area
from yolo_edu.plots.style import plot_box, plot_boxes, plot_image, subplots
from yolo_edu.utils.arrays import Bools, Floats, Ints
from yolo_edu.utils.palette import BLUE, ORANGE, SKY, VERMILION, YELLOW


def plot_samples(samples: Mapping[str, Sample], names: Sequence[str] = (), *, height: float = 1.5) -> Figure:
    """Plot `samples` in a row with their boxes, each `height` inches high."""
    ratios = [image.shape[1] / image.shape[0] for image, _, _ in samples.values()]
    size = height * sum(ratios) + 0.15 * len(ratios), height + 0.35
    figure, (row,) = subplots(1, len(samples), size=size, width_ratios=ratios, squeeze=False)
    for axes, (title, (image, boxes, class_ids)) in zip(row, samples.items(), strict=True):
        plot_sample(axes, Sample(image, np.reshape(boxes, (-1, 4)), np.array(class_ids, int)), names)
        axes.set_title(title, size=10)
    return figure


def plot_sample(axes: Axes, sample: Sample, names: Sequence[str] = (), *, ticks: bool = False) -> None:
    """Plot the image of `sample` with its boxes, which are captioned if `names` is given."""
    plot_image(axes, sample.image, ticks=ticks)
    plot_boxes(axes, sample.boxes_xyxy, sample.class_ids, names)


def plot_nearest_patches(
    train_set: tuple[Floats, Ints], val_set: tuple[Floats, Ints], nearest: Ints, names: Sequence[str]
) -> Figure:
    """Plot the first validation patches above their `nearest` training patches. A set is (pixels, ids)."""
    queries = [values[: len(nearest)] for values in val_set]
    neighbors = [values[nearest] for values in train_set]
    figure, grid = subplots(2, len(nearest), size=(8, 2.6), squeeze=False)
    for row, patches, label in zip(
        grid, (queries, neighbors), ("validation", "nearest\nneighbor"), strict=True
    ):
        for axes, pixels, class_id, true_class_id in zip(row, *patches, queries[1], strict=True):
            axes.imshow(pixels, cmap="gray", vmin=0, vmax=255)
            plot_border(axes)
            is_wrong = class_id != true_class_id
            axes.set_title(
                names[class_id] + " ✗" * int(is_wrong), size=9, color=VERMILION if is_wrong else "black"
            )
        row[0].set_ylabel(label)
    return figure


def plot_accuracy_curves(
    counts: Sequence[int], baseline: Sequence[float], augmented: Sequence[float]
) -> Figure:
    figure, axes = subplots(size=(6, 2.5))
    axes.plot(counts, augmented, "o-", color=BLUE, label="augmented: eight orientations")
    axes.plot(counts, baseline, "s--", color=ORANGE, label="not augmented")
    axes.set(
        xlabel="labeled training images",
        ylabel="validation accuracy",
        xticks=counts,
        ylim=(min(0.4, *baseline), 1),
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(loc="lower right")
    return figure


def plot_crop(source: Sample, window_xyxy: Sequence[float], crop: Sample, names: Sequence[str]) -> Figure:
    """Plot `window_xyxy` on `source`, and `crop` with its clipped boxes."""
    figure, (source_axes, crop_axes) = subplots(1, 2, size=(6.4, 2.8), width_ratios=(9, 4))
    plot_image(source_axes, source.image, ticks=True)
    plot_boxes(source_axes, source.boxes_xyxy, source.class_ids, names)
    plot_box(source_axes, np.array(window_xyxy), color="white", linestyle="--", linewidth=2.5)
    plot_sample(crop_axes, crop, names, ticks=True)
    source_axes.set_title("the window, dashed", pad=12)
    crop_axes.set_title("the crop", pad=12)
    return figure


def rotate_corners(box_xyxy: Floats, degrees: float, center_xy: Sequence[float]) -> Floats:
    """Return the (4, 2) corners of `box_xyxy`, rotated counterclockwise by `degrees` about `center_xy`."""
    matrix = cv2.getRotationMatrix2D((center_xy[0], center_xy[1]), degrees, 1)
    return box_xyxy[[[0, 1], [2, 1], [2, 3], [0, 3]]] @ matrix[:, :2].T + matrix[:, 2]


def plot_rotated_box(axes: Axes, corners: Floats, color: str = BLUE) -> None:
    axes.add_patch(Polygon(corners, fill=False, color=color, linestyle="--", linewidth=1.5))


def plot_rotated_corners(box_xyxy: Floats, corners: Floats) -> Figure:
    """Plot `box_xyxy` on a 100×100 image, then its rotated `corners` and their bounding box."""
    figure, row = subplots(1, 2, size=(6.6, 2.8), sharey=True)
    for axes, title in zip(row, ("before", "the rotated corners, and the new box"), strict=True):
        plot_frame(axes, (100, 100))
        axes.plot(50, 50, "+", color="black")
        axes.set(title=title, xlim=(10, 90), ylim=(80, 20))
    plot_box(row[0], box_xyxy)
    plot_rotated_box(row[1], corners)
    plot_box(row[1], np.concatenate([corners.min(axis=0), corners.max(axis=0)]))
    for axes, points in zip(row, (rotate_corners(box_xyxy, 0, (0, 0)), corners), strict=True):
        for x, y in points:
            axes.plot(x, y, "o", color=VERMILION)
            alignment = {"ha": "left" if x > 50 else "right", "va": "top" if y > 50 else "bottom"}
            axes.text(x + np.sign(x - 50), y + np.sign(y - 50), f"({x:.0f}, {y:.0f})", **alignment)
    return figure


def plot_box_growth(sample: Sample, angles: Sequence[float]) -> Figure:
    """Plot a square `sample` with one box, rotated about its center by each of `angles`, in degrees."""
    side, box = len(sample.image), sample.boxes_xyxy[0]
    figure, (row,) = subplots(1, len(angles), size=(7, 2.6), squeeze=False)
    for axes, degrees in zip(row, angles, strict=True):
        matrix = np.vstack([cv2.getRotationMatrix2D((side / 2, side / 2), degrees, 1), [0, 0, 1]])
        rotated = warp_sample(sample, matrix, (side, side))
        plot_image(
            axes,
            rotated.image,
            f"{degrees}°: {compute_area(rotated.boxes_xyxy[0]) / compute_area(box):.1f} × the area",
        )
        plot_rotated_box(axes, rotate_corners(box, degrees, (side / 2, side / 2)), "white")
        plot_box(axes, rotated.boxes_xyxy[0], color=YELLOW)
    return figure


def draw_sign(letter: str, color: tuple[int, int, int]) -> Image:
    """Return a 120×120 image of a disc of the RGB `color`, with a white `letter`, which may be empty."""
    image = np.full((120, 120, 3), 235, np.uint8)
    cv2.circle(image, (60, 60), 50, color, cv2.FILLED, cv2.LINE_AA)
    (width, _), _ = cv2.getTextSize(letter or " ", cv2.FONT_HERSHEY_SIMPLEX, 2.5, 5)
    cv2.putText(image, letter, (60 - width // 2, 85), cv2.FONT_HERSHEY_SIMPLEX, 2.5, (255, 255, 255), 5)
    return image


def plot_image_pairs(pairs: Mapping[str, tuple[Image, Image]]) -> Figure:
    figure, grid = subplots(2, len(pairs), size=(7.6, 3.2), squeeze=False)
    for column, (title, images) in zip(grid.T, pairs.items(), strict=True):
        for axes, image in zip(column, images, strict=True):
            plot_image(axes, image)
            plot_border(axes)
        column[0].set_title(title, size=10)
    grid[0, 0].set_ylabel("before")
    grid[1, 0].set_ylabel("after")
    return figure


def _plot_groups(axes: Axes, in_val: Bools, title: str) -> None:
    """Plot one column per group of near-duplicates. Each marker shows the split of one image."""
    for group in np.flatnonzero(in_val.any(axis=1) & ~in_val.all(axis=1)):
        axes.axvspan(group - 0.42, group + 0.42, color=VERMILION, alpha=0.15, linewidth=0)
    axes.plot(*np.nonzero(~in_val), "o", color=SKY, markersize=7, label="training")
    axes.plot(*np.nonzero(in_val), "^", color="black", markersize=7, label="validation")
    axes.set(title=title, xticks=[], yticks=[], ylim=(in_val.shape[1] - 0.4, -0.6))


def plot_split_groups(splits: Mapping[str, Bools], xlabel: str, ylabel: str) -> Figure:
    """Plot `splits`: (groups, members) masks that are True for validation. Leaking groups are shaded."""
    figure, (row,) = subplots(1, len(splits), size=(8, 2.1), squeeze=False)
    for axes, (title, in_val) in zip(row, splits.items(), strict=True):
        _plot_groups(axes, in_val, title)
        axes.set(xlabel=xlabel, ylabel=ylabel)
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
