"""Label statistics of a dataset, for notebooks and the HTML report of `yolo-edu check`."""

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from yolo_edu.ops.box_table import BoxTable, count_classes, list_images
from yolo_edu.ops.boxes import xyxy_to_cxcywh
from yolo_edu.ops.small_objects import MIN_LONG_SIDE, MIN_SHORT_SIDE
from yolo_edu.plots.contact_sheet import build_contact_sheet, sample_evenly
from yolo_edu.plots.style import get_literal_text_options, plot_image, subplots
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.utils.palette import BLUE, VERMILION

__all__ = ["plot_box_centres", "plot_box_sizes", "plot_class_counts", "plot_contact_sheet"]

MAX_BARS, MAX_POINTS = 30, 5_000


def plot_class_counts(dataset: AnnotatedDataset) -> Figure:
    """Plot the box count of the `MAX_BARS` most frequent classes, stacked by split."""
    counts = count_classes(dataset)
    totals = sum(counts.values(), np.zeros(len(dataset.names), int))
    class_ids = np.sort(np.argsort(-totals, kind="stable")[:MAX_BARS])
    figure, axes = subplots(size=(8, 1.1 + 0.42 * len(class_ids)))
    rows, left = np.arange(len(class_ids)), np.zeros(len(class_ids))
    for split, split_counts in counts.items():
        axes.barh(rows, split_counts[class_ids], height=0.35, left=left, label=split)
        left += split_counts[class_ids]
    for row, class_id in enumerate(class_ids):  # above its bar, where a long name fits
        caption = f"\N{NO-BREAK SPACE}{dataset.names[class_id][:60]}: {totals[class_id]:,}"
        axes.text(0, row - 0.2, caption, va="bottom", in_layout=False, **get_literal_text_options())
    title = "Boxes by class" + f" (the {MAX_BARS} most frequent)" * (len(totals) > MAX_BARS)
    axes.set(title=title, xlabel="boxes", yticks=[], ylim=(len(class_ids) - 0.6, -0.8))
    axes.set_xlim(0, totals.max(initial=1) * 1.02)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper")
    return figure


def plot_box_centres(dataset: AnnotatedDataset) -> Figure:
    """Plot a 2D histogram of the normalized box centers."""
    centers = xyxy_to_cxcywh(BoxTable.from_images(list_images(dataset)).normalized_xyxy)[:, :2]
    bins = int(np.clip(np.sqrt(len(centers) / 4), 10, 40))
    counts, _, _ = np.histogram2d(centers[:, 1], centers[:, 0], bins, [(0, 1), (0, 1)])
    figure, axes = subplots(size=(4.8, 4))
    heatmap = axes.imshow(counts, extent=(0, 1, 1, 0), norm=PowerNorm(0.7, 0, max(1, counts.max())))
    axes.set(title="Box centers", xlabel="normalized x", ylabel="normalized y")
    figure.colorbar(heatmap, label="boxes", ticks=MaxNLocator(integer=True))
    return figure


def plot_box_sizes(dataset: AnnotatedDataset, input_size: int = 640) -> Figure:
    """Plot the width and height of up to `MAX_POINTS` boxes, after resizing to `input_size`."""
    sizes_wh = BoxTable.from_images(list_images(dataset)).compute_sizes_wh(input_size).clip(min=1)
    sizes_wh = np.random.default_rng(0).permutation(sizes_wh)[:MAX_POINTS]
    figure, axes = subplots(size=(4.4, 4))
    alpha = np.clip(300 / max(1, len(sizes_wh)), 0.15, 0.8)
    axes.scatter(*sizes_wh.T, s=12, color=BLUE, alpha=alpha, linewidths=0, rasterized=True)
    axis_limit = input_size * 1.2
    edge_x, edge_y = (
        [1, MIN_SHORT_SIDE, MIN_LONG_SIDE, axis_limit],
        [axis_limit, MIN_LONG_SIDE, MIN_SHORT_SIDE, 1],
    )
    axes.fill_between(edge_x, 1, edge_y, step="post", color=VERMILION, alpha=0.15, linewidth=0)
    axes.text(1.2, 1.2, "too small to learn", color=VERMILION)
    axes.set(title=f"Box sizes at an input of {input_size}", xlabel="width, px", ylabel="height, px")
    axes.set(xscale="log", yscale="log", xlim=(1, axis_limit), ylim=(1, axis_limit), aspect="equal")
    ticks = [4**power for power in range(8) if 4**power < axis_limit]
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, map(str, ticks))
    axes.minorticks_off()
    return figure


def plot_contact_sheet(dataset: AnnotatedDataset, count: int = 12) -> Figure:
    """Plot `count` evenly spaced images with their boxes."""
    sheet = build_contact_sheet(sample_evenly(list_images(dataset), count), dataset.names)
    figure, axes = subplots(size=(10, 10 * sheet.shape[0] / sheet.shape[1]))
    plot_image(axes, sheet)
    return figure
