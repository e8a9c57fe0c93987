"""The matches of a whole dataset in flat arrays, from which mAP can be recomputed without matching again."""

from typing import NamedTuple

import numpy as np

from yolo_edu.evaluation.metrics import (
    DetectionMetrics,
    Results,
    group_by_class,
    limit_detections,
    summarize_rankings,
)
from yolo_edu.evaluation.vectorized import match_detections_vectorized, merge_images
from yolo_edu.utils.arrays import Bools, Floats, Ints


class BoxColumns(NamedTuple):
    """N boxes from many images."""

    boxes_xyxy: Floats  # (N, 4)
    image_indices: Ints  # (N,)
    class_ids: Ints  # (N,)


class MatchTable(NamedTuple):
    """All detections by descending score, and all targets in the order of their images."""

    detections: BoxColumns
    scores: Floats  # (detections,)
    target_indices: Ints  # (detections, thresholds): the matched target, or −1
    is_ignored: Bools  # (detections, thresholds)
    targets: BoxColumns
    is_required: Bools  # (targets,): neither crowd nor difficult
    metrics: DetectionMetrics


def build_match_table(results: Results, names: list[str]) -> MatchTable:
    """Match `results`, a (detections, ground truth) pair for each of at least one image."""
    detections, targets = merge_images(results, len(names))
    detections = limit_detections(detections, targets)
    detections = detections[np.argsort(-detections.scores, kind="stable")]
    match = match_detections_vectorized(detections, targets)
    detection_columns, target_columns = (
        BoxColumns(boxes.boxes_xyxy, *np.divmod(boxes.class_ids, len(names)))
        for boxes in (detections, targets)
    )
    is_required = ~(targets.crowd | targets.difficult)
    rankings = group_by_class(
        [(detections.scores, detection_columns.class_ids, match.is_true_positive, match.is_ignored)],
        np.bincount(target_columns.class_ids[is_required], minlength=len(names)),
    )
    metrics = summarize_rankings(rankings, names)
    return MatchTable(detection_columns, detections.scores, *match, target_columns, is_required, metrics)
