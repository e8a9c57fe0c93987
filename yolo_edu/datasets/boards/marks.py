"""The three defect shapes. Each function returns a mask like `foreground`, or None if it does not fit."""

from itertools import pairwise
from random import Random

import cv2
import numpy as np

from yolo_edu.datasets.boards.shapes import Mask, Shape, make_unit_vector, sample_log_uniform

WINDOW_RADIUS = 140  # px: no mark extends farther from its position


def draw_island(rng: Random, foreground: Mask, position: complex) -> Mask | None:
    """Draw a blob, a scratch or a curl at `position`, meant to touch no foreground."""
    size = sample_log_uniform(rng, 4, rng.choice([20, 30, 60]))
    direction = make_unit_vector(rng.uniform(0, 360) if rng.random() < 0.7 else 90 * rng.randrange(4))
    radius = rng.uniform(1.6, min(3 + size / 5, 8))  # a short, thick one would resemble a via
    if rng.random() < 0.15:
        turn_degrees = rng.uniform(45, 80)
        path = [
            position + direction * make_unit_vector(turn_degrees * step) * (3 + size * rng.uniform(0.1, 0.3))
            for step in range(9)
        ]
        return _draw_stroke(rng, foreground, path[: rng.randint(4, 9)], rng.uniform(0.8, 2.5))
    path = _sample_curve(rng, position, position + size * direction, bend=rng.choice([0.05, 0.25, 0.5, 0.8]))
    mark = _draw_stroke(rng, foreground, path, radius, taper=rng.choice([1, 1, 0.5]))
    if rng.random() < 0.35:
        root = rng.choice(path)
        tip = root + direction * make_unit_vector(rng.uniform(50, 310)) * rng.uniform(4, 5 + size / 2)
        mark |= _draw_stroke(rng, foreground, [root, tip], radius)
    return mark


def draw_bump(rng: Random, foreground: Mask, position: complex) -> Mask | None:
    """Draw a spike or a mound from a foreground edge at `position`, ending before the next edge."""
    normal = _compute_normal(foreground, position)
    clearance = _measure_clearance(foreground, position, normal)
    if clearance < 5:
        return None
    height = sample_log_uniform(rng, 5, 17) if rng.random() < 0.75 else rng.uniform(17, 50)
    height = min(height, clearance * rng.uniform(0.4, 0.75))
    if height < 13 and rng.random() < 0.45:
        radius = height * rng.uniform(0.6, 1.3)
        center, spread = position + normal * (height - radius), 1j * normal * sample_log_uniform(rng, 1, 12)
        return _draw_stroke(
            rng, foreground, _sample_curve(rng, center - spread, center + spread, 0.1), radius
        )
    radius = sample_log_uniform(rng, 1.6, 4 + height / 10)
    tip = position + normal * (height - radius / 2) * complex(
        1, rng.triangular(-1.6, 1.6) * min(1, 20 / height)
    )
    path = _sample_curve(rng, position - normal, tip, bend=0.2)
    return _draw_stroke(rng, foreground, path, radius, taper=rng.uniform(0.4, 1.1))


def draw_bridge(rng: Random, foreground: Mask, position: complex) -> Mask | None:
    """Draw a line or a patch from a foreground edge at `position` to the next edge."""
    across = _compute_normal(foreground, position) * make_unit_vector(
        rng.choice([0, 15, 55]) * rng.uniform(-1, 1)
    )
    span = _measure_clearance(foreground, position, across)
    if not 4 <= span < rng.choice([60, 90, WINDOW_RADIUS]):
        return None
    start, end = position - 2 * across, position + (span + 2) * across
    radius = sample_log_uniform(rng, 1.5 + span / 50, 4.5 + span / 25)
    if span < 16 and rng.random() < 0.2:
        spread = 1j * across * sample_log_uniform(rng, 2, 16)
        return _draw_stroke(
            rng, foreground, [(start + end) / 2 - spread, (start + end) / 2 + spread], span / 2 + 2
        )
    return _draw_stroke(
        rng, foreground, _sample_curve(rng, start, end, bend=rng.choice([0, 0.08, 0.2])), radius
    )


def _sample_curve(rng: Random, start: complex, end: complex, bend: float) -> list[complex]:
    """Return a jittered path that deviates sideways by up to `bend` times its length."""
    curvature = bend * rng.uniform(-1, 1)
    offsets = [
        complex(t, 4 * t * (1 - t) * (curvature + bend * rng.uniform(-0.4, 0.4)))
        for t in (0.2, 0.4, 0.6, 0.8)
    ]
    return [start, *(start + (end - start) * offset for offset in offsets), end]


def _draw_stroke(rng: Random, reference: Mask, path: list[complex], radius: float, taper: float = 1) -> Mask:
    """Draw a line whose radius changes by the factor `taper` along `path`, or several thin strands."""
    mark = np.zeros_like(reference)
    if radius > 2 and rng.random() < 0.25:
        for _ in range(rng.randint(2, 5)):
            strand = [
                point + radius * rng.random() * make_unit_vector(rng.uniform(0, 360)) * 1.4 for point in path
            ]
            for ends in pairwise(strand):
                Shape(ends, rng.uniform(0.5, 1)).draw(mark)
        return mark
    for index, ends in enumerate(pairwise(path)):
        Shape(ends, radius * taper ** (index / (len(path) - 1)) * rng.uniform(0.85, 1.1)).draw(mark)
    return np.asarray(cv2.medianBlur(mark, 3)) if radius > 1.5 else mark


def _compute_normal(foreground: Mask, position: complex) -> complex:
    """Return the unit vector that points away from the foreground around `position`."""
    x, y = int(position.real), int(position.imag)
    left, top = max(0, x - 4), max(0, y - 4)
    rows, columns = np.nonzero(foreground[top : y + 4, left : x + 4] == 0)
    offset_sum = complex(
        columns.sum() + (left - x + 0.5) * len(rows), rows.sum() + (top - y + 0.5) * len(rows)
    )
    return offset_sum / abs(offset_sum) if offset_sum else 1


def _measure_clearance(foreground: Mask, position: complex, direction: complex) -> int:
    """Return the distance in pixels from `position` to the next foreground, or `WINDOW_RADIUS`."""
    for distance in range(2, WINDOW_RADIUS):
        point = position + distance * direction
        x, y = round(point.real), round(point.imag)
        if not (0 <= y < foreground.shape[0] and 0 <= x < foreground.shape[1]):
            break
        if foreground[y, x]:
            return distance
    return WINDOW_RADIUS
