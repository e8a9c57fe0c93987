"""Lesson 10's exercises: scores, NMS, true positives, average precision and the confusion matrix."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from yolo_edu.course.checker.exercise import Case, Exercise, Function, Mistake, call_for_array
from yolo_edu.course.figures.evaluation import (
    build_matching_example,
    build_nms_example,
    plot_matched_boxes,
    plot_nms_state,
    plot_pr_points,
)
from yolo_edu.course.project.reference.detect import compute_ap, mark_true_positives, nms
from yolo_edu.evaluation import metrics
from yolo_edu.ops.iou import compute_iou
from yolo_edu.ops.nms import filter_by_confidence, non_max_suppression
from yolo_edu.structures import Detections
from yolo_edu.utils.arrays import Bools, Floats, Ints
from yolo_edu.utils.palette import BLUE, ORANGE, SKY

# Scores


def compute_scores(rows: Floats) -> tuple[Floats, Ints]:
    objectness, class_probabilities = rows[:, 4], rows[:, 5:]
    class_ids = class_probabilities.argmax(axis=1)
    if class_probabilities.shape[1] == 1:
        return objectness, class_ids
    return objectness * class_probabilities.max(axis=1), class_ids


def _build_scores_variant(score: Callable[[Floats], Floats]) -> Function:
    return lambda rows: (score(rows), compute_scores(rows)[1])


def _build_rows_case(probabilities: Any) -> Case:
    count, fields = np.shape(probabilities)
    rows = np.hstack([np.tile([50.0, 50, 20, 20], (count, 1)), probabilities])
    classes = "a single class" if fields == 2 else f"{fields - 1} classes"
    return Case(f"{count} rows of a model with {classes}", (rows,))


def _plot_scores(axes: Axes, result: tuple[Floats, Ints], rows: Floats) -> None:
    scores, class_ids = result
    captions = [f"{score:.2f}\nclass {class_id}" for score, class_id in zip(scores, class_ids, strict=True)]
    axes.bar_label(axes.bar(range(len(scores)), scores, color=SKY), captions, size=9)
    axes.set(xlabel="row", ylabel="score", xticks=range(len(scores)), ylim=(0, 1.2))


BEST_CLASS = Exercise(
    title="A score for each row",
    difficulty="easy",
    minutes=5,
    hints=[
        "The objectness is rows[:, 4], and the class probabilities are rows[:, 5:].",
        "Take .max(axis=1) and .argmax(axis=1) of the probabilities. With one class, rows.shape[1] is 6.",
    ],
    solution=compute_scores,
    references=[filter_by_confidence],
    mistakes=[
        Mistake(
            "the untrained class output used",
            _build_scores_variant(lambda rows: rows[:, 4] * rows[:, 5:].max(axis=1)),
            "With a single class that column was never trained, so the score is the objectness alone.",
        ),
        Mistake(
            "the objectness alone",
            _build_scores_variant(lambda rows: rows[:, 4]),
            "With several classes, multiply it by the best class's probability.",
        ),
        Mistake(
            "the class probability alone",
            _build_scores_variant(lambda rows: rows[:, 5:].max(axis=1)),
            "Background rows get no class loss, so their probabilities can be high. Use the objectness.",
        ),
        Mistake(
            "the column index as the class id",
            lambda rows: (compute_scores(rows)[0], compute_scores(rows)[1] + 5),
            "Class 0 is in column 5.",
        ),
    ],
    worked=[
        _build_rows_case([[0.9, 0.1, 0.8], [0.6, 0.5, 0.4], [0.1, 0.9, 0.2]]),
        _build_rows_case([[0.9, 0.3], [0.6, 0.3], [0.1, 0.3]]),
    ],
    generate=lambda generator: _build_rows_case(generator.uniform(size=generator.integers(2, 7, 2))),
    draw=_plot_scores,
    columns=("score", "class id"),
)

# Non-maximum suppression


def _suppress_with_all_boxes(
    boxes_xyxy: Floats, scores: Floats, class_ids: Ints, iou_threshold: float
) -> Ints:
    overlapping = (compute_iou(boxes_xyxy[:, None], boxes_xyxy) > iou_threshold) & (
        class_ids[:, None] == class_ids
    )
    suppressed = (overlapping & (scores[:, None] < scores)).any(axis=1)
    order = np.argsort(-scores)
    return order[~suppressed[order]]


def _suppress_with_sorted_indices(
    boxes_xyxy: Floats, scores: Floats, class_ids: Ints, iou_threshold: float
) -> Ints:
    order = np.argsort(-scores)
    return nms(boxes_xyxy[order], scores[order], class_ids[order], iou_threshold)


def _run_nms(candidate: Function, *arguments: Any) -> str | None:
    """Return the indices as text, so that a reply can quote them all. Accepts a list or an array."""
    kept = candidate(*arguments)
    return None if kept is None else str(np.asarray(kept).tolist())


def _build_nms_case(description: str, detections: Detections, iou_threshold: float) -> Case:
    arguments = detections.boxes_xyxy, detections.scores, detections.class_ids, iou_threshold
    return Case(f"{description} at a threshold of {iou_threshold}", arguments)


def _build_pair(first_xyxy: list[float], second_xyxy: list[float]) -> Detections:
    return Detections(np.array([first_xyxy, second_xyxy], float), np.array([0.9, 0.8]), np.zeros(2, int))


def _generate_clustered_boxes(generator: np.random.Generator, count: int) -> Floats:
    """Generate `count` boxes of about 10×10, in two clusters."""
    corners = generator.choice([0, 14], (count, 1)) * [1, 0] + generator.uniform(0, 4, (count, 2))
    return np.hstack([corners, corners + generator.uniform(8, 12, (count, 2))])


def _generate_nms_case(generator: np.random.Generator) -> Case:
    count = int(generator.integers(2, 10))
    scores, class_ids = generator.uniform(size=count), generator.integers(2, size=count)
    detections = Detections(_generate_clustered_boxes(generator, count), scores, class_ids)
    return _build_nms_case(f"{count} unsorted boxes", detections, float(generator.choice([0.3, 0.45, 0.6])))


def _plot_kept(axes: Axes, kept: str, boxes_xyxy: Floats, scores: Floats, class_ids: Ints, _: float) -> None:
    indices = [int(index) for index in kept.strip("[]").split(",") if index]
    suppressed = [index for index in range(len(scores)) if index not in indices]
    plot_nms_state(axes, Detections(boxes_xyxy, scores, class_ids), indices, suppressed)
    axes.set_xlabel(f"keeps {kept}; A is box 0")


NMS = Exercise(
    title="Non-maximum suppression",
    part="nms",
    difficulty="hard",
    minutes=15,
    hints=[
        "np.argsort(-scores) lists the indices, best first. Call that `remaining`; loop until it is empty.",
        "Each iteration keeps best = remaining[0], and compares it with others = remaining[1:]. "
        "compute_iou(boxes_xyxy[best], boxes_xyxy[others]) gives one number for each of the others.",
        "Mask the others that exceed the threshold & share its class. Then remaining = others[~mask].",
    ],
    solution=nms,
    references=[non_max_suppression],
    mistakes=[
        Mistake(
            "the class ignored",
            lambda boxes, scores, class_ids, threshold: nms(boxes, scores, 0 * class_ids, threshold),
            "Objects of different classes may overlap. A box suppresses only boxes of its own class.",
        ),
        Mistake(
            "suppressed boxes still suppress others",
            _suppress_with_all_boxes,
            "Only a kept box may suppress another. A has already suppressed B, so C is kept.",
        ),
        Mistake(
            "the lowest score first",
            lambda boxes, scores, class_ids, threshold: nms(boxes, -scores, class_ids, threshold),
            "np.argsort puts the smallest first. Sort -scores.",
        ),
        Mistake(
            "indices into the sorted list",
            _suppress_with_sorted_indices,
            "The caller's boxes are in their original order, so return indices into that order.",
        ),
        Mistake(
            "the result not sorted by score",
            lambda *arguments: np.sort(nms(*arguments)),
            "The right boxes are kept. List them in the order that you keep them, best first.",
        ),
        Mistake(
            "coordinates truncated to integers",
            lambda boxes, *others: nms(np.trunc(boxes), *others),
            "That changes a small box's IoU a lot. Keep the coordinates as floats.",
        ),
        Mistake(
            "a box suppressed at exactly the threshold",
            lambda boxes, scores, class_ids, threshold: nms(boxes, scores, class_ids, threshold - 1e-6),
            "A box is suppressed only if its IoU is above the threshold.",
        ),
    ],
    worked=[
        _build_nms_case("the lesson's five boxes", build_nms_example(), 0.45),
        _build_nms_case(
            "the same boxes in another order", build_nms_example()[np.array([4, 2, 0, 3, 1])], 0.45
        ),
        _build_nms_case("two small boxes", _build_pair([0.9, 0.9, 3, 3], [1.1, 1.1, 2.9, 2.9]), 0.45),
        _build_nms_case("a box and its upper half", _build_pair([0, 0, 4, 4], [0, 0, 4, 2]), 0.5),
        _build_nms_case("no boxes at all", build_nms_example()[:0], 0.45),
    ],
    generate=_generate_nms_case,
    run=_run_nms,
    draw=_plot_kept,
)

# True positives


def _match_with_reused_targets(detections_xyxy: Floats, targets_xyxy: Floats, iou_threshold: float) -> Bools:
    return (compute_iou(detections_xyxy[:, None], targets_xyxy) >= iou_threshold).any(axis=1)


def _match_with_selector(select_target: Callable[[Floats, Bools], Any], *arguments: Any) -> list[bool]:
    """Match each detection to the target `select_target(ious, available)`, if that one is available."""
    detections_xyxy, targets_xyxy, iou_threshold = arguments
    unmatched, is_true_positive = np.ones(len(targets_xyxy), bool), []
    for ious in compute_iou(detections_xyxy[:, None], targets_xyxy):
        available = unmatched & (ious >= iou_threshold)
        target_index = select_target(ious, available)
        is_true_positive.append(bool(available[target_index]))
        if available[target_index]:
            unmatched[target_index] = False
    return is_true_positive


def _build_matching_case(
    description: str, detections_xyxy: Any, targets_xyxy: Any, iou_threshold: float = 0.5
) -> Case:
    arguments = np.array(detections_xyxy, float), np.array(targets_xyxy, float), iou_threshold
    return Case(f"{description} at a threshold of {iou_threshold}", arguments)


def _generate_matching_case(generator: np.random.Generator) -> Case:
    detection_count, target_count = generator.integers(2, 7, 2).tolist()
    boxes = (
        _generate_clustered_boxes(generator, detection_count),
        _generate_clustered_boxes(generator, target_count),
    )
    description = f"{detection_count} detections and {target_count} targets"
    return _build_matching_case(description, *boxes, float(generator.choice([0.5, 0.6, 0.75])))


def _plot_matches(
    axes: Axes, is_true_positive: Bools, detections_xyxy: Floats, targets_xyxy: Floats, _: float
) -> None:
    plot_matched_boxes(axes, detections_xyxy, targets_xyxy, is_true_positive)
    axes.margins(0.03, 0.4)
    axes.set_xlabel("solid: true positive; dashed: false positive")


_DETECTIONS, _GROUND_TRUTH = build_matching_example()
_ADJACENT_TARGETS = [[0, 0, 10, 10], [3, 1, 13, 11]]

HITS = Exercise(
    title="True or false positive",
    part="true_positives",
    difficulty="medium",
    minutes=10,
    hints=[
        "Keep a mask, matched = np.zeros(len(targets_xyxy), bool), and loop over the detections in order.",
        "For each, ious = compute_iou(box, targets_xyxy). Set ious[matched] = 0, and then find the argmax.",
        "Mark that target as matched only if its IoU reaches the threshold.",
    ],
    solution=mark_true_positives,
    references=[metrics.match_detections],
    mistakes=[
        Mistake(
            "a target matched twice",
            _match_with_reused_targets,
            "A target can be matched once. Otherwise a detector would gain by duplicating its boxes.",
        ),
        Mistake(
            "matched targets not excluded",
            partial(_match_with_selector, lambda ious, _: ious.argmax()),
            "Its best target is already matched, but another is close enough. Exclude matched ones first.",
        ),
        Mistake(
            "the first target that is close enough",
            partial(_match_with_selector, lambda _, available: available.argmax()),
            "Take the unmatched target with the highest IoU, or a later detection may lose its only match.",
        ),
        Mistake(
            "an IoU equal to the threshold rejected",
            lambda detections, targets, threshold: mark_true_positives(detections, targets, threshold + 1e-6),
            "Here an IoU equal to the threshold is enough: use >=.",
        ),
    ],
    worked=[
        _build_matching_case(
            "the lesson's first four detections", _DETECTIONS.boxes_xyxy[:4], _GROUND_TRUTH.boxes_xyxy[:2]
        ),
        _build_matching_case(
            "the lesson's seven detections", _DETECTIONS.boxes_xyxy, _GROUND_TRUTH.boxes_xyxy
        ),
        _build_matching_case(
            "two detections closest to one target", [[-1, -1, 9, 9], [1, 1, 11, 11]], _ADJACENT_TARGETS
        ),
        _build_matching_case(
            "a detection between two targets", [[2, 1, 12, 11], [-1, -1, 9, 9]], _ADJACENT_TARGETS
        ),
        _build_matching_case("a detection of half its target", [[0, 0, 4, 2]], [[0, 0, 4, 4]]),
    ],
    generate=_generate_matching_case,
    run=call_for_array,
    draw=_plot_matches,
)

# Average precision


def _compute_ap_variant(
    is_true_positive: Bools,
    target_count: int,
    *,
    reduce: Function = np.max,
    compare: Function = np.greater_equal,
    threshold_count: int = 101,
) -> float:
    """Average `reduce(precision[compare(recall, threshold)])` over `threshold_count` recall thresholds."""
    true_positive_counts = is_true_positive.cumsum()
    recall = true_positive_counts / target_count
    precision = true_positive_counts / np.arange(1, len(is_true_positive) + 1)
    masks = (compare(recall, threshold) for threshold in np.linspace(0, 1, threshold_count))
    return float(np.mean([reduce(precision[mask]) if mask.any() else 0 for mask in masks]))


def _build_ap_case(flags: Any, target_count: int) -> Case:
    flags = np.array(flags, bool)
    return Case(
        f"the true-positive flags {flags.astype(int).tolist()} and {target_count} targets",
        (flags, target_count),
    )


def _generate_ap_case(generator: np.random.Generator) -> Case:
    target_count = int(generator.choice([7, 11, 13]))  # primes: no recall is near a threshold
    return _build_ap_case(generator.uniform(size=generator.integers(2, target_count)) < 0.6, target_count)


def _plot_ap(axes: Axes, value: float, is_true_positive: Bools, target_count: int) -> None:
    plot_pr_points(axes, is_true_positive, target_count)
    axes.axhline(value, color=BLUE, linestyle=":")
    axes.set_xlabel(f"recall\ndotted: AP {value:.3f}")


AVERAGE_PRECISION = Exercise(
    title="Average precision",
    part="ap",
    difficulty="medium",
    minutes=10,
    hints=[
        "Start with the lesson's arrays `precision` and `recall`, and loop over np.linspace(0, 1, 101).",
        "For each threshold, take precision[recall >= threshold].max(initial=0), which is 0 if it is empty.",
    ],
    solution=compute_ap,
    references=[metrics.compute_average_precision, metrics.interpolate_precision],
    mistakes=[
        Mistake(
            "precision not interpolated",
            partial(_compute_ap_variant, reduce=lambda precisions: precisions[0]),
            "Take the best precision at that recall or beyond, and not the first that reaches it.",
        ),
        Mistake(
            "false negatives ignored",
            lambda is_true_positive, _: compute_ap(is_true_positive, max(1, is_true_positive.sum())),
            "Recall is a fraction of all the targets. Thresholds that it never reaches count as 0.",
        ),
        Mistake(
            "only the recalls above each threshold",
            partial(_compute_ap_variant, compare=np.greater),
            "A recall that equals the threshold counts too: use >=, and not >.",
        ),
        Mistake(
            "100 recall thresholds",
            partial(_compute_ap_variant, threshold_count=100),
            "From 0 to 1 in hundredths, with both ends, there are 101.",
        ),
        Mistake(
            "the mean of the precisions",
            lambda is_true_positive, _: np.mean(
                is_true_positive.cumsum() / np.arange(1, len(is_true_positive) + 1)
            ),
            "Average over the 101 recalls, and not over the detections.",
        ),
    ],
    worked=[
        _build_ap_case([1, 1, 0, 0, 1, 1, 0], 5),
        _build_ap_case([1], 2),
        _build_ap_case([1, 1], 2),
        _build_ap_case([0, 0], 3),
    ],
    generate=_generate_ap_case,
    draw=_plot_ap,
)

# Reading a confusion matrix


def compute_precision_recall(matrix: Ints, class_id: int) -> tuple[float, float]:
    true_positives = matrix[class_id, class_id]
    return true_positives / matrix[:, class_id].sum(), true_positives / matrix[class_id].sum()


def _compute_without_wrong_classes(matrix: Ints, class_id: int) -> tuple[float, float]:
    return compute_precision_recall(matrix[np.ix_([class_id, -1], [class_id, -1])], 0)


def _build_matrix_case(matrix: Any, class_id: int) -> Case:
    return Case(f"class {class_id} of {np.asarray(matrix).tolist()}", (np.array(matrix), class_id))


def _generate_matrix_case(generator: np.random.Generator) -> Case:
    class_count = int(generator.integers(1, 4))
    matrix = generator.integers(1, 10, (class_count + 1, class_count + 1))
    matrix[-1, -1] = 0
    return _build_matrix_case(matrix, int(generator.integers(class_count)))


def _plot_precision_recall(axes: Axes, precision_recall: tuple[float, float], *arguments: Any) -> None:
    axes.bar_label(axes.bar(["precision", "recall"], precision_recall, color=[ORANGE, BLUE]), fmt="%.3f")
    axes.set_ylim(0, 1.1)


READ_MATRIX = Exercise(
    title="Read the matrix",
    difficulty="easy",
    minutes=4,
    hints=[
        "The numerator of both is matrix[class_id, class_id].",
        "matrix[:, class_id] is the class's detections, and matrix[class_id] its ground truth.",
    ],
    solution=compute_precision_recall,
    mistakes=[
        Mistake(
            "rows and columns swapped",
            lambda matrix, class_id: compute_precision_recall(matrix.T, class_id),
            "A row holds ground truth, so it gives recall. Other tools transpose the matrix: check its axes.",
        ),
        Mistake(
            "false positives and false negatives left out",
            lambda matrix, class_id: compute_precision_recall(matrix[:-1, :-1], class_id),
            "The last row and the last column are errors too.",
        ),
        Mistake(
            "wrong classes left out",
            _compute_without_wrong_classes,
            "A box with the wrong class is a false positive of one class, and a false negative of another.",
        ),
    ],
    worked=[_build_matrix_case([[8, 1, 1], [2, 6, 2], [6, 1, 0]], class_id) for class_id in (0, 1)],
    generate=_generate_matrix_case,
    draw=_plot_precision_recall,
    columns=("precision", "recall"),
)
