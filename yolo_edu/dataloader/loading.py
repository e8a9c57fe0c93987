"""Decoding a labelled image at the model's scale, and caching the result."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from threading import get_ident

import numpy as np

from yolo_edu.dataloader.batch import Sample
from yolo_edu.ops.boxes import xyxy_to_xywh
from yolo_edu.ops.letterbox import LetterboxTransform, resize_image
from yolo_edu.ops.tiling import ResizeConfig
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats, Ints
from yolo_edu.utils.files.temporary import make_scratch_directory

MAX_CACHE_BYTES = 1_500_000_000  # for decoded images; a larger dataset is decoded again as needed


def load_sample(image: LabelledImage, resize: ResizeConfig) -> Sample:
    """Decode `image`, and scale it and its boxes by `resize`. Crowd boxes are not training targets."""
    source_hw = image.height, image.width
    resized_hw = resize.compute_resized_hw(source_hw)
    boxes = LetterboxTransform(source_hw, resized_hw, resized_hw, top=0, left=0).to_canvas(image.boxes_xyxy)
    # A large JPEG is decoded at a reduced size, by a factor that divides both sides, so that no box shifts.
    factors = [factor for factor in (8, 4, 2) if 2 * factor * max(resized_hw) <= max(source_hw)]
    min_size = min(source_hw) // math.gcd(*source_hw, max(factors, default=1))
    pixels = np.ascontiguousarray(resize_image(image.read(min_size), resized_hw))
    return Sample(pixels, boxes[~image.crowd], image.class_ids[~image.crowd])


def collect_object_sizes(images: Sequence[LabelledImage]) -> tuple[Floats, Ints]:
    """Return each target's width and height, (N, 2), and its image's longer side, (N,), in source pixels."""
    boxes_xyxy = np.concatenate([image.boxes_xyxy for image in images])
    sides = [max(image.width, image.height) for image in images]
    image_side = np.repeat(sides, [len(image.class_ids) for image in images])
    is_target = ~np.concatenate([image.crowd for image in images])
    return xyxy_to_xywh(boxes_xyxy[is_target])[:, 2:], image_side[is_target]


def compute_cache_capacity(images: Sequence[LabelledImage], resize: ResizeConfig) -> int:
    """Return how many of `images` fit in `MAX_CACHE_BYTES` once they are decoded and resized."""
    sizes_hw = Counter((image.height, image.width) for image in images)
    total_bytes = sum(
        count * 3 * math.prod(resize.compute_resized_hw(size)) for size, count in sizes_hw.items()
    )
    return min(len(images), max(1, MAX_CACHE_BYTES * len(images) // total_bytes))


def get_cache_window(step: int, image_count: int, capacity: int) -> range:
    """Return the indices, modulo `image_count`, that `step` samples from with `capacity` cached images.

    The window grows by 8 images a step, so training starts at once. When the cache is full, it slides.
    """
    if (size := 8 * (step + 1)) <= capacity:
        return range(size)
    start = 0 if capacity >= image_count else (size - capacity) // 4
    return range(start, start + capacity)


def build_cached_loader(
    images: Sequence[LabelledImage], resize: ResizeConfig, mode: str | None
) -> Callable[[int], Sample]:
    """Return `load_sample` by index. `mode` "ram" or "disk" caches every image, and None as many as fit."""

    def load_index(index: int) -> Sample:
        return load_sample(images[index], resize)

    if mode != "disk":
        return lru_cache(None if mode == "ram" else compute_cache_capacity(images, resize))(load_index)
    directory = make_scratch_directory()  # removed when it is garbage-collected

    @cache
    def write_cache_file(index: int) -> Path:
        np.savez(path := Path(directory.name, f"{index}-{get_ident()}.npz"), *load_index(index))
        return path

    def read_cache_file(index: int) -> Sample:
        with np.load(write_cache_file(index)) as arrays:
            return Sample(*arrays.values())

    return read_cache_file
