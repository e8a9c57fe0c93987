"""Convert the records that a reader collected to `LabelledImage` objects with class ids."""

from collections.abc import Iterable
from itertools import accumulate, chain, pairwise
from pathlib import Path

import numpy as np

from yolo_edu.formats.labels import ImageRecord
from yolo_edu.formats.repair import repair_boxes
from yolo_edu.structures import DatasetIssue, LabelledImage
from yolo_edu.utils.arrays import Bools
from yolo_edu.utils.text import normalize_class_name


def assign_class_ids(
    declared_names: list[str], records: list[ImageRecord], root: Path
) -> tuple[list[str], dict[str, int], list[DatasetIssue]]:
    """Number the classes: `declared_names` in their order, then the other classes of `records` by name.

    Returns the normalized names, the id of each raw name, and an issue about `root` for each merged class.
    """
    used_names = set(chain.from_iterable(record.labels.class_names for record in records))
    sorted_names = sorted(
        used_names, key=lambda name: (normalize_class_name(name), name != normalize_class_name(name))
    )
    ids_by_raw_name: dict[str, int] = {}
    ids_by_name: dict[str, int] = {}
    issues = []
    for raw_name in dict.fromkeys(declared_names + sorted_names):
        name = normalize_class_name(raw_name)
        if name in ids_by_name and raw_name in used_names and raw_name != name:
            issues.append(
                DatasetIssue("class_names", root, f"the class {raw_name!r} was merged with {name!r}.")
            )
        ids_by_raw_name[raw_name] = ids_by_name.setdefault(name, len(ids_by_name))
    return list(ids_by_name), ids_by_raw_name, issues


def build_images(
    records: list[ImageRecord], ids_by_name: dict[str, int]
) -> tuple[list[LabelledImage], list[DatasetIssue]]:
    """Return one image per record, with repaired boxes, and an issue for each repair."""
    boxes_xyxy, is_valid, issues = repair_boxes(records)
    all_labels = [record.labels for record in records]
    class_ids = np.array(
        [ids_by_name[name] for labels in all_labels for name in labels.class_names], np.int64
    )
    difficult = _concatenate_flags(
        labels.difficult or [False] * len(labels.class_names) for labels in all_labels
    )
    crowd = _concatenate_flags(labels.crowd or [False] * len(labels.class_names) for labels in all_labels)
    boxes_xyxy, class_ids = boxes_xyxy[is_valid], class_ids[is_valid]
    difficult, crowd = difficult[is_valid], crowd[is_valid]
    raw_offsets = [0, *accumulate(len(labels.class_names) for labels in all_labels)]
    offsets = np.append(0, is_valid.cumsum())[raw_offsets].tolist()  # after invalid boxes are dropped
    images = []
    for record, (start, end) in zip(records, pairwise(offsets), strict=True):
        rows, (width, height, _, is_plain) = slice(start, end), record.header
        arrays = boxes_xyxy[rows], class_ids[rows], difficult[rows], crowd[rows]
        images.append(LabelledImage(record.image, width, height, *arrays, None, record.label_file, is_plain))
    return images, issues


def _concatenate_flags(flags_per_image: Iterable[Iterable[bool]]) -> Bools:
    return np.fromiter(chain.from_iterable(flags_per_image), bool)
