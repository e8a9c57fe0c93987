"""LabelMe and X-AnyLabeling: one JSON file per image, with each shape's vertices in pixels."""

import math
from collections import defaultdict

from msgspec import Struct

from yolo_edu.formats.json_files import iterate_json_files
from yolo_edu.formats.labels import NO_BOX, RawLabels, enclose_points, stack_boxes
from yolo_edu.formats.reader import DatasetReader
from yolo_edu.utils.text import ParseError, parse_json

_KEYPOINT_TYPES = ("point", "points")
_RESERVED_NAMES = ("__ignore__", "_background_")


class Shape(Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None  # absent for a polygon in old versions
    group_id: int | str | None = None
    difficult: bool | None = None  # X-AnyLabeling only


class LabelMeFile(Struct, rename="camel"):
    shapes: list[Shape]
    image_path: str | None = None
    image_width: float | None = None
    image_height: float | None = None


def parse_labels(text: str) -> RawLabels:
    """Return each object's enclosing box. Polygons that share a label and a `group_id` are one object."""
    record = parse_json(text, LabelMeFile)
    has_boxes = any(shape.shape_type not in _KEYPOINT_TYPES for shape in record.shapes)
    objects: dict[object, list[Shape]] = defaultdict(list)
    for index, shape in enumerate(record.shapes):
        if not str(shape.label).strip():
            raise ParseError(f"shapes[{index}] has an empty label. Assign it a class.")
        if shape.label in _RESERVED_NAMES or (has_boxes and shape.shape_type in _KEYPOINT_TYPES):
            continue
        is_part = shape.group_id is not None and shape.shape_type in (None, "polygon", "mask")
        objects[(shape.label, shape.group_id) if is_part else index].append(shape)
    return RawLabels(
        stack_boxes([_compute_box(parts) for parts in objects.values()]),
        [str(parts[0].label) for parts in objects.values()],
        difficult=[bool(parts[0].difficult) for parts in objects.values()],
        image_name=record.image_path or "",
        declared_wh=(record.image_width or 0, record.image_height or 0),
    )


def _compute_box(parts: list[Shape]) -> list[float]:
    points = [point for shape in parts for point in shape.points]
    if parts[0].shape_type in _KEYPOINT_TYPES:
        return list(NO_BOX)
    if parts[0].shape_type == "circle" and len(points) == 2:  # the center and a point on the circumference
        (x, y), radius = points[0], math.dist(*points)
        return [x - radius, y - radius, x + radius, y + radius]
    return enclose_points([x for x, _ in points], [y for _, y in points])


def read_labels(reader: DatasetReader) -> None:
    """Match each file to the image of the same stem, or else by its `imagePath`, which can be stale."""
    reader.read_class_lists()
    reader.names = [name for name in reader.names if name not in _RESERVED_NAMES]
    reader.read_split_lists()
    for file, text, _ in iterate_json_files(reader, "labelme"):
        with reader.report_errors(file):
            labels = parse_labels(text)
            if reader.index.has_image_for(file) or not labels.image_name:
                labels.image_name = file.stem
            reader.add_images(file, [labels], reader.index.get_split(file))
    if not reader.source_file:
        reader.add_backgrounds()
