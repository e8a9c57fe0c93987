"""Optimized versions of the functions in `metrics`, with identical results. Validation and `eval` use these.

They match many images in one call, and compute an IoU only for boxes that are close to each other.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yolo_edu.evaluation.metrics import (
    IOU_THRESHOLDS,
    DetectionMetrics,
    MatchResult,
    RankedDetections,
    Results,
    group_by_class,
    limit_detections,
    summarize_rankings,
    validate_class_ids,
)
from yolo_edu.ops.boxes import compute_area
from yolo_edu.ops.iou import EPSILON, compute_intersection, compute_iou
from yolo_edu.structures import Detections, LabelledImage
from yolo_edu.utils.arrays import Bools, Floats, Ints

BATCH_BOX_COUNT = 20_000  # per call: one image is slow in Python, and all images need too much memory


def compute_map_vectorized(results: Results, names: list[str]) -> DetectionMetrics:
    """Return the same as `metrics.compute_map`."""
    return summarize_rankings(rank_detections_vectorized(results, len(names)), names)


def rank_detections_vectorized(results: Results, class_count: int) -> list[RankedDetections]:
    """Return the same as `metrics.rank_detections`."""
    matches, label_counts = [], np.zeros(class_count, int)
    for detections, ground_truth in _generate_batches(results, class_count):
        detections = limit_detections(detections, ground_truth)
        match = match_detections_vectorized(detections, ground_truth)
        class_ids = detections.class_ids % class_count
        matches.append((detections.scores, class_ids, match.is_true_positive, match.is_ignored))
        is_required = ~(ground_truth.crowd | ground_truth.difficult)
        label_counts += np.bincount(ground_truth.class_ids[is_required] % class_count, minlength=class_count)
    return group_by_class(matches, label_counts)


def match_detections_vectorized(detections: Detections, ground_truth: LabelledImage) -> MatchResult:
    """Match as `metrics.match_detections` does, on a list of candidate pairs instead of an IoU matrix."""
    boxes, targets = detections.boxes_xyxy.astype(float), ground_truth.boxes_xyxy
    target_indices = np.full((len(detections), len(IOU_THRESHOLDS)), -1, np.int32)
    is_ignored = np.zeros(target_indices.shape, bool)

    # `rows` and `columns` index the IoU matrix. Sort the pairs by detection, then by descending IoU.
    rows, columns = find_candidate_pairs(boxes, detections.class_ids, targets, ground_truth.class_ids)
    ious = compute_iou(boxes.take(rows, 0), targets.take(columns, 0))
    order = np.flatnonzero((ious >= IOU_THRESHOLDS[0]) & ~ground_truth.crowd[columns])
    order = order[np.lexsort((-columns[order], -ious[order], rows[order]))]
    rows, columns, is_candidate = rows[order], columns[order], ious[order, None] >= IOU_THRESHOLDS

    best_pairs = np.searchsorted(rows, rows)
    is_difficult = ground_truth.difficult[columns[best_pairs]]
    is_ignored[rows[is_difficult]] = is_candidate[best_pairs[is_difficult]]
    is_candidate[is_difficult | ground_truth.difficult[columns]] = False

    pairs, threshold_indices = np.nonzero(_match_pairs_greedily(rows, columns, is_candidate))
    target_indices[rows[pairs], threshold_indices] = columns[pairs]

    if ground_truth.crowd.any():
        crowds, crowd_class_ids = targets[ground_truth.crowd], ground_truth.class_ids[ground_truth.crowd]
        columns, rows = find_candidate_pairs(crowds, crowd_class_ids, boxes, detections.class_ids)
        areas = compute_area(boxes[rows]).clip(min=EPSILON)
        coverage = compute_intersection(boxes[rows], crowds[columns]) / areas
        np.logical_or.at(is_ignored, rows, (coverage[:, None] >= IOU_THRESHOLDS) & (target_indices[rows] < 0))
    return MatchResult(target_indices, is_ignored)


def _match_pairs_greedily(rows: Ints, columns: Ints, is_candidate: Bools) -> Bools:
    """Return (pairs, thresholds): a pair matches if its detection and its target are still unmatched."""
    bits = 1 << np.arange(len(IOU_THRESHOLDS))  # a bit mask of thresholds lets one loop handle all of them
    row_masks, column_masks = [0] * (rows.max(initial=0) + 1), [0] * (columns.max(initial=0) + 1)
    match_masks = []
    for row, column, mask in zip(
        rows.tolist(), columns.tolist(), (is_candidate @ bits).tolist(), strict=True
    ):
        match_masks.append(match_mask := mask & ~(row_masks[row] | column_masks[column]))
        row_masks[row] |= match_mask
        column_masks[column] |= match_mask
    return np.array(match_masks, int)[:, None] & bits > 0


def find_candidate_pairs(
    boxes: Floats, class_ids: Ints, other_boxes: Floats, other_class_ids: Ints
) -> tuple[Ints, Ints]:
    """Return the indices of same-class pairs in which one of `boxes` spans the other box's center x.

    Only then can it cover half of the other. A binary search finds them without testing all pairs.
    """
    class_offset, tolerance = 1e6, 0.01  # pixels. The offset gives each class its own range of the x axis
    centers = (other_boxes[:, 0] + other_boxes[:, 2]) / 2 + class_offset * other_class_ids
    order = np.argsort(centers)
    starts = np.searchsorted(centers[order], boxes[:, 0] + class_offset * class_ids - tolerance)
    ends = np.searchsorted(centers[order], boxes[:, 2] + class_offset * class_ids + tolerance)
    counts = (ends - starts).clip(min=0)
    indices = np.repeat(np.arange(len(boxes)), counts)
    other_indices = order[np.arange(len(indices)) + (ends - counts.cumsum())[indices]]
    is_same_class = class_ids[indices] == other_class_ids[other_indices]
    return indices[is_same_class], other_indices[is_same_class]


def _generate_batches(results: Results, class_count: int) -> Iterator[tuple[Detections, LabelledImage]]:
    """Yield `results`, merged into images of about `BATCH_BOX_COUNT` boxes each."""
    batch, box_count = [], 0
    for detections, ground_truth in results:
        if ground_truth.pixels is not None:  # the batch must not keep them in memory
            ground_truth = replace(ground_truth, pixels=None)
        batch.append((detections, ground_truth))
        if (box_count := box_count + len(detections) + len(ground_truth.class_ids)) >= BATCH_BOX_COUNT:
            yield merge_images(batch, class_count)
            batch, box_count = [], 0
    if batch:
        yield merge_images(batch, class_count)


def merge_images(batch: Results, class_count: int) -> tuple[Detections, LabelledImage]:
    """Merge `batch` into one image. Class c of image n becomes n × `class_count` + c, so it stays apart."""

    def offset_class_ids(ids_by_image: list[Ints]) -> Ints:
        validate_class_ids(class_ids := np.concatenate(ids_by_image), class_count)
        offsets = class_count * np.arange(len(ids_by_image))
        return class_ids + np.repeat(offsets, list(map(len, ids_by_image)))

    all_detections, images = zip(*batch, strict=True)
    merged_detections = Detections(
        np.concatenate([detections.boxes_xyxy for detections in all_detections]),
        np.concatenate([detections.scores for detections in all_detections]),
        offset_class_ids([detections.class_ids for detections in all_detections]),
    )
    return merged_detections, replace(
        images[0],
        boxes_xyxy=np.concatenate([image.boxes_xyxy for image in images]),
        class_ids=offset_class_ids([image.class_ids for image in images]),
        difficult=np.concatenate([image.difficult for image in images]),
        crowd=np.concatenate([image.crowd for image in images]),
    )
