"""The confidence widget: one threshold applied to an image, the PR curve and the confusion matrix."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from yolo_edu.analysis import (
    CONFIDENCE_THRESHOLDS,
    ImageOutcome,
    compute_confidence_curve,
    compute_confusion_matrix,
    filter_like_detect,
    outcome,
)
from yolo_edu.course.paths import DATA
from yolo_edu.course.widgets.canvas import configure_image_axes, paste_image
from yolo_edu.course.widgets.interactive import InteractiveWidget, create_slider, format_paragraphs
from yolo_edu.datasets.boards import DEFECTS, defect_board
from yolo_edu.evaluation import predict
from yolo_edu.load import load_detector
from yolo_edu.ops.nms import DEFAULT_CONFIDENCE_THRESHOLD
from yolo_edu.plots.evaluation import OUTCOME_COLORS
from yolo_edu.plots.style import plot_box, subplots
from yolo_edu.structures import Detections, LabelledImage
from yolo_edu.utils.arrays import Ints
from yolo_edu.utils.palette import BLUE, VERMILION

Results = Sequence[tuple[Detections, LabelledImage]]

BOARD_COUNT = 16
SCORE_TEXT_WH = (50, 18)  # the size of a score's text, in board pixels
LINE_STYLES: dict[str, Any] = {
    "true positive": "-",
    "wrong class": "-.",
    "false positive": "--",
    "false negative": ":",
}


def show_confidence_widget() -> None:
    """Show how the confidence threshold trades false positives for false negatives."""
    build_confidence_widget().show()


def predict_on_boards() -> Results:
    boards = [defect_board(seed) for seed in range(BOARD_COUNT)]
    return list(predict(load_detector(DATA / "boards.pt"), boards, list(DEFECTS)))


def build_confidence_widget(results: Results = (), names: Sequence[str] = DEFECTS) -> InteractiveWidget:
    """`results` pairs detections with square images. The default is the course's detector on boards."""
    # A higher threshold only drops the lowest-scoring detections, so NMS runs once, here.
    results = [
        (filter_like_detect(detections, CONFIDENCE_THRESHOLDS[0]), ground_truth)
        for detections, ground_truth in results or predict_on_boards()
    ]
    names = list(names)
    figure, (image_axes, curve_axes, matrix_axes) = subplots(
        1, 3, size=(9.5, 4.1), width_ratios=(1.9, 0.9, 1)
    )
    configure_image_axes(image_axes, results[0][1].width, "board")
    pr_curve = compute_confidence_curve(results, names)
    curve_axes.plot(pr_curve.recall, pr_curve.precision, color=BLUE)
    curve_axes.set(xlim=(0, 1.04), ylim=(0, 1.04), aspect="equal", xlabel="recall", ylabel="precision")
    curve_axes.set_title(f"all {len(results)} boards")
    curve_axes.grid()
    ticks = range(len(names) + 1)
    matrix_axes.set_xticks(
        ticks, [*names, "background"], rotation=45, ha="right", rotation_mode="anchor", size=9
    )
    matrix_axes.set_yticks(ticks, [*names, "background"], size=9)
    matrix_axes.set(xlim=(-0.5, len(names) + 0.5), ylim=(len(names) + 0.5, -0.5), aspect="equal")
    matrix_axes.set(title=f"all {len(results)} boards", xlabel="predicted class", ylabel="true class")
    legend_handles = [
        Line2D([], [], color=OUTCOME_COLORS[kind], linestyle=style, label=kind)
        for kind, style in LINE_STYLES.items()
    ]
    figure.legend(
        handles=legend_handles, loc="outside lower left", ncols=len(legend_handles), columnspacing=1
    )

    # Start on the board with the most errors.
    initial_board = int(
        np.argmax([outcome(*result, CONFIDENCE_THRESHOLDS[0]).error_count for result in results])
    )
    controls = {
        "confidence": create_slider(
            "Confidence threshold",
            DEFAULT_CONFIDENCE_THRESHOLD,
            CONFIDENCE_THRESHOLDS[0],
            CONFIDENCE_THRESHOLDS[-1],
            0.01,
        ),
        "board": create_slider("Board shown", initial_board, 0, len(results) - 1),
    }
    alt = (
        "A board with its true positives and its errors, the point on the precision-recall curve, and "
        "the confusion matrix, all at one confidence threshold."
    )
    redraw = partial(draw_frame, image_axes, curve_axes, matrix_axes, results, names)
    return InteractiveWidget("confidence", figure, redraw, controls, alt=alt, measured=True)


def draw_frame(
    image_axes: Axes,
    curve_axes: Axes,
    matrix_axes: Axes,
    results: Results,
    names: list[str],
    confidence: float,
    board: int,
) -> str:
    outcomes = [outcome(*result, confidence) for result in results]
    matrix = compute_confusion_matrix(outcomes, len(names))
    true_positives, detection_count, target_count = matrix.trace(), matrix[:, :-1].sum(), matrix[:-1].sum()

    plot_outcome(image_axes, outcomes[board])
    image_axes.set_title(f"board {board} at threshold {confidence:.2f}")
    recall, f1 = true_positives / target_count, 2 * true_positives / (detection_count + target_count)
    precision_text = "undefined, with nothing detected"
    if detection_count:
        precision = true_positives / detection_count
        precision_text = f"{true_positives}/{detection_count} = {precision:.2f}"
        curve_axes.plot(recall, precision, "o", color=VERMILION, markersize=9, clip_on=False)
    plot_matrix(matrix_axes, matrix)

    board_matrix = compute_confusion_matrix([outcomes[board]], len(names))
    return format_paragraphs(
        f"<b>All {len(results)} boards</b>, keeping scores above {confidence:.2f}: {format_counts(matrix)}.",
        f"<b>Precision</b> {precision_text}. <b>Recall</b> {true_positives}/{target_count} = {recall:.2f}. "
        f"<b>F1</b> {f1:.2f}.",
        f"<b>Board {board}</b> alone: {format_counts(board_matrix)}.",
    )


def format_counts(matrix: Ints) -> str:
    """Summarize a confusion matrix. A detection of the wrong class is counted once, in its own category."""
    wrong_class_count = matrix[:-1, :-1].sum() - matrix.trace()
    return (
        f"true positives {matrix.trace()}, wrong class {wrong_class_count}, "
        f"false positives {matrix[-1].sum()}, false negatives {matrix[:, -1].sum()}"
    )


def plot_outcome(axes: Axes, result: ImageOutcome) -> None:
    """Plot the detections with their scores, and the false negatives, on a faded board."""
    paste_image(axes, result.ground_truth.read() // 5 + 204)
    kinds = np.where(
        result.is_true_positive,
        "true positive",
        np.where(result.target_indices >= 0, "wrong class", "false positive"),
    )
    text_positions = np.empty((0, 2))
    for box, score, kind in zip(result.detections.boxes_xyxy, result.detections.scores, kinds, strict=True):
        plot_box(axes, box, color=OUTCOME_COLORS[kind], linestyle=LINE_STYLES[kind])
        for position in (box[0], box[1] - 4), (box[0], box[3] + 18):  # above the box, or else below it
            if not (abs(text_positions - position) < SCORE_TEXT_WH).all(axis=1).any():
                axes.text(
                    *position, f"{score:.2f}", size=8, weight=None if kind == "true positive" else "bold"
                )
                text_positions = np.vstack([text_positions, position])
                break
    for box in result.ground_truth.boxes_xyxy[result.is_false_negative]:
        plot_box(
            axes,
            box,
            color=OUTCOME_COLORS["false negative"],
            linestyle=LINE_STYLES["false negative"],
            linewidth=2.5,
        )


def plot_matrix(axes: Axes, matrix: Ints) -> None:
    """Plot the counts of `matrix`, shaded by their fraction of the row's sum."""
    row_fractions = matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    edge = len(matrix) - 0.5
    paste_image(
        axes,
        mpl.colormaps["Blues"](row_fractions, bytes=True)[..., :3],
        (-0.5, -0.5, edge, edge),
        nearest=True,
    )
    for row, column in np.argwhere(matrix).tolist():
        text_color = "white" if row_fractions[row, column] > 0.55 else "black"
        axes.text(column, row, str(matrix[row, column]), ha="center", va="center", color=text_color, size=9)
