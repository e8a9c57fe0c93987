"""Generated boards in the file layouts of other tools, so that lessons 13 and 14 run offline."""

from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from yolo_edu.datasets.boards import COMPONENTS, component_board
from yolo_edu.datasets.boards.defects import add_defects
from yolo_edu.datasets.boards.scan import add_dust, scan_clean_board
from yolo_edu.datasets.boards.shapes import Mask
from yolo_edu.formats import voc
from yolo_edu.images import Image, write_image
from yolo_edu.utils.arrays import Floats, Ints

# {list file: {board id: image count}}. As in DeepPCB, some boards are in both lists, and some only in test.
IMAGE_COUNTS = {
    "trainval.txt": {"10000": 70, "20000": 60, "30000": 60, "40000": 50, "50000": 10, "60000": 10},
    "test.txt": {"10000": 8, "20000": 8, "30000": 8, "70000": 18, "80000": 18},
}
PATCHES_PER_BOARD = 15  # a board repeats its circuits, so its images have much in common


class Scan(NamedTuple):
    template: Image  # grayscale, without defects
    tested: Image  # grayscale, with defects
    boxes_xyxy: Floats
    class_ids: Ints


def generate_scan(copper: Mask, seed: str) -> Scan:
    """Return the defect-free circuit `copper`, and a copy of it with random defects."""
    random, defective = Random(seed), copper.copy()
    boxes, class_ids = add_defects(random, defective)
    add_dust(random, defective, boxes)
    return Scan(~copper, ~defective, np.array(boxes, float).reshape(-1, 4), np.array(class_ids, np.int64))


def generate_circuit(board: str, patch_index: int) -> Mask:
    """Return the copper mask of patch `patch_index` of `board`."""
    return scan_clean_board(Random(f"{board}/{patch_index}"))


def write_deeppcb_layout(output_directory: Path) -> Path:
    """Write generated scans in the layout of DeepPCB's `PCBData`, without the templates."""
    lines: dict[str, list[str]] = {name: [] for name in IMAGE_COUNTS}
    for board in sorted({board for counts in IMAGE_COUNTS.values() for board in counts}):
        image_directory, label_directory = f"group{board}/{board}", f"group{board}/{board}_not"
        (output_directory / image_directory).mkdir(parents=True)
        (output_directory / label_directory).mkdir()
        patches = [generate_circuit(board, patch_index) for patch_index in range(PATCHES_PER_BOARD)]
        list_names = [name for name, counts in IMAGE_COUNTS.items() for _ in range(counts.get(board, 0))]
        for index, list_name in enumerate(list_names):
            stem = f"{board}{index:03d}"
            _, tested, boxes, class_ids = generate_scan(patches[index % len(patches)], stem)
            write_image(output_directory / image_directory / f"{stem}_test.jpg", tested)
            np.savetxt(
                output_directory / label_directory / f"{stem}.txt",
                np.column_stack([boxes, class_ids + 1]),
                fmt="%d",
            )
            line = f"{image_directory}/{stem}.jpg {label_directory}/{stem}.txt\n"
            lines[list_name].append(line)
    for name, list_lines in lines.items():
        (output_directory / name).write_text("".join(list_lines), encoding="utf-8")
    return output_directory


def write_photos(output_directory: Path, seeds: range, *, labelled: bool = True) -> Path:
    """Write an image of components for each of `seeds`, with a Pascal VOC file if `labelled`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        board, path = component_board(seed, size_hw=(300, 400)), output_directory / f"board_{seed:03d}.jpg"
        write_image(path, board.read())
        if labelled:
            path.with_suffix(".xml").write_text(voc.format_labels(board, COMPONENTS, path.name), "utf-8")
    return output_directory
