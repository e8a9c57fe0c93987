"""YOLO: one text file per image, and one row per box: `class center_x center_y width height`, normalized."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from yolo_edu.formats.combining import UNNAMED_CLASSES
from yolo_edu.formats.data_yaml import DataYaml, find_data_yaml, format_data_yaml, read_data_yaml
from yolo_edu.formats.file_index import CLASS_LIST_NAMES, FileIndex
from yolo_edu.formats.keypoints import detect_keypoints, has_keypoint_flags
from yolo_edu.formats.label_studio import apply_category_ids
from yolo_edu.formats.labels import RawLabels, enclose_points, stack_boxes
from yolo_edu.formats.reader import DatasetReader
from yolo_edu.formats.split_names import parse_split_name
from yolo_edu.formats.writer import DatasetWriter, get_stem
from yolo_edu.images import ImageHeader
from yolo_edu.ops.boxes import cxcywh_to_xyxy, denormalize_boxes, normalize_boxes, xyxy_to_cxcywh
from yolo_edu.structures import AnnotatedDataset, LabelledImage
from yolo_edu.utils.text import ParseError, enumerate_lines, parse_numbers

SUPPORTED_FIELDS = ("flips",)
MAX_UNNAMED_CLASSES = 10_000
MAX_NORMALIZED_VALUE = 1.5  # a larger coordinate is in pixels; a smaller one above 1 is clipped
KEYPOINT_SAMPLE_SIZE = 200  # rows from which key points are distinguished from polygons
_NON_LABEL_NAME = re.compile(r"readme|licen[sc]e|requirements|labelmap", re.IGNORECASE)

logger = logging.getLogger(__name__)


def parse_labels(
    text: str,
    names: Sequence[str],
    *,
    width: int,
    height: int,
    has_keypoints: Callable[[], bool | None] | None = None,
) -> RawLabels:
    """Return one label file's boxes, in pixels of a `width` × `height` image. Polygons become boxes.

    If `names` is empty, class ids serve as names. `has_keypoints` returns whether the dataset's long rows
    hold key points, or None if that is ambiguous. By default it is inferred from the rows of `text`.
    """
    has_keypoints = has_keypoints or cache(lambda: detect_keypoints(list(_parse_long_rows(text))))
    boxes_cxcywh, class_names, lines = [], [], []
    for line, row in enumerate_lines(text):
        if row.startswith("#"):
            continue
        class_id, *box = parse_numbers(row, line) or [0.0]
        if len(box) != 4:
            box = _extract_box(box, line, has_keypoints)
        class_names.append(_get_class_name(class_id, names, line))
        _check_normalized(box, line)
        boxes_cxcywh.append(box)
        lines.append(line)
    boxes_xyxy = denormalize_boxes(cxcywh_to_xyxy(stack_boxes(boxes_cxcywh)), width=width, height=height)
    return RawLabels(boxes_xyxy, class_names, lines)


def format_labels(image: LabelledImage) -> str:
    """Return the label file of `image`: its (N, 4) xyxy pixel boxes as N rows of normalized cxcywh."""
    boxes = normalize_boxes(xyxy_to_cxcywh(image.boxes_xyxy), width=image.width, height=image.height)
    decimals = 6 if max(image.width, image.height) <= 5000 else 8  # accurate to 0.01 pixels
    template = "%d" + f" %.{decimals}f" * 4 + "\n"
    rows = zip(image.class_ids.tolist(), boxes.tolist(), strict=True)
    return "".join([template % (class_id, *box) for class_id, box in rows])


def read_labels(reader: DatasetReader) -> None:
    """Read the classes and splits from `data.yaml`, or else from list files and directory names."""
    config = DataYaml()
    if yaml_file := find_data_yaml(reader):
        with reader.report_errors(yaml_file):
            config = read_data_yaml(reader, yaml_file)
    if reader.listed_splits is None:
        reader.read_split_lists()
    class_lists = {} if reader.names else reader.read_class_lists()
    apply_category_ids(reader, class_lists)
    default_names = next(iter(class_lists.values()), reader.names)
    lists_differ = len(set(map(tuple, class_lists.values()))) > 1  # labelImg writes one per directory
    for name, count in Counter(filter(None, default_names)).items():
        if count > 1:
            reader.add_issue("class_names", reader.index.root, f"{count} classes named {name!r} were merged.")
    if reader.source_file and not yaml_file:
        files = [reader.source_file]
    else:
        files = [file for file in reader.index.files[".txt"] if _is_label_file(reader.index, file)]
    matches = reader.index.match_by_stem(files)

    @cache
    def has_keypoints() -> bool | None:
        if config.kpt_shape is not None:
            return bool(config.kpt_shape)
        return detect_keypoints(list(islice(_read_long_rows(reader, matches), KEYPOINT_SAMPLE_SIZE)))

    def parse_file(file: Path, header: ImageHeader) -> RawLabels:
        names = _find_nearest_class_list(class_lists, file) if lists_differ else default_names
        text = reader.read_text(file)
        return parse_labels(
            text, names, width=header.width, height=header.height, has_keypoints=has_keypoints
        )

    reader.add_label_files(matches, parse_file)
    if not reader.names:
        class_ids = (int(name) for record in reader.records for name in record.labels.class_names)
        reader.names = [*map(str, range(max(class_ids, default=-1) + 1))]
        reader.add_issue("class_names", reader.index.root, UNNAMED_CLASSES)


def write_labels(dataset: AnnotatedDataset, writer: DatasetWriter) -> None:
    """Write `images/SPLIT/`, `labels/SPLIT/` and `data.yaml`. A missing val split is taken from train."""
    from yolo_edu.datasets.split import split_train_val  # imports OpenCV, which reading does not need

    splits = dict(dataset.splits)
    val_from_train = set() if "val" in splits else set(split_train_val(splits.get("train", [])).val)
    if val_from_train:
        splits["val"] = [image for image in splits["train"] if image in val_from_train]
        splits["train"] = [image for image in splits["train"] if image not in val_from_train]
        logger.info(
            "Ultralytics requires a val split, so images/val has %d training images. "
            "yolo-edu reads them as train.",
            len(splits["val"]),
        )
    for split, images in splits.items():
        for image, file_name in writer.write_images(images, f"images/{split}"):
            writer.write_text(f"labels/{split}/{get_stem(file_name)}.txt", format_labels(image))
    text = format_data_yaml(dataset, writer.final_directory, val_from_train=bool(val_from_train))
    writer.write_text("data.yaml", text)


def _get_class_name(class_id: float, names: Sequence[str], line: int) -> str:
    class_count = len(names) or MAX_UNNAMED_CLASSES
    if not class_id.is_integer():
        raise ParseError(f"expected an integer class id in the first column, got {class_id:g}.", line)
    if not 0 <= class_id < class_count:
        valid_ids = "in the class list" if names else "within the limit for classes with no names"
        raise ParseError(f"class id {class_id:g} is not {valid_ids} (0 to {class_count - 1}).", line)
    if not (name := names[int(class_id)] if names else str(int(class_id))):
        raise ParseError(f"class id {class_id:g} has no name in the class list. Add it there.", line)
    return name


def _check_normalized(values: list[float], line: int) -> None:
    if max(values) > MAX_NORMALIZED_VALUE:
        raise ParseError(
            f"expected normalized coordinates from 0 to 1, got {max(values):g}. "
            "If they are pixels, divide them by the image's width and height.",
            line,
        )


def _extract_box(values: list[float], line: int, has_keypoints: Callable[[], bool | None]) -> list[float]:
    """Return the cxcywh box of a row that has more or fewer than four `values` after the class id."""
    if len(values) == 5 and values[4].is_integer():  # CVAT appends a track id
        return values[:4]
    if len(values) >= 6 and (has_keypoint_flags(values) or has_keypoints()):
        return values[:4]
    if len(values) < 6 or len(values) % 2:
        raise ParseError(
            f"expected 5 numbers (class, center x, center y, width, height), got {len(values) + 1} numbers.",
            line,
        )
    if has_keypoints() is None:
        raise ParseError(
            "the row could be a polygon, or a box followed by key points. In data.yaml, set "
            "`kpt_shape: []` for polygons, or `kpt_shape: [COUNT, 2]` for key points.",
            line,
        )
    _check_normalized(values, line)
    return xyxy_to_cxcywh(stack_boxes([enclose_points(values[::2], values[1::2])]))[0].tolist()


def _parse_long_rows(text: str) -> Iterator[list[float]]:
    """Yield the values after the class id, for each row that can be a polygon or have key points."""
    for line, row in enumerate_lines(text):
        with suppress(ParseError):  # `parse_labels` reports it
            if len(values := parse_numbers(row, line)[1:]) >= 6:
                yield values


def _read_long_rows(reader: DatasetReader, matches: dict[Path, list[Path]]) -> Iterator[list[float]]:
    for file, images in matches.items():
        splits = reader.get_splits(images[0], reader.index.get_split(file)) if images else []
        if any(split in reader.requested_splits for split in splits):
            with suppress(ParseError, OSError):  # reported when the file itself is parsed
                yield from _parse_long_rows(reader.read_text(file))


def _find_nearest_class_list(class_lists: dict[Path, list[str]], file: Path) -> list[str]:
    for directory in file.parents:
        if directory in class_lists:
            return class_lists[directory]
    raise ParseError("the class lists differ, and none is in a parent directory of this file. Keep only one.")


def _is_label_file(index: FileIndex, file: Path) -> bool:
    return index.has_image_for(file) or not (
        file.name.lower() in CLASS_LIST_NAMES
        or parse_split_name(file.stem)
        or _NON_LABEL_NAME.match(file.name)
    )
