"""Combining datasets by class name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from yolo_edu.formats.split_names import SPLITS
from yolo_edu.structures import AnnotatedDataset, DatasetIssue, Flips, LabelledImage
from yolo_edu.utils.errors import InputError

UNNAMED_CLASSES = "the classes have no names. List them in classes.txt, one per line."


def combine_datasets(datasets: Sequence[AnnotatedDataset], declared_names: Sequence[str]) -> AnnotatedDataset:
    """Concatenate each split. `declared_names` come first, and only flips that all datasets allow remain."""
    issues = list(dict.fromkeys(issue for dataset in datasets for issue in dataset.findings))
    for issue in issues:
        if issue.message == UNNAMED_CLASSES:
            raise InputError(f"Datasets are combined by class name, but in {issue}")
    names, class_ids = _merge_names([declared_names, *(dataset.names for dataset in datasets)])
    splits: dict[str, dict[object, LabelledImage]] = {split: {} for split in SPLITS}
    for dataset in datasets:
        new_ids = np.array([class_ids[name] for name in dataset.names], np.int64)
        for split, images in dataset.splits.items():
            for image in images:
                key = image.path if image.pixels is None else image  # a file that is listed twice counts once
                first = splits[split].setdefault(key, replace(image, class_ids=new_ids[image.class_ids]))
                if first.label_file != image.label_file:
                    raise InputError(
                        f"Two datasets contain {image.path}, with the label files {first.label_file} and "
                        f"{image.label_file}. Omit one of them."
                    )
    for name, class_id in class_ids.items():
        if name != names[class_id]:
            message = f"the class {name!r} was merged with {names[class_id]!r} of another dataset."
            issues.append(DatasetIssue("class_names", Path(), message))
    flips: Flips = min((dataset.flips for dataset in datasets), key=get_args(Flips).index, default="none")
    return AnnotatedDataset(
        names, {split: list(images.values()) for split, images in splits.items() if images}, flips, issues
    )


def add_missing_val_splits(datasets: Sequence[AnnotatedDataset]) -> list[AnnotatedDataset]:
    """If some `datasets` have a val split, split one off the others, so that validation covers them all."""
    from yolo_edu.datasets.split import split_train_val  # imports OpenCV, which reading does not need

    if not any(dataset.splits.get("val") for dataset in datasets):
        return list(datasets)
    completed = []
    for dataset in datasets:
        if dataset.splits.get("train") and not dataset.splits.get("val"):
            train, val = split_train_val(dataset.splits["train"])
            dataset = replace(dataset, splits=dataset.splits | {"train": train, "val": val})
        completed.append(dataset)
    return completed


def _merge_names(name_lists: Sequence[Sequence[str]]) -> tuple[list[str], dict[str, int]]:
    """Return the distinct names, and the id of each spelling.

    Case is ignored, except in single letters and in names that one list distinguishes by it.
    """
    counts = [Counter(map(str.casefold, names)) for names in name_lists]
    case_sensitive = {
        key for counter in counts for key, count in counter.items() if count > 1 or len(key) == 1
    }
    first_spellings: dict[str, str] = {}
    spellings = {
        name: name if name.casefold() in case_sensitive else first_spellings.setdefault(name.casefold(), name)
        for names in name_lists
        for name in names
    }
    class_ids = {name: class_id for class_id, name in enumerate(dict.fromkeys(spellings.values()))}
    return list(class_ids), {name: class_ids[spelling] for name, spelling in spellings.items()}
