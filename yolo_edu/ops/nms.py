"""Post-processing: a confidence threshold, then non-maximum suppression (NMS), leave one box per object."""

import numpy as np

from yolo_edu.ops.boxes import cxcywh_to_xyxy
from yolo_edu.ops.iou import compute_iou
from yolo_edu.structures import Detections
from yolo_edu.utils.arrays import Floats, Ints

__all__ = ["filter_by_confidence", "non_max_suppression"]

DEFAULT_CONFIDENCE_THRESHOLD = 0.25  # for a model that stores none of its own
DEFAULT_IOU_THRESHOLD = 0.45
DEFAULT_MAX_DETECTIONS = 1000


def filter_by_confidence(predictions: Floats, confidence: float, *, multi_label: bool = False) -> Detections:
    """Keep the predictions whose score, objectness × class probability, is above a threshold.

    Args:
        predictions: (N, 5 + classes): cxcywh in input pixels, objectness, and class probabilities.
        confidence: the confidence threshold, from 0 to 1.
        multi_label: give one detection for each class above the threshold, not only for the best class.
    """
    predictions = predictions[predictions[:, 4] > confidence]  # a score never exceeds the objectness
    objectness, class_probabilities = predictions[:, 4:5], predictions[:, 5:]
    # With one class there is no class loss, so the class probability is untrained.
    scores = objectness if class_probabilities.shape[1] == 1 else objectness * class_probabilities
    if multi_label:
        indices, class_ids = np.nonzero(scores > confidence)
    else:
        indices = np.flatnonzero(scores.max(axis=1) > confidence)
        class_ids = scores[indices].argmax(axis=1)
    return Detections(cxcywh_to_xyxy(predictions[indices, :4]), scores[indices, class_ids], class_ids)


def non_max_suppression(
    boxes_xyxy: Floats,
    scores: Floats,
    class_ids: Ints,
    iou_threshold: float = DEFAULT_IOU_THRESHOLD,
    max_detections: int = DEFAULT_MAX_DETECTIONS,
) -> Ints:
    """Keep the highest-scoring box, remove the boxes of its class that overlap it, and repeat.

    Args:
        boxes_xyxy: (N, 4), in pixels.
        scores: (N,).
        class_ids: (N,).
        iou_threshold: a box is suppressed if its IoU with a kept box is above this value.
        max_detections: stop after keeping this many boxes.

    Returns:
        The indices of the kept boxes, by descending score.
    """
    keep: list[int] = []
    remaining = np.argsort(-scores, kind="stable")
    while len(remaining) > 0 and len(keep) < max_detections:
        best, others = remaining[0], remaining[1:]
        keep.append(best)
        ious = compute_iou(boxes_xyxy[best], boxes_xyxy[others])
        is_suppressed = (ious > iou_threshold) & (class_ids[others] == class_ids[best])
        remaining = others[~is_suppressed]
    return np.array(keep, int)
