"""The minimum size of an object that the model can learn, in input pixels."""

from yolo_edu.utils.arrays import Bools, Floats

MIN_LONG_SIDE = 8  # the stride of P3
MIN_SHORT_SIDE = 2.5  # the smallest anchor is 10 px wide, and matches boxes down to a quarter of that


def is_too_small(sizes_wh: Floats) -> Bools:
    """Return an (N,) mask of the (N, 2) box sizes that are below either minimum."""
    return (sizes_wh.max(axis=1) < MIN_LONG_SIDE) | (sizes_wh.min(axis=1) < MIN_SHORT_SIDE)
