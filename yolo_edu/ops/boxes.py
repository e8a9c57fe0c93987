"""Box formats and the conversions between them, for NumPy arrays and torch tensors.

Boxes have shape (..., 4). The origin is the image's top-left corner, x runs right, and y runs down.

    xyxy     left, top, right, bottom            Pascal VOC, and this package unless a name says otherwise
    xywh     left, top, width, height            COCO
    cxcywh   center x, center y, width, height   CreateML in pixels; YOLO in normalized coordinates
"""

from yolo_edu.utils.arrays import Array, get_array_module

__all__ = [
    "clip_boxes",
    "compute_area",
    "cxcywh_to_xyxy",
    "denormalize_boxes",
    "normalize_boxes",
    "xywh_to_xyxy",
    "xyxy_to_cxcywh",
    "xyxy_to_xywh",
]


def xyxy_to_cxcywh(boxes: Array) -> Array:
    """Convert `boxes`, (..., 4), from corners to center and size. The unit is unchanged."""
    top_left, bottom_right = boxes[..., :2], boxes[..., 2:]
    return _concatenate((top_left + bottom_right) / 2, bottom_right - top_left)


def cxcywh_to_xyxy(boxes: Array) -> Array:
    """Convert `boxes`, (..., 4), from center and size to corners. The unit is unchanged."""
    center, size = boxes[..., :2], boxes[..., 2:]
    return _concatenate(center - size / 2, center + size / 2)


def xyxy_to_xywh(boxes: Array) -> Array:
    """Convert `boxes`, (..., 4), from corners to top-left corner and size."""
    top_left, bottom_right = boxes[..., :2], boxes[..., 2:]
    return _concatenate(top_left, bottom_right - top_left)


def xywh_to_xyxy(boxes: Array) -> Array:
    """Convert `boxes`, (..., 4), from top-left corner and size to corners."""
    top_left, size = boxes[..., :2], boxes[..., 2:]
    return _concatenate(top_left, top_left + size)


def normalize_boxes(boxes: Array, *, width: float, height: float) -> Array:
    """Convert `boxes`, (..., 4) in any format, from pixels of a `width` × `height` image to 0..1."""
    return boxes / _repeat_xy(boxes, width, height)


def denormalize_boxes(boxes: Array, *, width: float, height: float) -> Array:
    """Convert `boxes`, (..., 4) in any format, from 0..1 to pixels of a `width` × `height` image."""
    return boxes * _repeat_xy(boxes, width, height)


def clip_boxes(boxes_xyxy: Array, *, width: float, height: float) -> Array:
    """Clip `boxes_xyxy`, (..., 4) in pixels, to a `width` × `height` image."""
    upper_bounds = _repeat_xy(boxes_xyxy, width, height)
    return get_array_module(boxes_xyxy).minimum(boxes_xyxy.clip(min=0), upper_bounds)


def compute_area(boxes_xyxy: Array) -> Array:
    """Return the areas, (...), of `boxes_xyxy`, (..., 4)."""
    return (boxes_xyxy[..., 2] - boxes_xyxy[..., 0]) * (boxes_xyxy[..., 3] - boxes_xyxy[..., 1])


def _concatenate(first_pair: Array, second_pair: Array) -> Array:
    return get_array_module(first_pair).concatenate([first_pair, second_pair], axis=-1)


def _repeat_xy(boxes: Array, x: float, y: float) -> Array:
    return get_array_module(boxes).asarray([x, y, x, y], device=boxes.device)
