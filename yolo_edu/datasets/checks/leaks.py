"""Checks for data leakage: one image in two splits, which inflates the validation or test mAP."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256

import numpy as np

from yolo_edu.datasets.checks.problems import Problem, Suspect
from yolo_edu.datasets.duplicates import compare_images, find_candidate_pairs, find_same_name_pairs
from yolo_edu.structures import AnnotatedDataset, LabelledImage
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.parallel import parallel_map


def find_identical_files(images: Sequence[LabelledImage], splits: Sequence[str]) -> dict[int, int]:
    """Map the index of each image whose bytes equal an earlier image's in another split to that index.

    A file is opened only if another split has one of the same size.
    """
    sizes = {index: image.path.stat().st_size for index, image in enumerate(images) if image.pixels is None}
    split_counts = Counter(size for size, _ in {(size, splits[index]) for index, size in sizes.items()})
    index_by_digest: dict[bytes, int] = {}
    originals = {
        index: index_by_digest.setdefault(sha256(images[index].path.read_bytes()).digest(), index)
        for index, size in sizes.items()
        if split_counts[size] > 1
    }
    return {index: original for index, original in originals.items() if splits[original] != splits[index]}


def check_split_leaks(
    dataset: AnnotatedDataset, fingerprints: Mapping[LabelledImage, Floats]
) -> Iterator[Problem]:
    """Report each val or test image that has a duplicate or a near-duplicate in an earlier split."""
    order = sorted(dataset.splits, key=lambda split: (split != "train", split != "val"))
    entries = [(split, image) for split in order for image in dataset.splits[split] if image in fingerprints]
    splits, images = [split for split, _ in entries], [image for _, image in entries]
    if len(set(splits)) < 2:
        return
    duplicates = find_identical_files(images, splits)
    near_duplicates: dict[int, int] = {}
    same_name_pairs = find_same_name_pairs(images)
    pairs = find_candidate_pairs(np.array([fingerprints[image] for image in images]), splits, same_name_pairs)
    pairs = [pair for pair in pairs if pair.second not in duplicates]
    results = parallel_map(
        lambda pair: compare_images(images[pair.first], images[pair.second], pair), pairs, "Comparing"
    )
    for pair, result in zip(pairs, results, strict=True):
        if result != "different" or (pair.first, pair.second) in same_name_pairs:
            (duplicates if result == "same" else near_duplicates).setdefault(pair.second, pair.first)

    def build_suspect(index: int, original_index: int) -> Suspect:
        image, original = images[index], images[original_index]
        detail = f"in {splits[index]}, and in {splits[original_index]} as {original.path.name}"
        return Suspect(image.path, detail, [image, original])

    if duplicates:
        yield Problem(
            "same-image-in-two-splits",
            "error",
            "Some images are in two splits, perhaps resized or flipped. "
            "A model is then evaluated on images that it has seen, so its mAP is too high.",
            "Keep each image in one split. With no val split, training creates one from the train images.",
            [build_suspect(index, duplicates[index]) for index in sorted(duplicates)],
        )
    if indices := sorted(near_duplicates.keys() - duplicates.keys()):
        yield Problem(
            "similar-image-in-two-splits",
            "warning",
            "Some images are near-duplicates of one in another split, such as burst shots, video frames "
            "or augmented copies. The mAP may be too high.",
            "Put all images of one scene in one split. Split first, and augment afterwards.",
            [build_suspect(index, near_duplicates[index]) for index in indices],
        )
