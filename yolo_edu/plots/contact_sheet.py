"""A grid of thumbnails with their boxes: the quickest visual check of labels."""

import math
from collections.abc import Sequence

import numpy as np

from yolo_edu.images import Image
from yolo_edu.inference.drawing import draw_boxes
from yolo_edu.ops.letterbox import apply_letterbox, compute_centered_padding, compute_letterbox
from yolo_edu.ops.thumbnails import read_thumbnail
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.parallel import parallel_imap

WHITE = (255, 255, 255)
CELL_PADDING = 2  # pixels around each image
MAX_CAPTIONS = 50  # per cell; more would hide the image


def build_contact_sheet(
    images: Sequence[LabelledImage], names: Sequence[str], *, columns: int = 4, side: int = 320
) -> Image:
    """Draw `images` with their boxes in a grid of square cells, each `side` px wide."""

    def draw_cell(image: LabelledImage) -> Image:
        source_hw, content_size = (image.height, image.width), side - 2 * CELL_PADDING
        transform = compute_centered_padding(
            source_hw, compute_letterbox(source_hw, (content_size, content_size)).resized_hw, (side, side)
        )
        # Resized before drawing, so that the captions stay readable.
        cell = apply_letterbox(read_thumbnail(image, content_size), transform, WHITE)
        captions = names if len(image.class_ids) <= MAX_CAPTIONS else ()
        return draw_boxes(cell, transform.to_canvas(image.boxes_xyxy), image.class_ids, captions)

    columns = max(1, min(columns, len(images)))
    sheet = np.full((max(1, math.ceil(len(images) / columns)) * side, columns * side, 3), WHITE, np.uint8)
    for index, cell in enumerate(parallel_imap(draw_cell, images)):
        top, left = (side * position for position in divmod(index, columns))
        sheet[top : top + side, left : left + side] = cell
    return sheet


def sample_evenly[Item](images: Sequence[Item], count: int) -> list[Item]:
    """Return up to `count` evenly spaced `images`, since adjacent files tend to be similar."""
    return [images[index] for index in np.linspace(0, len(images) - 1, min(count, len(images))).astype(int)]
