"""COCO: one JSON file per split. Its annotations refer to its images and categories by id."""

from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

from msgspec import Struct

from yolo_edu.formats.json_files import encode_json, iterate_json_files
from yolo_edu.formats.labels import (
    NO_BOX,
    RawLabels,
    enclose_points,
    enclose_rotated_box,
    iterate_slices,
    stack_boxes,
)
from yolo_edu.formats.reader import DatasetReader
from yolo_edu.formats.writer import DatasetWriter
from yolo_edu.ops.boxes import xywh_to_xyxy, xyxy_to_xywh
from yolo_edu.structures import AnnotatedDataset, Flips, LabelledImage
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.text import ParseError, parse_json

SUPPORTED_FIELDS = ("crowd", "flips")


class ImageEntry(Struct, gc=False):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class Annotation(Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, ...] | None = None  # xywh in pixels
    iscrowd: int | bool | None = None
    attributes: Any = None  # CVAT only; includes the angle of a rotated box


class OutputAnnotation(Struct, gc=False):
    image_id: int
    category_id: int
    bbox: list[float]
    iscrowd: int
    id: int
    area: float


class Category(Struct):
    id: int | str
    name: str | int
    supercategory: str | None = None


class CocoFile(Struct):
    images: list[ImageEntry]
    categories: list[Category]
    annotations: list[Annotation] = []
    info: Any = None


class Segmentation(Struct):
    segmentation: list[list[float]] | dict[str, Any] | None = None  # polygons, or a run-length encoding


class SegmentationFile(Struct):
    """The polygons of a `CocoFile`. They are large, so they are parsed only if a `bbox` is missing."""

    annotations: list[Segmentation]


class CocoLabels(NamedTuple):
    images: list[RawLabels]
    names: list[str]
    flips: Flips


def parse_labels(text: str) -> CocoLabels:
    """Return the labels of every image. Ids are only keys: they can start at any value and have gaps."""
    coco = parse_json(text, CocoFile)
    names = _get_class_names(coco)
    if not all(annotation.bbox for annotation in coco.annotations):
        _fill_boxes_from_polygons(coco.annotations, parse_json(text, SegmentationFile).annotations)
    groups = _group_by_image(coco, names)
    boxes_xyxy = _compute_boxes([annotation for group in groups for annotation in group])
    images = [
        RawLabels(
            boxes_xyxy[rows],
            [names[str(annotation.category_id)] for annotation in group],
            crowd=[bool(annotation.iscrowd) and not _is_cvat_mask(annotation) for annotation in group],
            image_name=image.file_name,
            declared_wh=(image.width or 0, image.height or 0),
        )
        for image, group, rows in zip(coco.images, groups, iterate_slices(map(len, groups)), strict=True)
    ]
    flips: Any = coco.info.get("flips") if isinstance(coco.info, dict) else None
    return CocoLabels(images, [*dict.fromkeys(names.values())], flips if flips in get_args(Flips) else "none")


def format_labels(
    images: Iterable[tuple[LabelledImage, str]], names: list[str], flips: Flips = "none"
) -> str:
    """Return the JSON for (image, file name) pairs. Ids start at 1: pycocotools uses 0 for "no match"."""
    entries: list[ImageEntry] = []
    annotations: list[OutputAnnotation] = []
    for image_id, (image, file_name) in enumerate(images, 1):
        entries.append(ImageEntry(image_id, file_name, image.width, image.height))
        boxes = xyxy_to_xywh(image.boxes_xyxy).astype(float).round(3).tolist()
        for box, class_id, crowd in zip(boxes, image.class_ids.tolist(), image.crowd.tolist(), strict=True):
            annotation_id, area = len(annotations) + 1, box[2] * box[3]
            annotations.append(OutputAnnotation(image_id, class_id + 1, box, int(crowd), annotation_id, area))
    return encode_json(
        {
            "info": {"flips": flips},
            "licenses": [],
            "categories": [Category(category_id, name, "") for category_id, name in enumerate(names, 1)],
            "images": entries,
            "annotations": annotations,
        }
    )


def read_labels(reader: DatasetReader) -> None:
    """Read each COCO file. Images that no file lists are skipped, because COCO lists its backgrounds."""
    for file, text, split in iterate_json_files(reader, "coco"):
        with reader.report_errors(file):
            images, names, reader.flips = parse_labels(text)
            reader.names += names
            reader.add_images(file, images, split)


def write_labels(dataset: AnnotatedDataset, writer: DatasetWriter) -> None:
    """Write `images/SPLIT/` and `annotations/instances_SPLIT.json`."""
    for split, images in dataset.splits.items():
        text = format_labels(writer.write_images(images, f"images/{split}"), dataset.names, dataset.flips)
        writer.write_text(f"annotations/instances_{split}.json", text)


def _get_class_names(coco: CocoFile) -> dict[str, str]:
    """Map category ids to names, in id order, without the parent category that Roboflow adds as id 0."""
    categories = sorted(
        coco.categories, key=lambda category: category.id if isinstance(category.id, int) else 0
    )
    if (
        len(categories) > 1
        and categories[0].id == 0
        and all(other.supercategory == categories[0].name for other in categories[1:])
        and not any(annotation.category_id == 0 for annotation in coco.annotations)
    ):
        del categories[0]
    names: dict[str, str] = {}
    for category in categories:
        if str(category.id) in names:
            raise ParseError(f"two categories have the same id, {category.id}. Ids must be unique.")
        if not str(category.name).strip():
            raise ParseError(f"category {category.id} has an empty name. Enter its class name.")
        names[str(category.id)] = str(category.name)
    return names


def _group_by_image(coco: CocoFile, names: dict[str, str]) -> list[list[Annotation]]:
    """Validate the annotations, and return those of each entry of `coco.images`."""
    groups: dict[str, list[Annotation]] = {}
    for image in coco.images:
        if str(image.id) in groups:
            raise ParseError(f"two images have the same id, {image.id}. Ids must be unique.")
        groups[str(image.id)] = []
    for index, annotation in enumerate(coco.annotations):
        group = groups.get(str(annotation.image_id))
        if group is None or str(annotation.category_id) not in names:
            field, section = ("image_id", "images") if group is None else ("category_id", "categories")
            raise ParseError(
                f"annotations[{index}] has {field} {getattr(annotation, field)}, which is not in `{section}`."
            )
        if annotation.bbox and len(annotation.bbox) != 4:
            raise ParseError(
                f"expected four numbers in annotations[{index}].bbox, got {len(annotation.bbox)}."
            )
        group.append(annotation)
    return list(groups.values())


def _fill_boxes_from_polygons(annotations: list[Annotation], segmentations: list[Segmentation]) -> None:
    for annotation, entry in zip(annotations, segmentations, strict=True):
        if not annotation.bbox and isinstance(entry.segmentation, list):
            values = [value for polygon in entry.segmentation for value in polygon]
            left, top, right, bottom = enclose_points(values[::2], values[1::2])
            annotation.bbox = (left, top, right - left, bottom - top)


def _is_cvat_mask(annotation: Annotation) -> bool:
    """CVAT sets `iscrowd` on every brush mask, although each is one object. It always writes `occluded`."""
    attributes = annotation.attributes
    return isinstance(attributes, dict) and "occluded" in attributes and not attributes.get("is_crowd")


def _compute_boxes(annotations: list[Annotation]) -> Floats:
    """Return the (N, 4) axis-aligned xyxy boxes of `annotations`."""
    boxes_xyxy = xywh_to_xyxy(stack_boxes([annotation.bbox or NO_BOX for annotation in annotations]))
    for row, annotation in enumerate(annotations):
        match annotation.attributes:
            case {"rotation": float(degrees) | int(degrees)} if degrees:
                boxes_xyxy[row] = enclose_rotated_box(boxes_xyxy[row].tolist(), degrees)
    return boxes_xyxy
