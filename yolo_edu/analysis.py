"""Error analysis: precision-recall curves, the best confidence threshold, and the confusion matrix.

`results` are (detections, ground truth) pairs from `evaluation.predict`. A true positive needs an IoU of 0.5.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolo_edu.evaluation.metrics import RECALL_THRESHOLDS, Results, interpolate_precision
from yolo_edu.evaluation.vectorized import match_detections_vectorized, rank_detections_vectorized
from yolo_edu.ops.batched_nms import batched_nms
from yolo_edu.ops.nms import DEFAULT_CONFIDENCE_THRESHOLD
from yolo_edu.structures import Detections, LabelledImage
from yolo_edu.utils.arrays import Bools, Floats, Ints

__all__ = ["ImageOutcome", "outcome", "worst"]

CONFIDENCE_THRESHOLDS = np.arange(5, 96) / 100
SMOOTHING_RADIUS = 5  # thresholds on each side, in the moving average of F1
MAX_MATRIX_CLASSES = 15


class ConfidenceCurve(NamedTuple):
    """Metrics over all classes, at each of `CONFIDENCE_THRESHOLDS`."""

    precision: Floats  # NaN where there are no detections
    recall: Floats
    f1: Floats
    label_count: int


class ImageOutcome(NamedTuple):
    """One image's detections matched to its ground truth, at one confidence threshold."""

    detections: Detections  # without the ignored ones
    ground_truth: LabelledImage
    target_indices: Ints  # (detections,): the matched target, of any class, or −1
    is_true_positive: Bools  # (detections,): the matched target has the same class
    is_false_negative: Bools  # (targets,): no detection of any class matches it

    @property
    def error_count(self) -> int:
        return int((~self.is_true_positive).sum() + self.is_false_negative.sum())


def compute_precision_curves(results: Results, names: list[str]) -> Floats:
    """Return (classes, 101) precisions at `RECALL_THRESHOLDS`. A row's mean is AP50; NaN with no targets."""
    curves = np.full((len(names), len(RECALL_THRESHOLDS)), np.nan)
    for class_id, ranking in enumerate(rank_detections_vectorized(results, len(names))):
        if ranking.label_count:
            curves[class_id] = interpolate_precision(ranking.get_true_positives(0), ranking.label_count)
    return curves


def filter_like_detect(detections: Detections, confidence: float) -> Detections:
    """Reduce evaluation's `detections` to those of `detect`: one class per box, and NMS at a lower IoU."""
    detections = detections[detections.scores > confidence]
    detections = detections[np.argsort(-detections.scores, kind="stable")]
    _, first_indices = np.unique(detections.boxes_xyxy, axis=0, return_index=True)
    detections = detections[np.sort(first_indices)]
    keep = batched_nms(
        detections.boxes_xyxy, detections.scores, detections.class_ids, max_detections=len(detections)
    )
    return detections[keep]


def compute_confidence_curve(results: Results, names: list[str]) -> ConfidenceCurve:
    """Return the precision, recall and F1 of `detect`, as functions of its confidence threshold."""
    filtered_results = (
        (filter_like_detect(detections, CONFIDENCE_THRESHOLDS[0]), ground_truth)
        for detections, ground_truth in results
    )
    detection_counts, true_positive_counts = np.zeros((2, len(CONFIDENCE_THRESHOLDS)), int)
    label_count = 0
    for ranking in rank_detections_vectorized(filtered_results, len(names)):
        scores = ranking.scores[~ranking.is_ignored[:, 0]]
        counts_above_threshold = np.searchsorted(-scores, -CONFIDENCE_THRESHOLDS)
        detection_counts += counts_above_threshold
        true_positive_counts += np.append(0, ranking.get_true_positives(0).cumsum())[counts_above_threshold]
        label_count += ranking.label_count
    precision = true_positive_counts / np.where(detection_counts, detection_counts, np.nan)
    recall = true_positive_counts / max(label_count, 1)
    f1 = 2 * true_positive_counts / np.maximum(detection_counts + label_count, 1)
    return ConfidenceCurve(precision, recall, f1, label_count)


def find_best_confidence(results: Results, names: list[str]) -> float:
    """Return the confidence threshold with the highest smoothed F1.

    Smoothing leaves a margin to a steep drop. F1 differences below 1 / target count are noise, so among the
    thresholds within that tolerance of the maximum, the nearest to `DEFAULT_CONFIDENCE_THRESHOLD` is chosen.
    """
    curve, window_size = compute_confidence_curve(results, names), 2 * SMOOTHING_RADIUS + 1
    f1 = np.convolve(np.pad(curve.f1, SMOOTHING_RADIUS, "edge"), np.ones(window_size) / window_size, "valid")
    candidates = CONFIDENCE_THRESHOLDS[f1 >= f1.max() - 1 / max(curve.label_count, 1)]
    return float(candidates[np.abs(candidates - DEFAULT_CONFIDENCE_THRESHOLD).argmin()])


def outcome(found: Detections, truth: LabelledImage, confidence: float) -> ImageOutcome:
    """Match the detections `found`, above the threshold `confidence`, to the ground truth `truth`.

    They are first matched within each class, as for mAP. The remainder are matched regardless of class.
    """
    detections = filter_like_detect(found, confidence)
    match = match_detections_vectorized(detections, truth)
    is_counted = ~match.is_ignored[:, 0]
    detections, target_indices = detections[is_counted], match.target_indices[is_counted, 0]
    is_true_positive, is_false_negative = target_indices >= 0, ~(truth.crowd | truth.difficult)
    is_false_negative[target_indices[is_true_positive]] = False

    unmatched, unmatched_targets = np.flatnonzero(~is_true_positive), np.flatnonzero(is_false_negative)
    target_boxes = truth.boxes_xyxy[unmatched_targets]
    agnostic_indices = match_detections_vectorized(
        replace(detections[unmatched], class_ids=np.zeros_like(unmatched)),
        LabelledImage(truth.path, truth.width, truth.height, target_boxes, np.zeros_like(unmatched_targets)),
    ).target_indices[:, 0]
    misclassified_targets = unmatched_targets[agnostic_indices[agnostic_indices >= 0]]
    target_indices[unmatched[agnostic_indices >= 0]] = misclassified_targets
    is_false_negative[misclassified_targets] = False
    return ImageOutcome(detections, truth, target_indices, is_true_positive, is_false_negative)


def compute_confusion_matrix(outcomes: Iterable[ImageOutcome], class_count: int) -> Ints:
    """Return counts by [true class, predicted class]. The last row and the last column are the background."""
    matrix, background_id = np.zeros((class_count + 1, class_count + 1), int), class_count
    for detections, ground_truth, target_indices, _, is_false_negative in outcomes:
        true_class_ids = np.append(ground_truth.class_ids, background_id)[target_indices]
        np.add.at(matrix, (true_class_ids, detections.class_ids), 1)
        np.add.at(matrix[:, background_id], ground_truth.class_ids[is_false_negative], 1)
    return matrix


def merge_low_error_classes(matrix: Ints, labels: list[str]) -> tuple[Ints, list[str]]:
    """Reduce `matrix` to `MAX_MATRIX_CLASSES` classes, of which the last sums those with fewest errors."""
    if len(labels) <= MAX_MATRIX_CLASSES:
        return matrix, labels
    error_counts = (matrix.sum(axis=0) + matrix.sum(axis=1) - 2 * matrix.diagonal())[:-1]
    class_ids = np.sort(np.argsort(-error_counts, kind="stable")[: MAX_MATRIX_CLASSES - 1])
    new_indices = np.full(len(matrix), len(class_ids))
    new_indices[class_ids], new_indices[-1] = np.arange(len(class_ids)), MAX_MATRIX_CLASSES
    merged = np.zeros((MAX_MATRIX_CLASSES + 1, MAX_MATRIX_CLASSES + 1), int)
    np.add.at(merged, (new_indices[:, None], new_indices), matrix)
    return merged, [*(labels[class_id] for class_id in class_ids), f"({len(labels) - len(class_ids)} others)"]


def worst(outcomes: Iterable[ImageOutcome], count: int = 6) -> list[ImageOutcome]:
    """Return up to `count` of the `outcomes` that have errors, by descending error count."""
    with_errors = (item for item in outcomes if item.error_count)
    return sorted(with_errors, key=lambda item: -item.error_count)[:count]
