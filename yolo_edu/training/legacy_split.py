"""Migration: a resume.pt of format 1 stores no split, so it is recomputed by that version's algorithm."""

from collections import Counter

import numpy as np

from yolo_edu.datasets.grouping import group_related_images
from yolo_edu.datasets.provenance import compute_signatures
from yolo_edu.structures import LabelledImage


def compute_legacy_val_indices(train: list[LabelledImage], val: list[LabelledImage], seed: int) -> list[int]:
    """Return the validation images' indices in `train + val`, in ascending order."""
    if val:
        return list(range(len(train), len(train) + len(val)))
    target_count = max(1, round(0.1 * len(train)))
    fingerprints = {image: signature.fingerprint for image, signature in compute_signatures(train).items()}
    groups = group_related_images(train, fingerprints, max_chain_length=target_count)
    groups = [groups[index] for index in np.random.default_rng(seed).permutation(len(groups))]
    classes = [{class_id for index in group for class_id in train[index].class_ids} for group in groups]
    train_group_counts = Counter(class_id for class_ids in classes for class_id in class_ids)
    val_indices: set[int] = set()

    def select_group(group: list[int], class_ids: set[int]) -> bool:
        """Add `group` to the validation split if allowed. Return whether that added boxes."""
        if group[0] in val_indices or len(val_indices) + len(group) == len(train):
            return False
        if any(train_group_counts[class_id] == 1 for class_id in class_ids):
            return False
        train_group_counts.subtract(class_ids)
        val_indices.update(group)
        return bool(class_ids)

    has_boxes = False
    for group, class_ids in zip(groups, classes, strict=True):
        if len(val_indices) + len(group) <= target_count:
            has_boxes |= select_group(group, class_ids)
    for group, class_ids in sorted(zip(groups, classes, strict=True), key=lambda pair: len(pair[0])):
        if len(val_indices) < target_count / 2 or (class_ids and not has_boxes):
            has_boxes |= select_group(group, class_ids)
    return sorted(val_indices)
