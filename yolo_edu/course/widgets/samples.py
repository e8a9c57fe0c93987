"""Sample images for the widgets."""

from dataclasses import replace

import numpy as np

from yolo_edu.course.paths import DATA
from yolo_edu.formats import read_dataset
from yolo_edu.structures import LabelledImage


def load_photo(stem: str) -> tuple[LabelledImage, list[str]]:
    """Return the course photo named `stem`, with its pixels loaded, and the dataset's class names."""
    photos = read_dataset(DATA / "photos")
    (photo,) = (image for image in photos.split("train") if image.path.stem == stem)
    return replace(photo, pixels=photo.read()), photos.names


def crop_densest_region(board: LabelledImage, size: int) -> LabelledImage:
    """Return the `size`×`size` crop of `board` with the most whole boxes and the fewest truncated ones."""
    corners = np.mgrid[: board.width - size + 1 : 8, : board.height - size + 1 : 8].reshape(2, -1).T
    boxes = board.boxes_xyxy - np.tile(corners, 2)[:, None]  # (crops, boxes, 4)
    margins = np.minimum(boxes[..., :2], size - boxes[..., 2:]).min(axis=-1)
    intersects = ((boxes[..., 2:] > 0) & (boxes[..., :2] < size)).all(axis=-1)
    inside = margins >= 0
    scores = inside.sum(axis=1) - 2 * (intersects & ~inside).sum(axis=1)
    tie_breakers = np.where(inside, margins, size / 2).min(axis=1) / size  # the smallest margin, below 1
    best_index = np.argmax(scores + tie_breakers)
    (left, top), keep = corners[best_index], inside[best_index]
    pixels = board.read()[top : top + size, left : left + size].copy()
    return LabelledImage(
        board.path, size, size, boxes[best_index, keep], board.class_ids[keep], pixels=pixels
    )
