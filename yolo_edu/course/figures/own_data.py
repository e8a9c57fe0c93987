"""Lesson 14's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from yolo_edu.course.figures.common.diagrams import plot_arrow
from yolo_edu.course.figures.common.scenes import plot_labelled_images
from yolo_edu.inference.results import Result
from yolo_edu.plots.style import plot_box, plot_boxes, plot_image, subplots
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats, Ints
from yolo_edu.utils.palette import BLUE, GRAY, GREEN, ORANGE, SKY, VERMILION, YELLOW, get_class_color


def plot_results(results: Sequence[Result]) -> Figure:
    """Plot the image of each of `results` with its detections."""
    panels = [
        (f"{result.frame.path.name}: {len(result)} detected", result.image, result) for result in results
    ]
    return plot_labelled_images(panels, results[0].names, (min(9.6, 6.5 * len(results)), 3.6))


def plot_photos(photos: Sequence[LabelledImage], names: Sequence[str]) -> Figure:
    """Plot each of `photos` with its ground-truth boxes."""
    return plot_labelled_images(
        [(photo.path.name, photo.read(), photo) for photo in photos], names, (9.6, 3.6)
    )


def plot_labelling_errors(photo: LabelledImage, names: Sequence[str]) -> Figure:
    """Plot `photo` labelled correctly, with a loose box, and with a missing box."""
    figure, (good_axes, loose_axes, missing_axes) = subplots(1, 3, size=(9.6, 2.6))
    pixels, boxes, class_ids = photo.read(), photo.boxes_xyxy, photo.class_ids
    plot_image(good_axes, pixels, "good: every object, tightly")
    plot_boxes(good_axes, boxes, class_ids, names)
    plot_image(loose_axes, pixels, "bad: a box that is too loose")
    plot_boxes(loose_axes, boxes[:-1], class_ids[:-1])
    plot_box(loose_axes, boxes[-1] + [-90, -30, 130, 50], names[class_ids[-1]], YELLOW, linewidth=3)
    plot_image(missing_axes, pixels, f"bad: the {names[class_ids[-1]]} has no box")
    plot_boxes(missing_axes, boxes[:-1], class_ids[:-1], names)
    return figure


def plot_bursts(axes: Axes, seconds: Floats, burst_ids: Ints) -> None:
    """Plot photos on a timeline at `seconds`, each with its burst id."""
    for time, burst_id in zip(seconds, burst_ids, strict=True):
        axes.plot(time, 0, "s", color=get_class_color(burst_id), markersize=9)
        axes.text(time, 0.25, burst_id, ha="center")
    axes.set(xlabel="seconds", yticks=[], ylim=(-0.6, 1))
    axes.spines["left"].set_visible(False)


def plot_frozen_layers(parameter_counts: Sequence[int], frozen_count: int) -> Figure:
    """Plot each layer's parameter count, and mark the first `frozen_count` layers as the backbone."""
    figure, axes = subplots(size=(8, 2.8))
    thousands, layers = np.array(parameter_counts) / 1000, np.arange(len(parameter_counts))
    fraction = thousands[:frozen_count].sum() / thousands.sum()
    axes.bar(layers[:frozen_count], thousands[:frozen_count], color=SKY, label=f"backbone: {fraction:.0%}")
    axes.bar(
        layers[frozen_count:],
        thousands[frozen_count:],
        color=ORANGE,
        label=f"neck and head: {1 - fraction:.0%}",
    )
    axes.set(xlabel="layer", ylabel="parameters (thousands)", xticks=layers)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def plot_map_by_photo_count(runs: Sequence[Mapping[str, Any]]) -> Figure:
    """Plot mAP by photo count for each initialization: a dot for each run, and a line through the means."""
    figure, row = subplots(1, 2, size=(9, 3.5), sharey=True)
    initializations, photo_counts = (
        dict.fromkeys(run["start"] for run in runs),
        sorted({run["photos"] for run in runs}),
    )
    styles = list(zip(initializations, (VERMILION, BLUE, GREEN), ("o-", "s-", "^--"), strict=False))
    for axes, (key, title) in zip(row, {"map50": "mAP50", "map50_95": "mAP50-95"}.items(), strict=True):
        for initialization, color, line_style in styles:
            values = np.array(
                [
                    [run[key] for run in runs if (run["start"], run["photos"]) == (initialization, n)]
                    for n in photo_counts
                ]
            )
            axes.plot(photo_counts, values, ".", color=color, alpha=0.45)
            axes.plot(photo_counts, values.mean(axis=1), line_style, color=color, label=initialization)
        axes.set(title=title, xlabel="labelled photos", xticks=photo_counts, ylim=(0, 1.02))
        axes.grid(axis="y")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def plot_labelling_loop() -> Figure:
    """Plot the cycle of fine-tuning, evaluating and labelling."""
    figure, axes = subplots(size=(9, 1.9))
    steps = {"label\n20 photos": SKY, "fine-tune": ORANGE, "read the\nreport": SKY}
    steps |= {"correct and\nadd labels": SKY, "export": ORANGE}
    arrow_style = {"color": GRAY, "linewidth": 2, "mutation_scale": 18}
    for x, (text, color) in enumerate(steps.items()):
        box_style = {"boxstyle": "round,pad=0.6", "facecolor": color, "alpha": 0.6, "linewidth": 0}
        axes.text(x, 0, text, ha="center", va="center", size=11, bbox=box_style)
        axes.text(x, 0.62, "you" if color == SKY else "this notebook", ha="center")
        if x:
            plot_arrow(axes, (x - 0.67, 0), (x - 0.33, 0), **arrow_style)
    plot_arrow(axes, (3, -0.5), (1, -0.5), connectionstyle="arc3,rad=-0.18", **arrow_style)
    axes.set(xlim=(-0.5, 4.5), ylim=(-1.2, 0.9))
    axes.set_axis_off()
    return figure
