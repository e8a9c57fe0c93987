"""Lesson 02's figures."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from yolo_edu.images import Image
from yolo_edu.ops.letterbox import LetterboxResult, LetterboxTransform
from yolo_edu.plots.style import plot_box, plot_image, subplots
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import GRAY, SKY, VERMILION


def plot_images(images: Mapping[str, Image], *, width: float = 9) -> Figure:
    """Plot `images` in a row, each under its title and its size. `width` is in inches."""
    ratios = [image.shape[1] / image.shape[0] for image in images.values()]
    figure, row = subplots(1, len(images), size=(width, 2.8), width_ratios=ratios, squeeze=False)
    for axes, (title, image) in zip(row[0], images.items(), strict=True):
        plot_image(axes, image, f"{title}\n{image.shape[1]}×{image.shape[0]}")
    return figure


def plot_letterbox_steps(transform: LetterboxTransform) -> Figure:
    """Plot the source, resized and canvas sizes of `transform` as rectangles at one scale."""
    figure, axes = subplots(size=(9, 3.2))
    left = 0.0
    stages = {"source": transform.source_hw, "1. resize": transform.resized_hw, "2. pad": transform.canvas_hw}
    for title, (height, width) in stages.items():
        plot_box(axes, (left, 0, left + width, height), color=GRAY if title == "2. pad" else SKY, fill=True)
        axes.text(left + width / 2, -30, f"{title}: {width}×{height}", ha="center")
        canvas_left, left = left, left + width + 150
    height, width = transform.resized_hw
    x, y = canvas_left + transform.left, transform.top
    plot_box(axes, (x, y, x + width, y + height), color=SKY, fill=True)
    axes.text(x + width / 2, y / 2, f"top = {y}", ha="center", va="center")
    axes.set(xlim=(0, left - 140), ylim=(transform.source_hw[0], -100), aspect="equal")
    axes.set_axis_off()
    return figure


def plot_letterbox_modes(results: Mapping[str, LetterboxResult]) -> Figure:
    """Plot letterbox `results` at one scale, each with the fraction of its pixels that are padding."""
    figure, (row,) = subplots(1, len(results), size=(9, 3.4), sharex=True, sharey=True, squeeze=False)
    for axes, (title, (image, transform)) in zip(row, results.items(), strict=True):
        padding = 1 - np.prod(transform.resized_hw) / np.prod(transform.canvas_hw)
        plot_image(axes, image, f"{title}\n{image.shape[1]}×{image.shape[0]}, {padding:.0%} padding")
    side = max(max(result.transform.canvas_hw) for result in results.values())
    row[0].set(xlim=(0, side), ylim=(side, 0))
    return figure


def plot_padding_errors(widths: Floats, errors: Floats) -> Figure:
    """Plot the `errors`, in source pixels, that recomputed padding causes at each of the source `widths`."""
    figure, axes = subplots(size=(7, 2.4))
    axes.plot(widths, errors, "o", color=VERMILION, markersize=4)
    axes.set(xlabel="width of the photo (px)", ylabel="error from recomputed\npadding (px)")
    return figure
