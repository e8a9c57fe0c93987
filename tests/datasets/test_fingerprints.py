"""The search for similar images."""

import numpy as np
import pytest
from synthetic_data import make_photo

from yolo_edu.datasets.fingerprints import ORIENTATIONS, compute_fingerprint, find_similar_pairs

PHOTOS = [make_photo(seed) for seed in range(40)]


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_similar_pair_has_orientation(orientation):
    transformed = np.ascontiguousarray(orientation.transform_pixels(PHOTOS[7].pixels))
    fingerprints = [
        compute_fingerprint(pixels) for pixels in [*(image.pixels for image in PHOTOS), transformed]
    ]
    [pair] = find_similar_pairs(np.array(fingerprints), 0.9)
    assert (pair.first, pair.second, pair.orientation) == (7, 40, orientation)
    nut_xyxy = orientation.transform_boxes(PHOTOS[7].boxes_xyxy / [240, 180, 240, 180])[0]
    left, top, right, bottom = (nut_xyxy * np.tile(transformed.shape[1::-1], 2)).round().astype(int)
    assert (transformed[top:bottom, left:right] == 255).all()
