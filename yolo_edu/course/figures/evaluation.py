"""Lesson 10's figures, and the two small examples that it computes by hand."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from string import ascii_uppercase

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from yolo_edu.analysis import CONFIDENCE_THRESHOLDS, ConfidenceCurve
from yolo_edu.course.figures.common.scenes import plot_ground_truth, plot_outlines
from yolo_edu.course.figures.common.tables import PALE_BLUE, PALE_ORANGE
from yolo_edu.evaluation.metrics import IOU_THRESHOLDS, RECALL_THRESHOLDS, interpolate_precision
from yolo_edu.images import Image
from yolo_edu.ops.iou import compute_iou
from yolo_edu.ops.nms import non_max_suppression
from yolo_edu.plots.style import plot_box, plot_boxes, plot_image, subplots
from yolo_edu.structures import Detections, LabelledImage
from yolo_edu.utils.arrays import Bools, Floats, Ints
from yolo_edu.utils.palette import BLUE, GRAY, GREEN, ORANGE, SKY, VERMILION, get_class_color


def build_nms_example() -> Detections:
    """Return the 10×10 boxes A to E, by descending score. D is of class 1, and the others of class 0."""
    corners = np.array([[2.0, 2], [4, 3], [6, 4], [1, 4], [7, 6]])
    scores, class_ids = np.array([0.9, 0.8, 0.7, 0.6, 0.5]), np.array([0, 0, 0, 1, 0])
    return Detections(np.hstack([corners, corners + 10]), scores, class_ids)


def build_matching_example() -> tuple[Detections, LabelledImage]:
    """Return seven detections by descending score, and five 10×10 ground-truth boxes, all of class 0."""
    targets_xyxy = np.array([[left, 4.0, left + 10, 14] for left in (4, 20, 52, 68, 84)])
    boxes = [
        [5, 4, 15, 14],
        [22, 4, 32, 14],
        [37, 5, 47, 13],
        [2, 3, 12, 13],
        [50, 5, 60, 15],
        [68, 4, 78, 15],
        [88, 6, 98, 16],
    ]
    scores = np.array([0.95, 0.9, 0.8, 0.6, 0.4, 0.3, 0.1])
    detections = Detections(np.array(boxes, float), scores, np.zeros(7, int))
    return detections, LabelledImage(Path("paper"), 100, 18, targets_xyxy, np.zeros(5, int))


def _fit_view(axes: Axes) -> None:
    """Fit the axes' limits to the boxes, with y pointing down."""
    axes.margins(0.1)
    axes.autoscale()
    axes.yaxis.set_inverted(True)
    axes.set(aspect="equal", xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def plot_nms_overview(board: LabelledImage, candidates: Detections, kept: Detections) -> Figure:
    """Plot one defect's `candidates`, all of them, and the `kept` boxes over the ground truth."""
    figure, (zoom_axes, before_axes, after_axes) = subplots(1, 3, size=(9.3, 3.4))
    faded_image, top_box = board.read() // 4 + 191, kept.boxes_xyxy[0]
    duplicates = candidates[compute_iou(top_box, candidates.boxes_xyxy) > 0]
    plot_image(before_axes, faded_image, f"before NMS: {len(candidates)} boxes")
    plot_image(zoom_axes, faded_image, f"close up: {len(duplicates)} on one defect")
    plot_image(after_axes, faded_image, f"after NMS: {len(kept)} boxes, {len(board.class_ids)} targets")
    plot_ground_truth(after_axes, board.boxes_xyxy)
    for axes, detections, line_width in (
        (zoom_axes, duplicates, 0.7),
        (before_axes, candidates, 0.4),
        (after_axes, kept, 1.3),
    ):
        plot_outlines(axes, detections.boxes_xyxy, color=VERMILION, linewidth=line_width)
    zoom_axes.set(xlim=(top_box[0] - 14, top_box[2] + 14), ylim=(top_box[3] + 14, top_box[1] - 14))
    return figure


def plot_scores(panels: Mapping[str, Mapping[str, Floats]], confidence: float) -> Figure:
    """In each of `panels`, plot two values per row as bars, with the `confidence` threshold as a line."""
    figure, axes_row = subplots(1, len(panels), size=(9, 3.1), sharey=True)
    for axes, (title, bars) in zip(axes_row, panels.items(), strict=True):
        for (name, values), shift, color in zip(bars.items(), (-0.2, 0.2), (SKY, ORANGE), strict=True):
            container = axes.bar(np.arange(len(values)) + shift, values, 0.4, color=color, label=name)
            axes.bar_label(container, fmt="%.2f", padding=2, size=9, bbox={"color": "white", "pad": 0})
        axes.axhline(confidence, color="black", linestyle=":", linewidth=1.2, label="threshold")
        axes.set(title=title, xlabel="row", xticks=range(len(values)), ylim=(0, 1))
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, fontsize=9, columnspacing=1)
    return figure


def plot_nms_state(
    axes: Axes, detections: Detections, kept: Sequence[int], suppressed: Sequence[int]
) -> None:
    """Plot lettered boxes in their class colors: thick if `kept`, gray if `suppressed`, otherwise thin."""
    for index, box in enumerate(detections.boxes_xyxy):
        caption = f"{ascii_uppercase[index]} {detections.scores[index]:.2g}"
        if index in suppressed:
            plot_box(axes, box, caption, "#CCCCCC", linestyle="--", linewidth=1, zorder=0)
        else:
            color = get_class_color(detections.class_ids[index])
            plot_box(axes, box, caption, color, linewidth=3.5 if index in kept else 1)
    _fit_view(axes)


def _format_letters(indices: Sequence[int]) -> str:
    return ", ".join(ascii_uppercase[index] for index in indices) or "nothing"


def plot_nms_iterations(detections: Detections, iou_threshold: float) -> Figure:
    """Plot the boxes at the start, and after each iteration of NMS."""
    kept = non_max_suppression(
        detections.boxes_xyxy, detections.scores, detections.class_ids, iou_threshold
    ).tolist()
    figure, (initial_axes, *iteration_panels) = subplots(1, 1 + len(kept), size=(9.5, 2.9))
    plot_nms_state(initial_axes, detections, [], [])
    initial_axes.set_title("the start\norange: class 0, blue: class 1")
    suppressed: list[int] = []
    for iteration, (axes, kept_index) in enumerate(zip(iteration_panels, kept, strict=True), start=1):
        ious = compute_iou(detections.boxes_xyxy[kept_index], detections.boxes_xyxy)
        same_class = detections.class_ids == detections.class_ids[kept_index]
        overlapping = np.flatnonzero((ious > iou_threshold) & same_class).tolist()
        newly_suppressed = [index for index in overlapping if index != kept_index and index not in suppressed]
        suppressed += newly_suppressed
        plot_nms_state(axes, detections, kept[:iteration], suppressed)
        actions = f"keep {ascii_uppercase[kept_index]}, suppress {_format_letters(newly_suppressed)}"
        axes.set_title(f"iteration {iteration}\n{actions}")
    return figure


def plot_nms_thresholds(detections: Detections, kept_by_threshold: Mapping[float, Ints]) -> Figure:
    """Plot the boxes that NMS keeps at each IoU threshold."""
    figure, axes_row = subplots(1, len(kept_by_threshold), size=(8, 2.8))
    for axes, (threshold, kept) in zip(axes_row, kept_by_threshold.items(), strict=True):
        plot_nms_state(
            axes, detections, kept.tolist(), [index for index in range(len(detections)) if index not in kept]
        )
        axes.set_title(f"threshold {threshold}: {_format_letters(kept.tolist())}")
    return figure


def plot_matched_boxes(
    axes: Axes, detections_xyxy: Floats, targets_xyxy: Floats, is_true_positive: Bools
) -> None:
    """Plot numbered detections over filled targets: solid if a true positive, and dashed if not."""
    plot_ground_truth(axes, targets_xyxy)
    for index, (box, is_matched) in enumerate(zip(detections_xyxy, is_true_positive, strict=True)):
        color, style = (GREEN, "-") if is_matched else (VERMILION, "--")
        plot_box(axes, box, f" {index} ", color, linestyle=style)
    _fit_view(axes)


def plot_match_result(detections: Detections, ground_truth: LabelledImage, is_true_positive: Bools) -> Figure:
    """Plot one image's true and false positives over its ground truth."""
    figure, axes = subplots(size=(9.5, 2.2))
    plot_matched_boxes(axes, detections.boxes_xyxy, ground_truth.boxes_xyxy, is_true_positive)
    axes.set(xlim=(0, ground_truth.width), ylim=(ground_truth.height, 0))
    legend_handles = [
        Line2D([], [], color=SKY, alpha=0.55, linewidth=9, label="ground truth"),
        Line2D([], [], color=GREEN, label="true positive"),
        Line2D([], [], color=VERMILION, linestyle="--", label="false positive"),
    ]
    figure.legend(handles=legend_handles, loc="outside lower center", ncols=3)
    return figure


def plot_pr_points(axes: Axes, is_true_positive: Bools, target_count: int) -> None:
    """Plot precision and recall after each detection: a dot for a true positive, otherwise a cross."""
    recall = is_true_positive.cumsum() / target_count
    precision = is_true_positive.cumsum() / np.arange(1, len(is_true_positive) + 1)
    points = np.column_stack([recall, precision])
    axes.plot(*points.T, color=GRAY, linewidth=1)
    axes.plot(*points[is_true_positive].T, "o", color=GREEN, label="after a true positive")
    axes.plot(*points[~is_true_positive].T, "X", color=VERMILION, label="after a false positive")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.03), ylim=(0, 1.1))


def _plot_ap_area(
    axes: Axes, is_true_positive: Bools, target_count: int, color: str = PALE_BLUE, label: str = ""
) -> float:
    precision = interpolate_precision(is_true_positive, target_count)
    axes.fill_between(RECALL_THRESHOLDS, precision, step="pre", color=color, linewidth=0, label=label)
    return float(precision.mean())


def plot_pr_curve(
    recall: Floats, precision: Floats, scores: Floats, is_true_positive: Bools, target_count: int
) -> Figure:
    """Plot the precision-recall curve with each point's score, and the area that AP measures."""
    figure, (points_axes, area_axes) = subplots(1, 2, size=(9, 3.3), sharey=True)
    for axes in (points_axes, area_axes):
        plot_pr_points(axes, is_true_positive, target_count)
    for x, y, score, is_matched in zip(recall, precision, scores, is_true_positive, strict=True):
        offset = (0, 7) if is_matched else (-18, -9)
        points_axes.annotate(f"{score:g}", (x, y), offset, textcoords="offset points", ha="center", size=9)
    points_axes.set_title("lowering the threshold past each score")
    points_axes.legend(loc="lower left")
    average_precision = _plot_ap_area(area_axes, is_true_positive, target_count)
    area_axes.set(title=f"AP, the shaded area: {average_precision:.3f}", ylabel="")
    return figure


def plot_ap_by_threshold(average_precisions: Floats) -> Figure:
    """Plot the AP at each of `IOU_THRESHOLDS`, and their mean."""
    figure, axes = subplots(size=(7.5, 2.7))
    bars = axes.bar([f"{threshold:.2f}" for threshold in IOU_THRESHOLDS], average_precisions, color=SKY)
    axes.bar_label(bars, fmt="%.2f", size=9)
    mean = float(average_precisions.mean())
    axes.axhline(mean, color="black", linestyle=":", linewidth=1.2, xmin=0.72)
    axes.text(9.7, mean + 0.02, f"their mean: {mean:.3f}", ha="right")
    axes.set(xlabel="IoU threshold", ylabel="AP", ylim=(0, 0.8))
    return figure


def plot_truncated_curve(
    is_true_positive: Bools, target_count: int, kept_count: int, map_by_threshold: Mapping[float, float]
) -> Figure:
    """Plot a PR curve truncated to `kept_count` detections, and a model's mAP50 by confidence threshold."""
    figure, (example_axes, model_axes) = subplots(1, 2, size=(9, 3.6))
    _plot_ap_area(example_axes, is_true_positive, target_count, PALE_ORANGE, "area lost")
    _plot_ap_area(example_axes, is_true_positive[:kept_count], target_count, label="area remaining")
    recall, precision = (
        is_true_positive[:kept_count].sum() / target_count,
        is_true_positive[:kept_count].mean(),
    )
    example_axes.plot([recall, 1], [precision, 0], "k--", linewidth=1.2, label="YOLOv5's closing line")
    figure.legend(*example_axes.get_legend_handles_labels(), loc="outside lower left", ncols=3, fontsize=9)
    plot_pr_points(example_axes, is_true_positive, target_count)
    example_axes.set_title(f"on paper: only the top {kept_count} are kept")
    model_axes.plot(list(map_by_threshold), list(map_by_threshold.values()), "o-", color=BLUE)
    model_axes.set(title="the trained model", xlabel="confidence threshold", ylabel="mAP50", ylim=(0, 1.1))
    model_axes.grid(axis="y")
    return figure


def plot_matrix_row_and_column(matrix: Ints, names: Sequence[str]) -> Figure:
    """Plot a confusion matrix twice: with the first class's column shaded, and with its row shaded."""
    figure, panels = subplots(1, 2, size=(8, 3), sharey=True)
    is_first = np.arange(len(matrix)) == 0
    masks = {
        "precision": np.tile(is_first, (len(matrix), 1)),
        "recall": np.tile(is_first[:, None], len(matrix)),
    }
    for axes, (name, mask) in zip(panels, masks.items(), strict=True):
        axes.imshow(
            mask + np.outer(is_first, is_first).astype(int), cmap="Blues", vmin=-0.2, vmax=4, aspect=0.6
        )
        for (row, column), count in np.ndenumerate(matrix):
            axes.text(column, row, str(count), ha="center", va="center", size=12)
        axes.set_xticks(range(len(matrix)), [*names, "background"])
        axes.set_yticks(range(len(matrix)), [*names, "background"])
        axes.set(
            title=f"{name} of {names[0]}: {matrix[0, 0]} / {matrix[mask].sum()}", xlabel="predicted class"
        )
    panels[0].set_ylabel("true class")
    return figure


def plot_operating_points(curves: ConfidenceCurve, points: Mapping[float, tuple[float, float]]) -> Figure:
    """Plot precision, recall and F1 by confidence threshold, and mark the (precision, recall) `points`."""
    figure, axes = subplots(size=(8, 3.4))
    axes.plot(CONFIDENCE_THRESHOLDS, curves.precision, color=ORANGE, label="precision")
    axes.plot(CONFIDENCE_THRESHOLDS, curves.recall, "--", color=BLUE, label="recall")
    axes.plot(CONFIDENCE_THRESHOLDS, curves.f1, ":", color=GREEN, label="F1")
    for confidence, (precision, recall) in points.items():
        axes.axvline(confidence, color=GRAY, linewidth=1, zorder=0)
        (markers,) = axes.plot([confidence] * 2, [precision, recall], "o", color="black")
        text = f"at {confidence:.2f}\nprecision {precision:.2f}\nrecall {recall:.2f}"
        axes.text(confidence + 0.01, 0.52, text, va="bottom")
    markers.set_label("from a confusion matrix")
    axes.set(xlabel="confidence threshold", xlim=(0, 1), ylim=(0.5, 1.02))
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def plot_scan_detections(
    scan: Image, targets_xyxy: Floats, detections: Detections, names: Sequence[str]
) -> Figure:
    """Plot the detections in `scan` over its ground-truth boxes."""
    figure, axes = subplots(size=(8, 5.2))
    plot_image(axes, scan // 2 + 128, f"{len(detections)} detections; blue patches: ground truth", ticks=True)
    plot_ground_truth(axes, targets_xyxy, alpha=0.25)
    plot_boxes(axes, detections.boxes_xyxy, detections.class_ids, names, detections.scores)
    return figure
