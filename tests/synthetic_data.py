"""Small seeded synthetic photos and datasets. Photos with different seeds are not near-duplicates."""

from pathlib import Path

import cv2
import numpy as np

from yolo_edu.structures import AnnotatedDataset, LabelledImage

NAMES = ["nut", "bolt"]


def make_photo(seed, name=None, *, scene=None):
    """Return a 240×180 image of a white nut and a black bolt. `scene` seeds the background, if given."""
    background_rng = np.random.default_rng([0, seed if scene is None else scene])
    background = background_rng.integers(60, 200, (6, 8, 3), np.uint8)
    pixels = cv2.resize(background, (240, 180), interpolation=cv2.INTER_CUBIC)
    rng = np.random.default_rng([1, seed])
    corners = rng.integers((5, 5), (90, 150), (2, 2)) + np.array([(0, 0), (115, 0)])
    boxes = np.hstack([corners, corners + rng.integers(12, 24, (2, 2))])
    for (left, top, right, bottom), intensity in zip(boxes, (255, 0), strict=True):
        pixels[top:bottom, left:right] = intensity
    return LabelledImage(Path(name or f"p{seed}.png"), 240, 180, boxes * 1.0, np.arange(2), pixels=pixels)


def transform_image(image, transform, name):
    """Return a copy with `transform` applied to its pixels. Its boxes are only scaled to the new size."""
    pixels = np.ascontiguousarray(transform(image.read()))
    height, width = pixels.shape[:2]
    boxes_xyxy = image.boxes_xyxy * np.tile((width / image.width, height / image.height), 2)
    return LabelledImage(Path(name), width, height, boxes_xyxy, image.class_ids, pixels=pixels)


def make_clean_dataset(train=10, val=2, test=2):
    """Return a dataset that passes every check, with the given image count in each split."""
    split_seeds = {"train": range(train), "val": range(1000, 1000 + val), "test": range(2000, 2000 + test)}
    splits = {split: [make_photo(seed) for seed in seeds] for split, seeds in split_seeds.items() if seeds}
    return AnnotatedDataset(list(NAMES), splits)


def read_files(directory):
    """Map the relative path of every file under `directory` to its bytes."""
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
