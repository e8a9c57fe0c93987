"""Mean average precision (mAP), as the COCO benchmark defines it.

`match_detections` finds one image's true positives, `rank_detections` sorts each class's detections over all
images, and `compute_average_precision` integrates the precision-recall curve. `compute_map` combines them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from yolo_edu.ops.boxes import compute_area
from yolo_edu.ops.iou import EPSILON, compute_intersection, compute_iou
from yolo_edu.structures import Detections, LabelledImage
from yolo_edu.utils.arrays import Bools, Floats, Ints
from yolo_edu.utils.errors import InputError

__all__ = ["DetectionMetrics", "compute_map"]

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_THRESHOLDS = np.linspace(0, 1, 101)
MAX_DETECTIONS_PER_CLASS = 100  # in each image; COCO's `maxDets`

Results = Iterable[tuple[Detections, LabelledImage]]


class MatchResult(NamedTuple):
    """Each detection's match at each IoU threshold. A false positive is neither matched nor ignored."""

    target_indices: Ints  # (detections, thresholds): the index of the matched target, or −1
    is_ignored: Bools  # (detections, thresholds): it lies on a crowd or a difficult target

    @property
    def is_true_positive(self) -> Bools:
        return self.target_indices >= 0


class RankedDetections(NamedTuple):
    """One class's matched detections in all images, by descending score."""

    scores: Floats  # (detections,)
    is_true_positive: Bools  # (detections, thresholds)
    is_ignored: Bools  # (detections, thresholds)
    label_count: int  # the number of targets

    def get_true_positives(self, threshold_index: int) -> Bools:
        """Return the true-positive flags at `IOU_THRESHOLDS[threshold_index]`, without ignored rows."""
        return self.is_true_positive[:, threshold_index][~self.is_ignored[:, threshold_index]]


@dataclass(frozen=True, eq=False)
class DetectionMetrics:
    """Average precision (AP) by class. For a class with no targets it is NaN, and the means exclude it."""

    names: list[str]
    label_counts: Ints  # (classes,): the number of targets
    average_precision: Floats  # (classes, thresholds)
    image_count: int | None = None  # the number of evaluated images, if known

    @property
    def map50(self) -> float:
        """The mean over classes at IoU 0.5."""
        return self._average_classes(self.average_precision[:, 0])

    @property
    def map50_95(self) -> float:
        """The mean over classes and over the IoU thresholds 0.5, 0.55... 0.95."""
        return self._average_classes(self.average_precision)

    def as_dict(self) -> dict[str, Any]:
        """Return the means, and the metrics of each class that has targets, as JSON-serializable values."""
        classes = {
            name: {"labels": int(count), "ap50": float(row[0]), "ap50_95": float(row.mean())}
            for name, count, row in zip(self.names, self.label_counts, self.average_precision, strict=True)
            if count
        }
        return {"map50": self.map50, "map50_95": self.map50_95, "classes": classes}

    def __str__(self) -> str:
        rows = [(*values.values(), name) for name, values in self.as_dict()["classes"].items()]
        sample = f", in {self.image_count:,} image{'s' * (self.image_count != 1)}" if self.image_count else ""
        rows.append((self.label_counts.sum(), self.map50, self.map50_95, f"all classes{sample}"))
        lines = ["{:6}  {:5.3f}  {:7.3f}  {}".format(*row) for row in rows]
        return "\n".join(["labels   AP50  AP50-95  class", *lines])

    def _average_classes(self, values: Floats) -> float:
        return float(values[self.label_counts > 0].mean()) if self.label_counts.any() else float("nan")


def match_greedily(ious: Floats, iou_threshold: float) -> Ints:
    """Match each detection, in order, to the unmatched target with the highest IoU.

    Args:
        ious: (detections, targets), with the detections sorted by descending score.
        iou_threshold: the minimum IoU of a match.

    Returns:
        (detections,): the index of the matched target, or −1 for a false positive.
    """
    target_indices = np.full(len(ious), -1)
    is_candidate = ious >= iou_threshold
    for index in np.flatnonzero(is_candidate.any(axis=1)):
        candidates = np.flatnonzero(is_candidate[index])[::-1]  # on a tie, COCO takes the last target
        if len(candidates) > 0:
            best = candidates[ious[index, candidates].argmax()]
            target_indices[index] = best
            is_candidate[:, best] = False  # a target is matched at most once
    return target_indices


def match_detections(detections: Detections, ground_truth: LabelledImage) -> MatchResult:
    """Match one image's `detections`, sorted by descending score, at each of `IOU_THRESHOLDS`."""
    boxes, targets = detections.boxes_xyxy.astype(float)[:, None], ground_truth.boxes_xyxy
    is_same_class = detections.class_ids[:, None] == ground_truth.class_ids  # (detections, targets)
    ious = compute_iou(boxes, targets) * (is_same_class & ~ground_truth.crowd)

    # Pascal VOC ignores a detection whose best target is difficult.
    difficult_ious: Floats = np.zeros(len(detections))
    if ground_truth.difficult.any():
        is_difficult = ground_truth.difficult[::-1][ious[:, ::-1].argmax(axis=1)]
        difficult_ious = ious.max(axis=1) * is_difficult
        ious[is_difficult], ious[:, ground_truth.difficult] = 0, 0

    target_indices = np.stack([match_greedily(ious, threshold) for threshold in IOU_THRESHOLDS], axis=1)

    # COCO ignores an unmatched detection that lies mostly inside a crowd.
    coverage = compute_intersection(boxes, targets) / compute_area(boxes).clip(min=EPSILON)
    crowd_coverage = coverage.max(axis=1, initial=0, where=is_same_class & ground_truth.crowd)
    is_in_crowd = (crowd_coverage[:, None] >= IOU_THRESHOLDS) & (target_indices < 0)
    return MatchResult(target_indices, is_in_crowd | (difficult_ious[:, None] >= IOU_THRESHOLDS))


def limit_detections(detections: Detections, ground_truth: LabelledImage) -> Detections:
    """Keep each class's `MAX_DETECTIONS_PER_CLASS` highest scores, or all if it has more targets."""
    order = np.lexsort((-detections.scores, detections.class_ids))  # by class, then by score
    class_ids = detections.class_ids[order]
    ranks = np.arange(len(order)) - np.searchsorted(class_ids, class_ids)  # within each class
    target_class_ids, target_counts = np.unique_counts(ground_truth.class_ids)
    is_unlimited = np.isin(class_ids, target_class_ids[target_counts > MAX_DETECTIONS_PER_CLASS])
    return detections[order[(ranks < MAX_DETECTIONS_PER_CLASS) | is_unlimited]]


def rank_detections(results: Results, class_count: int) -> list[RankedDetections]:
    """Match each image's detections, and collect them in one ranking for each class."""
    matches, label_counts = [], np.zeros(class_count, int)
    for detections, ground_truth in results:
        validate_class_ids(np.append(detections.class_ids, ground_truth.class_ids), class_count)
        detections = limit_detections(detections, ground_truth)
        match = match_detections(detections, ground_truth)
        matches.append((detections.scores, detections.class_ids, match.is_true_positive, match.is_ignored))
        is_required = ~(ground_truth.crowd | ground_truth.difficult)
        label_counts += np.bincount(ground_truth.class_ids[is_required], minlength=class_count)
    return group_by_class(matches, label_counts)


def group_by_class(
    matches: list[tuple[Floats, Ints, Bools, Bools]], label_counts: Ints
) -> list[RankedDetections]:
    """Regroup each image's (scores, class_ids, is_true_positive, is_ignored) by class, and sort by score."""
    no_flags = np.zeros((0, len(IOU_THRESHOLDS)), bool)
    columns = zip(*(matches or [(np.zeros(0), np.zeros(0, int), no_flags, no_flags)]), strict=True)
    scores, class_ids, is_true_positive, is_ignored = map(np.concatenate, columns)
    rankings = []
    for class_id, label_count in enumerate(label_counts.tolist()):
        indices = np.flatnonzero(class_ids == class_id)
        indices = indices[np.argsort(-scores[indices], kind="stable")]
        flags = is_true_positive.take(indices, axis=0), is_ignored.take(indices, axis=0)
        rankings.append(RankedDetections(scores[indices], *flags, label_count))
    return rankings


def interpolate_precision(is_true_positive: Bools, label_count: int) -> Floats:
    """Return the highest precision at or beyond each of the 101 `RECALL_THRESHOLDS`.

    Args:
        is_true_positive: (detections,), sorted by descending score.
        label_count: the number of targets.
    """
    # Precision peaks only at a true positive, so the curve needs no other points.
    detection_counts = np.flatnonzero(is_true_positive) + 1
    true_positive_counts = np.arange(len(detection_counts)) + 1
    recall = true_positive_counts / label_count
    precision = true_positive_counts / detection_counts
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    envelope = np.append(envelope, 0.0)  # for a recall that is never reached
    return envelope[np.searchsorted(recall, RECALL_THRESHOLDS)]


def compute_average_precision(is_true_positive: Bools, label_count: int) -> float:
    """Return the area under the interpolated precision-recall curve, from 0 to 1."""
    return float(interpolate_precision(is_true_positive, label_count).mean())


def summarize_rankings(rankings: list[RankedDetections], names: list[str]) -> DetectionMetrics:
    """Return the average precision of each class's ranking, at each of `IOU_THRESHOLDS`."""
    table = np.full((len(names), len(IOU_THRESHOLDS)), np.nan)
    for class_id, threshold_index in np.ndindex(table.shape):
        if (ranking := rankings[class_id]).label_count:
            is_true_positive = ranking.get_true_positives(threshold_index)
            table[class_id, threshold_index] = compute_average_precision(
                is_true_positive, ranking.label_count
            )
    return DetectionMetrics(names, np.array([ranking.label_count for ranking in rankings], int), table)


def compute_map(results: Results, names: list[str]) -> DetectionMetrics:
    """Compute the mAP of `results`: a (detections, ground truth) pair per image. Ids index `names`."""
    return summarize_rankings(rank_detections(results, len(names)), names)


def validate_class_ids(class_ids: Ints, class_count: int) -> None:
    """Raise `InputError` unless all `class_ids` are valid indices of `class_count` names."""
    if len(invalid_ids := class_ids[(class_ids < 0) | (class_ids >= class_count)]):
        raise InputError(
            f"Class ids must be from 0 to {class_count - 1}, got {invalid_ids[0]}. "
            "Pass `names` with one name for each class."
        )
