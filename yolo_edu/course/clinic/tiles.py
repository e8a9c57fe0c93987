"""The clinic's images: 64 px tiles of generated boards, small enough for a run of a few seconds."""

from collections.abc import Iterable
from functools import cache
from itertools import count, islice
from pathlib import Path

import numpy as np

from yolo_edu.dataloader.batch import Sample
from yolo_edu.dataloader.crops import CropSettings, random_crop
from yolo_edu.datasets.boards import defect_board
from yolo_edu.structures import LabelledImage

TILE_SIZE = 64
TILES_PER_BOARD = 4
TRAIN_SEEDS, VAL_SEEDS, TEST_SEEDS = range(8), range(100, 112), range(200, 212)  # board seeds


def crop_tiles(seeds: Iterable[int]) -> list[LabelledImage]:
    """Return `TILES_PER_BOARD` deterministic tiles for each of `seeds`. Most contain one defect."""
    return [tile for seed in seeds for tile in _crop_board_tiles(seed)]


@cache
def _crop_board_tiles(seed: int) -> list[LabelledImage]:
    board, generator = defect_board(seed), np.random.default_rng(seed)
    sample = Sample(np.ascontiguousarray(board.read()), board.boxes_xyxy, board.class_ids)
    crops = (random_crop(sample, CropSettings(TILE_SIZE, around_object=0.75), generator) for _ in count())
    textured_crops = (crop for crop in crops if crop.image.std() > 50)  # blank tiles would be duplicates
    return [
        LabelledImage(
            Path(f"board{seed}.{index}.png"), TILE_SIZE, TILE_SIZE, boxes_xyxy, class_ids, pixels=pixels
        )
        for index, (pixels, boxes_xyxy, class_ids) in enumerate(islice(textured_crops, TILES_PER_BOARD))
    ]
