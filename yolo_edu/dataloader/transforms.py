"""Augmentations of a `Sample`: flips, mosaic, a random warp, mixup and HSV jitter. Boxes follow pixels."""

from collections.abc import Sequence

import cv2
import numpy as np

from yolo_edu.dataloader.batch import Sample
from yolo_edu.images import Image
from yolo_edu.ops.boxes import clip_boxes, compute_area
from yolo_edu.ops.letterbox import PAD_COLOR
from yolo_edu.structures import Flips
from yolo_edu.utils.arrays import Floats


def flip_sample(
    sample: Sample, *, horizontal: bool = False, vertical: bool = False, diagonal: bool = False
) -> Sample:
    """Flip an image and its boxes. Together, the three options give the eight symmetries of a square."""
    image, boxes = sample.image, sample.boxes_xyxy
    height, width = image.shape[:2]
    if horizontal:
        image, boxes = np.asarray(cv2.flip(image, 1)), boxes.copy()
        boxes[:, ::2] = width - boxes[:, 2::-2]  # x1 comes from x2, and x2 from x1
    if vertical:
        image, boxes = np.asarray(cv2.flip(image, 0)), boxes.copy()
        boxes[:, 1::2] = height - boxes[:, 3::-2]
    if diagonal:
        image, boxes = np.asarray(cv2.transpose(image)), boxes[:, [1, 0, 3, 2]]
    return Sample(image, boxes, sample.class_ids)


def choose_flips(flips: Flips, rng: np.random.Generator) -> dict[str, bool]:
    """Return keywords for `flip_sample`, in which each flip that `flips` allows has probability 0.5."""
    allowed = {"horizontal": flips != "none", "vertical": flips == "all", "diagonal": flips == "all"}
    return {name: rng.random() < 0.5 and is_allowed for name, is_allowed in allowed.items()}


def random_flip(sample: Sample, flips: Flips, rng: np.random.Generator) -> Sample:
    """Apply random flips, as far as `flips` allows, to a square sample."""
    return flip_sample(sample, **choose_flips(flips, rng))


def build_mosaic(samples: Sequence[Sample], side: int, rng: np.random.Generator) -> Sample:
    """Place four samples around a random center, on a square canvas of 2 × `side` pixels."""
    canvas = np.full((2 * side, 2 * side, 3), PAD_COLOR[0], np.uint8)
    center_x, center_y = rng.integers(side // 2, 3 * side // 2, 2)
    boxes = []
    for quadrant, sample in enumerate(samples):
        height, width = sample.image.shape[:2]
        left = center_x if quadrant % 2 else center_x - width
        top = center_y if quadrant // 2 else center_y - height
        region = canvas[max(top, 0) : top + height, max(left, 0) : left + width]
        region[:] = sample.image[max(-top, 0) :, max(-left, 0) :][: region.shape[0], : region.shape[1]]
        boxes.append(sample.boxes_xyxy + np.tile((left, top), 2))
    clipped = clip_boxes(np.concatenate(boxes), width=2 * side, height=2 * side)
    return Sample(canvas, clipped, np.concatenate([sample.class_ids for sample in samples]))


def sample_warp_matrix(
    source_hw: Sequence[int],
    output_hw: Sequence[int],
    rng: np.random.Generator,
    *,
    degrees: float = 0,
    translate: float = 0,
    scale: float = 0,
    shear: float = 0,
    perspective: float = 0,
) -> Floats:
    """Draw a (3, 3) matrix: perspective, rotation, scale and shear about the center, then translation.

    Each keyword is a limit in both directions: `degrees` and `shear` in degrees, the others as fractions.
    """
    centering, projection, rotation, shearing, translation = np.tile(np.eye(3), (5, 1, 1))
    centering[:2, 2] = -source_hw[1] / 2, -source_hw[0] / 2
    projection[2, :2] = rng.uniform(-perspective, perspective, 2)
    angle, zoom = rng.uniform(-degrees, degrees), 1 + rng.uniform(-scale, scale)
    rotation[:2] = cv2.getRotationMatrix2D((0, 0), angle, zoom)
    shearing[0, 1], shearing[1, 0] = np.tan(np.radians(rng.uniform(-shear, shear, 2)))
    translation[:2, 2] = (0.5 + rng.uniform(-translate, translate, 2)) * (output_hw[1], output_hw[0])
    return translation @ shearing @ rotation @ projection @ centering


def warp_sample(sample: Sample, matrix: Floats, output_hw: Sequence[int]) -> Sample:
    """Apply the (3, 3) `matrix` to pixels and boxes. Drop boxes that become too thin or leave the output."""
    height, width = output_hw
    center_to_edge = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV counts from a pixel's center
    pixel_matrix = np.linalg.inv(center_to_edge) @ matrix @ center_to_edge
    image = cv2.warpPerspective(sample.image, pixel_matrix, (width, height), borderValue=PAD_COLOR)

    corners = sample.boxes_xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]  # (N, 4, 2)
    projected = corners @ matrix[:, :2].T + matrix[:, 2]
    corners = projected[..., :2] / projected[..., 2:]
    warped = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    clipped = clip_boxes(warped, width=width, height=height)
    size_wh = clipped[:, 2:] - clipped[:, :2]
    short, long = size_wh.min(axis=1), size_wh.max(axis=1)
    keep = (short > 2) & (long < 100 * short) & (compute_area(clipped) > 0.1 * compute_area(warped))
    return Sample(np.asarray(image), clipped[keep], sample.class_ids[keep])


def apply_mixup(first: Sample, second: Sample, rng: np.random.Generator) -> Sample:
    """Blend two images of one size, with weights near 0.5, and keep the boxes of both."""
    weight = rng.beta(32, 32)
    return Sample(
        np.asarray(cv2.addWeighted(first.image, weight, second.image, 1 - weight, 0)),
        np.concatenate([first.boxes_xyxy, second.boxes_xyxy]),
        np.concatenate([first.class_ids, second.class_ids]),
    )


def jitter_hsv(image: Image, limits_hsv: tuple[float, float, float], rng: np.random.Generator) -> Image:
    """Multiply hue, saturation and value, each by a random factor of 1 ± its limit in `limits_hsv`."""
    if not any(limits_hsv):
        return image
    lookup_tables = np.outer(1 + rng.uniform(-1, 1, 3) * limits_hsv, range(256))
    lookup_tables[0] %= 180  # OpenCV's hue wraps at 180
    channels = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV))  # one channel at a time is twice as fast
    hsv = cv2.merge([*map(cv2.LUT, channels, lookup_tables.clip(0, 255).astype(np.uint8), strict=True)])
    return np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))
