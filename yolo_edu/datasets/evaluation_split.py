"""Selecting the images to evaluate models on, given the splits that their training runs recorded."""

from collections.abc import Sequence
from typing import NamedTuple

from yolo_edu.datasets.duplicates import find_leaked_images
from yolo_edu.datasets.provenance import compute_signatures, find_recorded_splits
from yolo_edu.structures import AnnotatedDataset, LabelledImage


class ImageSelection(NamedTuple):
    """The images to evaluate on, and what a reader of the scores must know about them."""

    split: str  # "all" for a dataset with no splits, and "val" for the validation images of the models' runs
    images: list[LabelledImage]
    trained_count: int = 0  # of `images`, those that a model was trained on
    excluded_count: int = 0  # images that were left out, as training images or copies of them
    unlabelled_count: int = 0  # images that were left out, as they have no label file


def select_images(dataset: AnnotatedDataset, split: str, split_records: Sequence[str]) -> ImageSelection:
    """Return the images of `split`, for models whose split records are `split_records`.

    "val" excludes the images that any of the models was trained on, unless none would remain. A dataset with
    no val split gives its train images instead, or its test images if no model was trained on it.
    """
    if split != "val" or dataset.splits.get("val") or not any(dataset.splits.values()):
        return _exclude_trained_images(split, dataset.split(split), split_records)
    images = dataset.splits.get("train", [])
    selection = _exclude_trained_images("all", images, split_records)
    if dataset.splits.get("test") and not selection.excluded_count:
        return _exclude_trained_images("test", dataset.split("test"), split_records)
    if selection.split == "all" and any(issue.kind == "no_label_file" for issue in dataset.findings):
        from yolo_edu.datasets.checks.read_issues import find_unlabelled_images, has_too_many_unlabelled

        if has_too_many_unlabelled(dataset):  # as in training, so many are not assumed to be backgrounds
            paths = find_unlabelled_images(dataset)
            labelled_images = [image for image in images if image.path not in paths] or images
            selection = _exclude_trained_images("all", labelled_images, split_records)
            return selection._replace(unlabelled_count=len(images) - len(labelled_images))
    return selection


def _exclude_trained_images(
    split: str, images: list[LabelledImage], split_records: Sequence[str]
) -> ImageSelection:
    if not any(split_records):
        return ImageSelection(split, images)
    signatures = compute_signatures(images)
    recorded = [find_recorded_splits(record, signatures) for record in split_records]
    trained = {image: None for splits in recorded for image, name in splits.items() if name == "train"}
    unseen = [image for image in images if image not in trained]
    if split in ("train", "test") or not unseen:
        return ImageSelection(split, images, trained_count=len(trained))
    new_images = [image for image in unseen if not any(image in splits for splits in recorded)]
    if trained and new_images:
        fingerprints = {image: signature.fingerprint for image, signature in signatures.items()}
        copies = find_leaked_images(list(trained), new_images, fingerprints)
        if not (unseen := [image for image in unseen if image not in copies]):
            return ImageSelection(split, images, trained_count=len(images))
    is_run_val = set(new_images).isdisjoint(unseen)
    return ImageSelection("val" if is_run_val else split, unseen, excluded_count=len(images) - len(unseen))
