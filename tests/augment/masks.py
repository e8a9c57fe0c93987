"""Locate objects in augmented images."""

import numpy as np


def compute_mask_box(mask):
    ys, xs = np.nonzero(mask)
    return np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
