"""Black-and-white boards with the six defects of the DeepPCB dataset.

The six are three shapes in two polarities. The foreground is the copper for added copper, and the substrate
for missing copper. The shapes differ in how many foreground regions they touch:

    contacts      copper added    copper missing
    0  island     copper          pin-hole
    1  bump       spur            mousebite
    2  bridge     short           open
"""

from pathlib import Path
from random import Random

import cv2
import numpy as np

from yolo_edu.datasets.boards.marks import WINDOW_RADIUS, draw_bridge, draw_bump, draw_island
from yolo_edu.datasets.boards.scan import BOARD_SIZE, add_dust, scan_clean_board
from yolo_edu.datasets.boards.shapes import Box, Mask, boxes_overlap
from yolo_edu.structures import LabelledImage

DEFECT_SPECS = {  # name: (drawing function, contact count, whether it adds copper)
    "open": (draw_bridge, 2, False),
    "short": (draw_bridge, 2, True),
    "mousebite": (draw_bump, 1, False),
    "spur": (draw_bump, 1, True),
    "copper": (draw_island, 0, True),
    "pin-hole": (draw_island, 0, False),
}
DEFECTS = list(DEFECT_SPECS)
BOX_MARGIN = 10  # pixels between a defect and its box, as in DeepPCB's labels
MAX_ATTEMPTS = 12


def defect_board(seed: int) -> LabelledImage:
    """Generate a 640×640 board, black copper on white, with up to 12 defects. Its pixels are read-only."""
    name = f"defects_{seed:06d}"
    rng = Random(name)  # integer seeds -1 and 1 would give the same sequence
    copper = scan_clean_board(rng)
    boxes_xyxy, class_ids = add_defects(rng, copper)
    add_dust(rng, copper, boxes_xyxy)
    return LabelledImage(
        path=Path(f"{name}.png"),
        width=BOARD_SIZE,
        height=BOARD_SIZE,
        boxes_xyxy=np.array(boxes_xyxy, float).reshape(-1, 4),
        class_ids=np.array(class_ids, np.int64),
        pixels=np.broadcast_to(~copper[..., None], (BOARD_SIZE, BOARD_SIZE, 3)),
    )


def add_defects(rng: Random, copper: Mask) -> tuple[list[Box], list[int]]:
    """Draw defects on `copper` in place, and return their boxes and class ids."""
    edges = cv2.morphologyEx(copper, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    edge_indices = np.flatnonzero(edges > 0)
    island_indices = {"pin-hole": np.flatnonzero(copper > 0), "copper": np.flatnonzero(copper == 0)}
    boxes: list[Box] = []
    class_ids = []
    for name in rng.sample(DEFECTS * 2, rng.randint(7, 12)):
        pixel_indices = island_indices.get(name, edge_indices)
        for _ in range(MAX_ATTEMPTS if len(pixel_indices) else 0):
            y, x = divmod(int(pixel_indices[rng.randrange(len(pixel_indices))]), BOARD_SIZE)
            if box := _try_add_defect(rng, copper, name, x, y, boxes):
                boxes.append(box)
                class_ids.append(DEFECTS.index(name))
                break
    return boxes, class_ids


def _try_add_defect(
    rng: Random, copper: Mask, name: str, x: int, y: int, other_boxes: list[Box]
) -> Box | None:
    """Draw a defect at (x, y) and return its box, or None if it would not be a valid `name`."""
    draw_mark, contact_count, is_copper = DEFECT_SPECS[name]
    window_left, window_top = max(0, x - WINDOW_RADIUS), max(0, y - WINDOW_RADIUS)
    window = copper[window_top : y + WINDOW_RADIUS, window_left : x + WINDOW_RADIUS]
    foreground = window if is_copper else ~window
    mark = draw_mark(rng, foreground, complex(x - window_left, y - window_top))
    if mark is None:
        return None
    mark &= ~foreground
    left, top, width, height = cv2.boundingRect(mark)
    left, top, right, bottom = (
        left - BOX_MARGIN,
        top - BOX_MARGIN,
        left + width + BOX_MARGIN,
        top + height + BOX_MARGIN,
    )
    if min(left, top) < 0 or right > window.shape[1] or bottom > window.shape[0] or min(width, height) < 3:
        return None
    box = (window_left + left, window_top + top, window_left + right, window_top + bottom)
    if any(boxes_overlap(box, other) for other in other_boxes):
        return None
    if not _is_valid_mark(mark[top:bottom, left:right], foreground[top:bottom, left:right], contact_count):
        return None
    if name == "short" and _count_components(foreground | mark) == _count_components(foreground):
        return None  # it joins a conductor to itself, as across a drilled hole
    window ^= mark
    return box


def _is_valid_mark(mark: Mask, foreground: Mask, contact_count: int) -> bool:
    """Return whether `mark` is one visible component that is near and joins `contact_count` others."""
    if cv2.countNonZero(mark) < 16 or _count_components(mark) != 1:
        return False
    dilated = cv2.dilate(mark, np.ones((5, 5), np.uint8)).astype(np.uint8)
    return (
        _count_components(dilated & foreground) == contact_count
        and _count_components(foreground | mark) == _count_components(foreground) + 1 - contact_count
    )


def _count_components(mask: Mask) -> int:
    return cv2.connectedComponents(mask)[0] - 1
