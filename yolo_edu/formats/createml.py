"""CreateML: a JSON list of images, with each box's center and size in pixels."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple

from yolo_edu.formats.json_files import encode_json, iterate_json_files
from yolo_edu.formats.labels import RawLabels, iterate_slices, stack_boxes
from yolo_edu.formats.reader import DatasetReader
from yolo_edu.formats.writer import DatasetWriter
from yolo_edu.ops.boxes import cxcywh_to_xyxy, xyxy_to_cxcywh
from yolo_edu.structures import AnnotatedDataset, LabelledImage
from yolo_edu.utils.text import ParseError, parse_json

SUPPORTED_FIELDS = ()


class Coordinates(Struct, gc=False):
    x: float  # of the center
    y: float
    width: float
    height: float


class Annotation(Struct, gc=False):
    label: str | int
    coordinates: Coordinates


class ImageEntry(Struct, omit_defaults=True, gc=False):
    image: str = ""
    annotations: list[Annotation] | None = None
    imagefilename: str = ""  # the same two keys, as Apple's documentation spells them
    annotation: list[Annotation] | None = None


def parse_labels(text: str) -> list[RawLabels]:
    """Return the labels of every image in the JSON `text`."""
    images, rows = [], []
    for index, entry in enumerate(parse_json(text, list[ImageEntry])):
        if not (image_name := entry.image or entry.imagefilename):
            raise ParseError(f'entry {index} has no "image". Enter the file name of its image.')
        annotations = entry.annotations or entry.annotation or []
        class_names = [str(annotation.label) for annotation in annotations]
        if not all(map(str.strip, class_names)):
            raise ParseError(f"a box of {image_name} has an empty label. Enter its class name.")
        images.append((image_name, class_names))
        rows += [astuple(annotation.coordinates) for annotation in annotations]
    boxes_xyxy = cxcywh_to_xyxy(stack_boxes(rows))
    slices = iterate_slices(len(class_names) for _, class_names in images)
    return [
        RawLabels(boxes_xyxy[image_rows], class_names, image_name=image_name)
        for (image_name, class_names), image_rows in zip(images, slices, strict=True)
    ]


def format_labels(images: Iterable[tuple[LabelledImage, str]], names: list[str]) -> str:
    """Return the JSON for (image, file name) pairs. `names` are the class names."""
    entries = []
    for image, file_name in images:
        boxes = xyxy_to_cxcywh(image.boxes_xyxy).astype(float).round(3).tolist()
        rows = zip(image.class_ids.tolist(), boxes, strict=True)
        annotations = [Annotation(names[class_id], Coordinates(*box)) for class_id, box in rows]
        entries.append(ImageEntry(file_name, annotations))
    return encode_json(entries)


def read_labels(reader: DatasetReader) -> None:
    """Read one file per split or, as labelImg writes them, one per image, with the image's stem."""
    reader.read_class_lists()
    is_file_per_image = False
    for file, text, split in iterate_json_files(reader, "createml"):
        with reader.report_errors(file):
            images = parse_labels(text)
            if len(images) == 1 and file.stem != "annotations" and reader.index.has_image_for(file):
                images[0].image_name, is_file_per_image = file.stem, True
            reader.add_images(file, images, split)
    if is_file_per_image and not reader.source_file:
        reader.add_backgrounds()


def write_labels(dataset: AnnotatedDataset, writer: DatasetWriter) -> None:
    """Write `SPLIT/` with its images and `annotations.json`, and the class order in `classes.txt`."""
    writer.write_lines("classes.txt", dataset.names)
    for split, images in dataset.splits.items():
        text = format_labels(writer.write_images(images, split), dataset.names)
        writer.write_text(f"{split}/annotations.json", text)
