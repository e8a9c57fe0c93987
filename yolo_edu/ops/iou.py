"""Intersection over union (IoU), and three variants whose gradient is nonzero for disjoint boxes.

Each function takes xyxy boxes `a` and `b` of shape (..., 4), as arrays or tensors, and returns shape (...).
They broadcast: `compute_iou(a[:, None], b[None])` is the matrix of pairwise IoUs.
"""

import math

import numpy as np

from yolo_edu.ops.boxes import compute_area
from yolo_edu.utils.arrays import Array, get_array_module

__all__ = ["compute_ciou", "compute_diou", "compute_giou", "compute_iou"]

EPSILON = 1e-7  # avoids division by zero for a box with no area


def compute_intersection(a: Array, b: Array) -> Array:
    """Return the area of the intersection of `a` and `b`."""
    xp = get_array_module(a)
    size = (xp.minimum(a[..., 2:], b[..., 2:]) - xp.maximum(a[..., :2], b[..., :2])).clip(min=0)
    return size[..., 0] * size[..., 1]


def compute_iou(a: Array, b: Array) -> Array:
    """Intersection over union: 1 for equal boxes, and 0 for disjoint boxes."""
    intersection = compute_intersection(a, b)
    union = compute_area(a) + compute_area(b) - intersection
    return intersection / union.clip(min=EPSILON)


def compute_giou(a: Array, b: Array) -> Array:
    """Generalized IoU: IoU minus the fraction of the enclosing box that neither box covers."""
    enclosing_size = _compute_enclosing_size(a, b)
    enclosing_area = enclosing_size[..., 0] * enclosing_size[..., 1] + EPSILON
    union = compute_area(a) + compute_area(b) - compute_intersection(a, b)
    return compute_iou(a, b) - (enclosing_area - union) / enclosing_area


def compute_diou(a: Array, b: Array) -> Array:
    """Distance IoU: IoU minus the squared center distance divided by the squared enclosing diagonal."""
    return compute_iou(a, b) - _compute_distance_penalty(a, b)


def compute_ciou(a: Array, b: Array) -> Array:
    """Complete IoU: DIoU minus an aspect-ratio penalty, whose weight `alpha` grows with the IoU.

    `a` and `b` are xyxy boxes of shape (..., 4), in the same unit. The result has shape (...).
    """
    iou = compute_iou(a, b)
    aspect_penalty = 4 / math.pi**2 * (_compute_diagonal_angle(a) - _compute_diagonal_angle(b)) ** 2
    alpha = aspect_penalty / (1 - iou + aspect_penalty + EPSILON)
    return iou - _compute_distance_penalty(a, b) - _detach(alpha) * aspect_penalty


def _compute_enclosing_size(a: Array, b: Array) -> Array:
    xp = get_array_module(a)
    return xp.maximum(a[..., 2:], b[..., 2:]) - xp.minimum(a[..., :2], b[..., :2])


def _compute_distance_penalty(a: Array, b: Array) -> Array:
    center_offset = (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]) / 2
    return (center_offset**2).sum(-1) / ((_compute_enclosing_size(a, b) ** 2).sum(-1) + EPSILON)


def _compute_diagonal_angle(boxes: Array) -> Array:
    size = boxes[..., 2:] - boxes[..., :2]
    return get_array_module(boxes).arctan(size[..., 0] / (size[..., 1] + EPSILON))


def _detach(values: Array) -> Array:
    return values if isinstance(values, np.ndarray | np.generic) else values.detach()
