"""Verifying duplicates: whether two images with similar fingerprints are the same, similar or different.

Fingerprints only propose pairs. Two circuit boards of one design, or two frames from a fixed camera, have
similar fingerprints and are still different examples. So each pair is aligned and compared pixel by pixel.
Two drawings of one bright shape pass that comparison, so their backgrounds must correlate as well.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from yolo_edu.datasets.fingerprints import (
    NEAR_DUPLICATE_SIMILARITY,
    SimilarPair,
    compare_pairs,
    find_content_region,
    find_similar_pairs,
    make_gray_thumbnail,
)
from yolo_edu.datasets.origins import get_original_stem
from yolo_edu.ops.boxes import normalize_boxes
from yolo_edu.ops.iou import compute_iou
from yolo_edu.ops.thumbnails import read_thumbnail
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.parallel import parallel_map

MIN_CANDIDATE_SIMILARITY = 0.5
MAX_CANDIDATES_PER_IMAGE = 3
THUMBNAIL_SIZE = 128  # px
MAX_PIXEL_DIFFERENCE = 0.2  # as a fraction of the contrast; above it, one image has an object the other lacks
MIN_VISIBLE_SIZE = 4 / THUMBNAIL_SIZE  # normalized; a smaller object cannot cause that difference
MIN_BACKGROUND_CORRELATION = 0.6  # for a whole image. It rises to 1 as boxes cover more of it
NOISE_GRADIENT = 0.5  # gray levels per pixel; weaker gradients are down-weighted as compression noise
MIN_TEXTURED_PIXELS = 200  # a background with fewer is uniform

ComparisonResult = Literal["same", "similar", "different"]


def find_leaked_images(
    train: list[LabelledImage], val: list[LabelledImage], fingerprints: Mapping[LabelledImage, Floats]
) -> set[LabelledImage]:
    """Return the `val` images that are copies of a `train` image. Only decodes pairs whose boxes match."""
    images, splits = train + val, ["train"] * len(train) + ["val"] * len(val)

    def is_copy(pair: SimilarPair) -> bool:
        first, second = images[pair.first], images[pair.second]
        first_boxes = pair.orientation.transform_boxes(_normalize_boxes(first))
        boxes_match = _match_boxes(first_boxes, _normalize_boxes(second))
        return boxes_match and compare_images(first, second, pair) == "same"

    stacked = np.array([fingerprints[image] for image in images])
    pairs = find_candidate_pairs(stacked, splits, find_same_name_pairs(images)) if val else []
    results = zip(pairs, parallel_map(is_copy, pairs, "Comparing"), strict=True)
    return {images[pair.second] for pair, is_leaked in results if is_leaked}


def find_candidate_pairs(
    fingerprints: Floats, splits: list[str], same_name_pairs: set[tuple[int, int]]
) -> list[SimilarPair]:
    """Return each image's most similar pairs across `splits`. `first` is in the earlier split."""
    index_pairs = np.array(sorted(same_name_pairs), int).reshape(-1, 2)
    pairs = compare_pairs(fingerprints, index_pairs, MIN_CANDIDATE_SIMILARITY)
    pairs += find_similar_pairs(fingerprints, MIN_CANDIDATE_SIMILARITY)
    counts: Counter[int] = Counter()
    candidates = []
    for pair in pairs:
        if splits[pair.first] != splits[pair.second] and counts[pair.second] < MAX_CANDIDATES_PER_IMAGE:
            counts[pair.second] += 1
            candidates.append(pair)
    return candidates


def compare_images(first: LabelledImage, second: LabelledImage, pair: SimilarPair) -> ComparisonResult:
    """Align the two images of `pair`, and compare their pixels, their boxes and their backgrounds."""
    first_boxes, second_boxes = _normalize_boxes(first), _normalize_boxes(second)
    oriented_boxes = pair.orientation.transform_boxes(first_boxes)
    boxes_match = _match_boxes(oriented_boxes, second_boxes)
    boxes = np.concatenate([first_boxes, second_boxes])
    short_sides = (boxes[:, 2:] - boxes[:, :2]).min(axis=1)
    if not boxes_match and len(boxes) and (short_sides < MIN_VISIBLE_SIZE).all():
        return "different"
    source = pair.orientation.transform_pixels(_read_masked_thumbnail(first, first_boxes))
    target = _read_masked_thumbnail(second, second_boxes)
    variants = source, _align_thumbnail(source, target)
    difference = min(_compute_max_difference(variant[..., 0], target[..., 0]) for variant in variants)
    pixels_match = difference < MAX_PIXEL_DIFFERENCE
    if not pixels_match and not (boxes_match and pair.similarity >= NEAR_DUPLICATE_SIMILARITY):
        return "different"
    background_matches = {_match_backgrounds(variant, target) for variant in variants}
    if background_matches == {None}:  # on uniform backgrounds, alignment maps any square onto any other
        boxes_coincide = not len(boxes) or _match_boxes(oriented_boxes, second_boxes, iou_threshold=0.95)
        background_matches = {pixels_match and boxes_coincide}
    if True not in background_matches:
        return "different"
    return "same" if pixels_match and len(boxes) else "similar"  # all frames of an empty scene match


def find_same_name_pairs(images: list[LabelledImage]) -> set[tuple[int, int]]:
    """Return the index pairs with the same original stem, except for stems that several files have."""
    stem_counts = Counter(image.path.stem for image in images)
    first_indices: dict[str, int] = {}
    return {
        (first_index, index)
        for index, stem in enumerate(get_original_stem(image.path) for image in images)
        if stem_counts[stem] < 2 and (first_index := first_indices.setdefault(stem, index)) != index
    }


def _normalize_boxes(image: LabelledImage) -> Floats:
    return normalize_boxes(image.boxes_xyxy, width=image.width, height=image.height)


def _match_boxes(first_xyxy: Floats, second_xyxy: Floats, iou_threshold: float = 0.5) -> bool:
    """Return whether over two thirds of the boxes in each array overlap one in the other."""
    if not (len(first_xyxy) and len(second_xyxy)):
        return False
    matches = compute_iou(first_xyxy[:, None], second_xyxy[None]) > iou_threshold
    return bool(min(matches.any(axis=0).mean(), matches.any(axis=1).mean()) > 2 / 3)


def _read_masked_thumbnail(image: LabelledImage, normalized_xyxy: Floats) -> NDArray[Any]:
    """Return (128, 128, 2): the blurred gray levels, and a mask that is positive in and near the boxes."""
    pixels = read_thumbnail(image, THUMBNAIL_SIZE)
    mask = np.zeros(pixels.shape[:2], np.float32)
    for left, top, right, bottom in (normalized_xyxy * np.tile(mask.shape[::-1], 2)).clip(min=0).astype(int):
        mask[top : bottom + 1, left : right + 1] = 1
    region = find_content_region(np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8))
    channels = [
        make_gray_thumbnail(pixels, THUMBNAIL_SIZE),
        cv2.resize(mask[region], (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA),
    ]
    return np.asarray(cv2.GaussianBlur(np.dstack(channels).astype(np.float32), (7, 7), 1))


def _align_thumbnail(source: NDArray[Any], target: NDArray[Any]) -> NDArray[Any]:
    """Return `source` under the affine warp that best fits it to `target`, padded with NaN."""
    criteria = (cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 15, 1e-4)
    with suppress(cv2.error):  # ECC does not converge
        identity = np.eye(2, 3, dtype=np.float32)
        _, warp = cv2.findTransformECC(target[..., 0], source[..., 0], identity, cv2.MOTION_AFFINE, criteria)
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        return cv2.warpAffine(source, warp, target.shape[:2], flags=flags, borderValue=[np.nan, 1])
    return source


def _match_backgrounds(source: NDArray[Any], target: NDArray[Any]) -> bool | None:
    """Return whether the gradient directions outside the boxes correlate, or None if both are uniform."""
    gradients = np.array([np.gradient(thumbnail[..., 0]) for thumbnail in (source, target)])  # (2, 2, H, W)
    is_background = (source[..., 1] + target[..., 1] < 1e-3) & np.isfinite(gradients).all(axis=(0, 1))
    gradients = gradients[..., is_background]
    directions = gradients / np.sqrt((gradients**2).sum(axis=1, keepdims=True) + NOISE_GRADIENT**2)
    energies = (directions**2).sum(axis=(1, 2))
    if energies.max() < MIN_TEXTURED_PIXELS:
        return None
    correlation = (directions[0] * directions[1]).sum() / max(np.sqrt(energies.prod()), 1)
    return bool(correlation >= 1 - (1 - MIN_BACKGROUND_CORRELATION) * np.sqrt(is_background.mean()))


def _compute_max_difference(source: NDArray[Any], target: NDArray[Any]) -> float:
    """Return the largest residual after fitting brightness and gain, as a fraction of `target`'s contrast."""
    source, target = source[3:-3, 3:-3], target[3:-3, 3:-3]  # the blur differs at the borders
    overlap = np.isfinite(source)
    if overlap.mean() < 0.7:
        return np.inf
    source, target = (values[overlap] - values[overlap].mean() for values in (source, target))
    gain = (source * target).sum() / max((source * source).sum(), 1)
    return float(np.abs(gain * source - target).max() / max(np.ptp(target), 1))
