"""Distinguish two kinds of long YOLO row: a box followed by key points, and a polygon.

Both can be an even number of normalized coordinates, so without `kpt_shape` the geometry decides.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

Row = Sequence[float]  # the values after the class id


def has_keypoint_flags(row: Row) -> bool:
    """Return whether `row` has values that no polygon has: visibility flags, or -1 for a missing point."""
    if _has_visibility(row) and (len(row) % 2 or 2 in row[6::3]):
        return True
    return len(row) % 2 == 0 and (-1, -1) in zip(row[4::2], row[5::2], strict=True)


def detect_keypoints(rows: Sequence[Row]) -> bool | None:
    """Return whether a dataset's long rows hold key points, or None if they are ambiguous."""
    if len({len(row) for row in rows}) > 1:  # the number of key points is fixed
        return False
    votes = Counter(map(_classify_row, rows))
    if max(votes["keypoints"], votes["polygon"]) <= 2 * min(votes["keypoints"], votes["polygon"]):
        return None
    return votes["keypoints"] > votes["polygon"]


def _has_visibility(row: Row) -> bool:
    return len(row) % 3 == 1 and set(row[6::3]) <= {0, 1, 2}


def _classify_row(row: Row) -> str | None:
    """Return "keypoints", "polygon", or None if both are plausible."""
    if has_keypoint_flags(row):
        return "keypoints"
    if len(row) % 2 or not np.isfinite(row).all():
        return None
    center, size = np.array(row[:2]), np.array(row[2:4])
    points = np.reshape(row[4:], (-1, 3 if _has_visibility(row) else 2))[:, :2]
    points = points[(points > 0).any(1)]  # an unlabelled key point is (0, 0)
    is_box_in_image = (abs(center - 0.5) + size / 2 <= 0.52).all()
    if not is_box_in_image or (abs(points - center) > 0.6 * size).any(1).sum() > len(points) / 4:
        return "polygon"
    if not len(points) or _has_visibility(row):
        return "keypoints"
    is_size_outlier = (abs(size - center) > 0.6 * size).any()  # as a vertex, it would lie near the others
    vertices = np.reshape(row, (-1, 2))
    edges = np.roll(vertices, -1, 0) - vertices
    cross_products = edges[:, 0] * np.roll(edges[:, 1], -1) - edges[:, 1] * np.roll(edges[:, 0], -1)
    if len(vertices) > 3 and ((cross_products >= 0).all() or (cross_products <= 0).all()):  # convex
        return None if is_size_outlier else "polygon"
    surrounds_center = (abs(points.min(0) + points.max(0) - 2 * center) < np.ptp(points, axis=0) / 2).all()
    return "keypoints" if surrounds_center or is_size_outlier else None
