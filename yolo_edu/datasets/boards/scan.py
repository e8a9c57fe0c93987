"""Simulating the scan of a defect-free board: a binary image with noisy edges and dust."""

from random import Random

import cv2
import numpy as np

from yolo_edu.datasets.boards.layout import Layout
from yolo_edu.datasets.boards.shapes import Box, Mask, Shape, boxes_overlap, sample_log_uniform, sample_point
from yolo_edu.utils.arrays import Ints

BOARD_SIZE = 640


def scan_clean_board(rng: Random) -> Mask:
    """Return the copper mask of a board with no defect."""
    trace_width = sample_log_uniform(rng, 5, 12) if rng.random() < 0.5 else sample_log_uniform(rng, 10, 50)
    layout = Layout(
        rng,
        (BOARD_SIZE, BOARD_SIZE),
        trace_width,
        gap=sample_log_uniform(rng, 5, 16) + rng.choice([0, 0.25, 1]) * trace_width,
    )
    steps = [layout.add_plane] * rng.randint(0, 4) + [layout.add_bus] * rng.randint(3, 7)
    steps += [layout.add_pads] * rng.randint(2, 6) + [layout.add_number] * (rng.random() < 0.2)
    rng.shuffle(steps)
    for step in steps + [layout.add_vias] * rng.randint(0, 4):
        step()
    if rng.random() < 0.2:
        layout.add_ground_plane()
    if rng.random() < 0.5:
        layout.add_stitching()
    return _add_edge_noise(rng, layout.render_copper())


def add_dust(rng: Random, copper: Mask, excluded_xyxy: list[Box]) -> None:
    """Draw specks that are too small to be defects on `copper`, outside the boxes `excluded_xyxy`."""
    for _ in range(rng.choice([0, 0, 10, 40])):
        speck = sample_point(rng, copper)
        x, y = int(speck.real), int(speck.imag)
        if not any(boxes_overlap((x - 2, y - 2, x + 3, y + 3), box) for box in excluded_xyxy):
            Shape([speck], rng.uniform(0.3, 1.3)).draw(copper, rng.choice([0, 255]))


def _add_edge_noise(rng: Random, copper: Mask) -> Mask:
    """Blur, add noise and threshold, which rounds corners and perturbs edges but not uniform areas."""
    bit_generator = np.random.PCG64(rng.getrandbits(64))

    def generate_noise(grain_wh: tuple[int, int], amplitude: int) -> Ints:
        width, height = BOARD_SIZE // grain_wh[0], BOARD_SIZE // grain_wh[1]
        values = bit_generator.random_raw(width * height // 8).view(np.uint8).reshape(height, width)
        upscaled = cv2.resize(values, (BOARD_SIZE, BOARD_SIZE), interpolation=cv2.INTER_LINEAR_EXACT)
        return (upscaled.astype(np.int16) - 128) * amplitude >> 7

    blurred = cv2.GaussianBlur(copper, (7, 7), 0)
    fine_noise = generate_noise(rng.choice([(1, 1), (2, 2), (1, 4), (4, 1)]), rng.choice([5, 10, 20, 30, 60]))
    coarse_noise = generate_noise((8, 8), rng.randint(3, 25))
    return (blurred + fine_noise + coarse_noise > 127).astype(np.uint8) * 255
