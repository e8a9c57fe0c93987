"""DeepPCB's raw layout: rows of `left top right bottom type` in pixels, and two lists of images."""

from pathlib import Path

from yolo_edu.formats.file_index import FileIndex
from yolo_edu.formats.labels import RawLabels, stack_boxes
from yolo_edu.formats.reader import DatasetReader
from yolo_edu.formats.split_names import parse_split_name
from yolo_edu.utils.text import ParseError, enumerate_lines, parse_numbers

NAMES = ["open", "short", "mousebite", "spur", "copper", "pin-hole"]


def parse_labels(text: str) -> RawLabels:
    """Return one label file's N boxes, as (N, 4) xyxy pixels. Defect types start at 1, not at 0."""
    boxes_xyxy, class_names, lines = [], [], []
    for line, row in enumerate_lines(text):
        numbers = parse_numbers(row, line)
        if len(numbers) != 5 or numbers[4] not in range(1, len(NAMES) + 1):
            expected = f"left, top, right, bottom and a type from 1 to {len(NAMES)}"
            raise ParseError(f"expected {expected}, got {row[:60]!r}.", line)
        boxes_xyxy.append(numbers[:4])
        class_names.append(NAMES[int(numbers[4]) - 1])
        lines.append(line)
    return RawLabels(stack_boxes(boxes_xyxy), class_names, lines)


def read_labels(reader: DatasetReader) -> None:
    """Read `trainval.txt` and `test.txt`. Their `N.jpg` is `N_test.jpg`; `N_temp.jpg` is its template."""

    def parse_file(label_file: Path, _: object) -> RawLabels:
        return parse_labels(reader.read_text(label_file))

    reader.names, reader.flips = list(NAMES), "all"
    split_files = [file for file in reader.index.files[".txt"] if file.name in ("trainval.txt", "test.txt")]
    images = [image for image in reader.index.images if image.stem.endswith("_test")]
    reader.index = FileIndex(reader.index.root, images)
    for file in split_files:
        split = parse_split_name(file.stem)
        with reader.report_errors(file):
            for line, row in enumerate_lines(reader.read_text(file)):
                if len(paths := row.replace("\\", "/").split()) != 2:
                    raise ParseError(f"expected an image path and a label path, got {row[:200]!r}.", line)
                image_name = f"{paths[0].removesuffix('.jpg')}_test.jpg"
                [matches] = reader.index.match_images([(file, image_name)])
                reader.add_image(file.parent / paths[1], image_name, matches, split, parse_file)
