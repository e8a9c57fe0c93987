"""Plane geometry for drawing boards.

A point is the complex number x + yj, so adding translates it and multiplying by a unit vector rotates it.
"""

import cmath
import math
from collections.abc import Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Box = tuple[int, int, int, int]  # xyxy
Mask = NDArray[np.uint8]  # (height, width), 255 on a shape and 0 off it

FRACTION_BITS = 4  # fixed-point coordinates in 1/16 px, so that every platform draws the same pixels


class Shape(NamedTuple):
    """A convex polygon dilated by `radius`. One corner gives a disk, and two give a trace segment."""

    corners: Sequence[complex]
    radius: float

    def draw(self, mask: Mask, value: int = 255, *, dilation: float = 0) -> None:
        scale, radius = 1 << FRACTION_BITS, self.radius + dilation
        points = [(round(corner.real * scale), round(corner.imag * scale)) for corner in self.corners]
        if len(points) == 1:
            cv2.circle(mask, points[0], round(radius * scale), value, cv2.FILLED, shift=FRACTION_BITS)
            return
        outline, is_closed = np.array(points, np.int32), len(points) > 2
        if is_closed:
            cv2.fillConvexPoly(mask, outline, value, shift=FRACTION_BITS)
        cv2.polylines(mask, [outline], is_closed, value, max(1, round(2 * radius)), shift=FRACTION_BITS)


def make_rectangle(
    center: complex, direction: complex, length: float, width: float, rounding: float = 0
) -> Shape:
    """Return a rectangle whose length lies along `direction`, with corners of radius `rounding`."""
    x, y = length / 2 - rounding, width / 2 - rounding
    return Shape([center + direction * complex(*xy) for xy in [(x, y), (-x, y), (-x, -y), (x, -y)]], rounding)


def offset_path(path: list[complex], distance: float) -> list[complex]:
    """Return the parallel path at `distance` to the right of `path`."""
    normals = [1j * (end - start) / abs(end - start) for start, end in pairwise(path)]
    miters = [(before + after) / 2 for before, after in pairwise([normals[0], *normals, normals[-1]])]
    return [corner + distance * miter / abs(miter) ** 2 for corner, miter in zip(path, miters, strict=True)]


def make_unit_vector(degrees: float) -> complex:
    """Return the complex number of magnitude 1 at an angle of `degrees`."""
    return cmath.rect(1, math.radians(degrees))


def sample_point(rng: Random, mask: Mask) -> complex:
    """Return a uniformly random pixel position in `mask`."""
    return complex(rng.randrange(mask.shape[1]), rng.randrange(mask.shape[0]))


def boxes_overlap(first: Box, second: Box) -> bool:
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]


def sample_log_uniform(rng: Random, low: float, high: float) -> float:
    """Return a value from `low` to `high` whose logarithm is uniform, so small values are more likely."""
    return low * (high / low) ** rng.random()
