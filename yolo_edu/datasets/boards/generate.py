"""Generating a dataset of boards."""

from typing import Literal

from yolo_edu.datasets.boards.components import COMPONENTS, component_board
from yolo_edu.datasets.boards.defects import DEFECTS, defect_board
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.parallel import track_progress

MAX_BOARD_COUNTS = {"defects": 10_000, "components": 2_500}  # either is about 4 GB of pixels
BOARDS_PER_SEED = max(MAX_BOARD_COUNTS.values())


def generate_boards(
    count: int, *, seed: int = 0, kind: Literal["defects", "components"] = "defects"
) -> AnnotatedDataset:
    """Generate `count` boards in memory: 80% train, 10% val and 10% test. Different seeds share no board."""
    if kind not in MAX_BOARD_COUNTS:
        raise InputError(f"`kind` must be {' or '.join(MAX_BOARD_COUNTS)}, got {kind!r}.")
    if not 1 <= count <= MAX_BOARD_COUNTS[kind]:
        raise InputError(f"`count` must be from 1 to {MAX_BOARD_COUNTS[kind]:,}, got {count:,}.")
    names, generate_board = (DEFECTS, defect_board) if kind == "defects" else (COMPONENTS, component_board)
    boards = [
        generate_board(seed * BOARDS_PER_SEED + index)
        for index in track_progress(range(count), count, "Drawing")
    ]

    val_count = max(1, round(count / 10))
    train_end = max(1, count - 2 * val_count)
    val_end = train_end + val_count
    splits = {"train": boards[:train_end], "val": boards[train_end:val_end], "test": boards[val_end:]}
    return AnnotatedDataset(
        list(names), {name: images for name, images in splits.items() if images}, flips="all"
    )
