"""Find, identify and encode the files of the JSON label formats."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from yolo_edu.formats.reader import DatasetReader
from yolo_edu.utils.text import MAX_INDEX_BYTES, is_blank_file, parse_json

_OTHER_COCO_TASKS = ("captions_", "image_info_", "panoptic_", "stuff_")
_REDUNDANT_COCO_TASKS = ("person_keypoints_", "labels_")  # beside `instances_`, they repeat its images


def detect_json_format(text: str) -> str | None:
    """Return "coco", "createml", "labelme" or None, from the distinctive keys in `text`."""
    if re.match(r"\s*\{", text):
        if '"file_name"' not in text:
            return "labelme" if '"shapes"' in text and '"imagePath"' in text else None
        is_other_task = '"segments_info"' in text if '"bbox"' in text else '"caption"' in text
        return None if is_other_task else "coco"
    # Label Studio's native JSON also has "annotations", each with a "result".
    has_annotations = re.search(r'"annotations?"\s*:\s*\[', text)
    return "createml" if has_annotations and not re.search(r'"result"\s*:', text) else None


def iterate_json_files(
    reader: DatasetReader, format: str | None = None
) -> Iterator[tuple[Path, str, str | None]]:
    """Yield (file, text, split) for each JSON file of a requested split, in `format` or else in any."""
    files = reader.list_label_files(".json")
    if not format:  # `detect_format` stops at the first per-image file
        files = sorted(files, key=reader.index.has_image_for)
    has_instances = any(file.name.startswith("instances_") for file in files)
    skipped_prefixes = _OTHER_COCO_TASKS + _REDUNDANT_COCO_TASKS * has_instances
    for file, split in reader.select_index_files(files):
        is_per_image = reader.index.has_image_for(file)
        if is_blank_file(file) if is_per_image else file.name.startswith(skipped_prefixes):
            continue
        with reader.report_errors(file):
            detected_format = detect_json_format(text := reader.read_text(file, MAX_INDEX_BYTES))
            if format and not detected_format:
                parse_json(text, msgspec.Raw)  # raises for malformed JSON, which may be a label file
            if (detected_format and format in (None, detected_format)) or (format and reader.source_file):
                yield file, text, split


def encode_json(value: object) -> str:
    """Encode `value` as ASCII JSON, because pycocotools opens files in the system's locale encoding."""
    text = msgspec.json.encode(value).decode()
    return text if text.isascii() else re.sub(r"[^\0-\x7f]+", lambda match: json.dumps(match[0])[1:-1], text)
