"""How much mAP50 each kind of error costs.

The method is from Bolya et al., "TIDE: A General Toolbox for Identifying Object Detection Errors", ECCV 2020.
"""

import numpy as np

from yolo_edu.evaluation.match_table import MatchTable
from yolo_edu.evaluation.metrics import compute_average_precision
from yolo_edu.evaluation.vectorized import BATCH_BOX_COUNT, find_candidate_pairs
from yolo_edu.ops.iou import compute_iou
from yolo_edu.utils.arrays import Bools, Floats, Ints

FOREGROUND_IOU, BACKGROUND_IOU = 0.5, 0.1


def compute_error_breakdown(table: MatchTable) -> dict[str, float]:
    """Return the mAP50 that is gained by fixing each kind of error alone. The gains do not sum to 1 − mAP."""
    is_true_positive, is_counted = table.target_indices[:, 0] >= 0, ~table.is_ignored[:, 0]
    (same_ious, other_ious), (same_targets, other_targets) = _find_best_targets(table)
    conditions = {  # a false positive is of the first kind whose condition it meets
        "localization": (same_ious >= BACKGROUND_IOU) & (same_ious < FOREGROUND_IOU),
        "class": other_ious >= FOREGROUND_IOU,
        "duplicate": same_ious >= FOREGROUND_IOU,
        "background": np.maximum(same_ious, other_ious) < BACKGROUND_IOU,
        "both": is_counted,
    }
    masks, is_unclassified = {}, is_counted & ~is_true_positive
    for kind, condition in conditions.items():
        masks[kind], is_unclassified = is_unclassified & condition, is_unclassified & ~condition

    # Of the class and localization errors on an unmatched target, the highest score can become its match.
    is_missed = table.is_required.copy()
    is_missed[table.target_indices[is_true_positive, 0]] = False
    targets = np.where(masks["class"], other_targets, same_targets)
    candidates = np.flatnonzero(masks["class"] | masks["localization"])
    candidates = candidates[is_missed[targets[candidates]]]
    fixable = candidates[np.unique(targets[candidates], return_index=True)[1]]
    is_missed[targets[fixable]] = False

    gains, label_counts = {}, table.metrics.label_counts
    for kind in ("class", "localization", "both", "duplicate", "background", "miss"):
        class_ids, is_correct = table.detections.class_ids.copy(), is_true_positive.copy()
        is_kept, removed_counts = is_counted, np.zeros_like(label_counts)
        if kind == "miss":
            removed_counts = np.bincount(table.targets.class_ids[is_missed], minlength=len(label_counts))
        else:
            fixed = fixable[masks[kind][fixable]]
            class_ids[fixed], is_correct[fixed] = table.targets.class_ids[targets[fixed]], True
            is_kept = is_counted & (is_correct | ~masks[kind])
        map50 = _compute_map50(class_ids[is_kept], is_correct[is_kept], label_counts, removed_counts)
        gains[kind] = max(0.0, map50 - table.metrics.map50)
    return gains


def _compute_map50(class_ids: Ints, is_correct: Bools, label_counts: Ints, removed_counts: Ints) -> float:
    """A class whose targets were all removed has nothing left to find, so its AP is 1."""
    average_precisions = [
        compute_average_precision(is_correct[class_ids == class_id], count)
        if (count := label_counts[class_id] - removed_counts[class_id])
        else 1.0
        for class_id in np.flatnonzero(label_counts)
    ]
    return float(np.mean(average_precisions))


def _find_best_targets(table: MatchTable) -> tuple[Floats, Ints]:
    """Return each detection's highest IoU and its target, (2, detections): of its class, and of any other."""
    best_ious, best_targets = np.zeros((2, len(table.scores))), np.zeros((2, len(table.scores)), int)
    required = np.flatnonzero(table.is_required)
    targets, target_images, target_class_ids = _select_rows(table.targets, required)
    for start in range(0, len(table.scores), BATCH_BOX_COUNT):
        boxes, images, class_ids = _select_rows(table.detections, slice(start, start + BATCH_BOX_COUNT))
        # Two boxes overlap only if one spans the other's left edge, which is given as a box of no width.
        rows, columns = np.hstack(
            [
                np.array(find_candidate_pairs(boxes, images, targets[:, [0, 1, 0, 1]], target_images)),
                np.array(find_candidate_pairs(targets, target_images, boxes[:, [0, 1, 0, 1]], images))[::-1],
            ]
        )
        ious = compute_iou(boxes.take(rows, 0).astype(float), targets.take(columns, 0))
        cells = (class_ids[rows] != target_class_ids[columns]).astype(int), start + rows
        np.maximum.at(best_ious, cells, ious)
        is_best = ious == best_ious[cells]
        best_targets[cells[0][is_best], cells[1][is_best]] = required[columns[is_best]]
    return best_ious, best_targets


def _select_rows(columns: tuple[Floats, Ints, Ints], rows: Ints | slice) -> tuple[Floats, Ints, Ints]:
    boxes_xyxy, image_indices, class_ids = columns
    return boxes_xyxy[rows], image_indices[rows], class_ids[rows]
