"""Grouping the images that must be in the same split: augmented copies, near-duplicates and burst shots."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np

from yolo_edu.datasets.fingerprints import NEAR_DUPLICATE_SIMILARITY, find_similar_pairs
from yolo_edu.datasets.origins import get_original_stem, read_capture_time
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats

logger = logging.getLogger(__name__)

MAX_BURST_GAP = timedelta(seconds=5)
MAX_BURST_LENGTH = 30  # images

Edge = tuple[int, int]  # the indices of two related images


def group_related_images(
    images: Sequence[LabelledImage], fingerprints: Mapping[LabelledImage, Floats], *, max_chain_length: int
) -> list[list[int]]:
    """Return the connected components of the graph of related images, as indices into `images`.

    In a video each frame resembles the next, so one component covers the dataset. Such a chain is cut at
    its weakest edges, into groups of up to `max_chain_length` images.
    """
    copy_edges = _find_copy_edges(images)
    pairs = find_similar_pairs(np.array([fingerprints[image] for image in images]), NEAR_DUPLICATE_SIMILARITY)
    similarity_edges = [(pair.first, pair.second) for pair in pairs] + _find_burst_edges(images)
    groups = _merge_groups(len(images), copy_edges, similarity_edges, max_size=len(images))
    largest_size = max(map(len, groups), default=0)
    if largest_size == len(images) or largest_size > max(MAX_BURST_LENGTH, len(images) * 2 / 3):
        segments = _merge_groups(len(images), copy_edges, similarity_edges, max_size=max_chain_length)
        if len(segments) > len(groups):
            logger.warning(
                f"{largest_size} of the {len(images)} images are near-duplicates or were taken seconds "
                "apart, so the validation mAP will be too high. Add a val split that was captured separately."
            )
        return segments
    return groups


def _find_copy_edges(images: Sequence[LabelledImage]) -> list[Edge]:
    """Link files with the same original stem. A stem that several photos have applies per directory."""
    stem_counts = Counter(image.path.stem for image in images)
    first_indices: dict[str | Path, int] = {}
    edges = []
    for index, image in enumerate(images):
        stem = get_original_stem(image.path)
        key = image.path.parent / stem if stem_counts[stem] > 1 else stem
        edges.append((first_indices.setdefault(key, index), index))
    return edges


def _find_burst_edges(images: Sequence[LabelledImage]) -> list[Edge]:
    """Link consecutive photos within `MAX_BURST_GAP`, shortest gap first."""
    timestamps = sorted((time, index) for index, time in enumerate(map(read_capture_time, images)) if time)
    gaps = sorted((end - start, first, second) for (start, first), (end, second) in pairwise(timestamps))
    return [(first, second) for gap, first, second in gaps if gap <= MAX_BURST_GAP]


def _merge_groups(
    image_count: int, required_edges: list[Edge], optional_edges: list[Edge], *, max_size: int
) -> list[list[int]]:
    """Union-find over the edges in order. An optional edge is skipped if a group would exceed `max_size`."""
    groups = [[index] for index in range(image_count)]  # each image's group
    for edges, size_limit in ((required_edges, image_count), (optional_edges, max_size)):
        for first, second in edges:
            smaller, larger = sorted((groups[first], groups[second]), key=len)
            if smaller is not larger and len(smaller) + len(larger) <= size_limit:
                larger += smaller
                for index in smaller:
                    groups[index] = larger
    return [group for index, group in enumerate(groups) if group[0] == index]
