"""A synthetic dataset with the typical mistakes of collected data, for lesson 04 to detect."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from yolo_edu.dataloader.batch import Sample
from yolo_edu.dataloader.transforms import flip_sample
from yolo_edu.datasets.boards import COMPONENTS, component_board
from yolo_edu.structures import AnnotatedDataset, LabelledImage


def generate_flawed_dataset() -> AnnotatedDataset:
    """Generate 30 boards with a duplicate box, a 5×5 px box and a flipped training image in "val"."""
    boards = [replace(component_board(seed), path=Path(f"board_{seed:02}.png")) for seed in range(29)]
    boards[3] = _add_box(boards[3], boards[3].boxes_xyxy[0].tolist(), int(boards[3].class_ids[0]))
    boards[11] = _add_box(boards[11], [330, 420, 335, 425], 0)
    original = boards[7]
    pixels, boxes, _ = flip_sample(
        Sample(original.read(), original.boxes_xyxy, original.class_ids), horizontal=True
    )
    boards.append(replace(original, path=Path("board_29.png"), pixels=pixels, boxes_xyxy=boxes))
    return AnnotatedDataset(list(COMPONENTS), {"train": boards[:24], "val": boards[24:]})


def _add_box(board: LabelledImage, box_xyxy: list[float], class_id: int) -> LabelledImage:
    boxes, class_ids = np.vstack([board.boxes_xyxy, box_xyxy]), np.append(board.class_ids, class_id)
    return LabelledImage(board.path, board.width, board.height, boxes, class_ids, pixels=board.pixels)
