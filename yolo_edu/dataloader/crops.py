"""The fast recipe's data: small crops around objects, cut from images that are cached in memory.

A convolutional network takes an input of any size. Where most of an image is background, a crop gives nearly
the same training signal as the whole image, for a fraction of the computation.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from torch.utils.data import DataLoader, Dataset, Sampler

from yolo_edu.dataloader.batch import Sample, collate_samples
from yolo_edu.dataloader.loading import compute_cache_capacity, get_cache_window, load_sample
from yolo_edu.dataloader.transforms import choose_flips, flip_sample
from yolo_edu.ops.boxes import clip_boxes, compute_area
from yolo_edu.ops.letterbox import PAD_COLOR
from yolo_edu.ops.tiling import ResizeConfig
from yolo_edu.structures import Flips, LabelledImage
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.parallel import parallel_imap

MIN_DISTANT_ZOOM = 0.28
REPLAY_CAPACITY = 1024  # false positives


@dataclass(frozen=True)
class CropSettings:
    side: int = 128  # pixels
    batch_size: int = 24
    around_object: float = 0.85  # the probability that a crop is placed on an object, and not at random
    min_visibility: float = 0.5  # a box with a smaller fraction of its area in the crop is dropped
    max_zoom: float = 1.0  # zoom in or out by up to this factor
    lighting: float = 0.0  # change contrast and brightness by up to this fraction
    flips: Flips = "none"
    distant: float = 0.0  # the probability of zooming out further, down to `MIN_DISTANT_ZOOM`
    replay: float = 0.0  # the probability that a crop is placed on a recent false positive instead


class CropWindow(NamedTuple):
    corner_xy: Floats  # (2,): the top-left corner, in pixels of the zoomed image
    zoom: float


def random_crop(sample: Sample, settings: CropSettings, rng: np.random.Generator) -> Sample:
    """Cut a square of `settings.side` pixels, usually around one whole object, with zoom and lighting."""
    return cut_window(sample, choose_window(sample, settings, rng), settings, rng)


def choose_window(
    sample: Sample, settings: CropSettings, rng: np.random.Generator, center_xy: Floats | None = None
) -> CropWindow:
    """Place a crop near `center_xy`, (2,) in the sample's pixels. Without it: on an object, or at random."""
    side, zoom = settings.side, settings.max_zoom ** rng.uniform(-1, 1)
    if settings.distant and rng.random() < settings.distant:
        zoom = MIN_DISTANT_ZOOM * (MIN_DISTANT_ZOOM * settings.max_zoom) ** -rng.random()  # to 1 / max_zoom
    boxes = sample.boxes_xyxy * zoom
    max_corner_xy = zoom * np.array(sample.image.shape[1::-1]) - side
    if center_xy is not None:
        corner_xy = zoom * center_xy - side * rng.uniform(0.25, 0.75, 2)
    elif len(boxes) and rng.random() < settings.around_object:
        is_large = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) > side / 16  # smaller ones fit in any crop
        box = boxes[rng.choice(np.flatnonzero(is_large | ~is_large.any()))]
        corner_xy = box[:2] + rng.random(2) * (box[2:] - side - box[:2])
    else:
        corner_xy = rng.random(2) * max_corner_xy
    margin = side / 8  # some crops extend past the image, because inference has gray padding too
    limits = np.minimum(max_corner_xy, 0) - margin, np.maximum(max_corner_xy, 0) + margin
    return CropWindow(corner_xy.clip(*limits).round(), zoom)


def cut_window(
    sample: Sample, window: CropWindow, settings: CropSettings, rng: np.random.Generator
) -> Sample:
    """Return the pixels in `window`, with random lighting, and the boxes that are visible enough."""
    (corner_xy, zoom), side = window, settings.side
    shift_x, shift_y = (zoom - 1) / 2 - corner_xy  # OpenCV counts from a pixel's center, boxes from its edge
    matrix = np.array([[zoom, 0, shift_x], [0, zoom, shift_y]])
    image = cv2.warpAffine(sample.image, matrix, (side, side), borderValue=PAD_COLOR)
    if settings.lighting:
        contrast, brightness = rng.uniform(-settings.lighting, settings.lighting, 2)
        image = cv2.addWeighted(image, 1 + contrast, image, 0, 128 * (brightness - contrast))

    shifted = zoom * sample.boxes_xyxy - np.concatenate([corner_xy, corner_xy])
    clipped = clip_boxes(shifted, width=side, height=side)
    keep = compute_area(clipped) >= settings.min_visibility * compute_area(shifted)
    return Sample(np.asarray(image), clipped[keep], sample.class_ids[keep])


class CropKey(NamedTuple):
    """The index that `CropSampler` yields and `CropDataset` takes."""

    image_index: int
    settings: CropSettings
    rng: np.random.Generator
    center_xy: Floats | None = None


class CropDataset(Dataset[Sample]):
    """Random crops of `images`. At most `capacity` decoded images stay in memory."""

    def __init__(self, images: Sequence[LabelledImage], resize: ResizeConfig) -> None:
        self.images, self.resize = images, resize
        self.capacity = compute_cache_capacity(images, resize)
        self.cache: dict[int, Sample] = {}  # the least recently used comes first
        self.origins: list[tuple[CropKey, CropWindow, dict[str, bool]]] = []  # of the latest batch's crops
        self.false_positives: deque[tuple[int, float, float]] = deque(maxlen=REPLAY_CAPACITY)  # image, x, y

    def __getitem__(self, key: CropKey) -> Sample:
        return self.__getitems__([key])[0]

    def __getitems__(self, keys: list[CropKey]) -> list[Sample]:
        """Return a whole batch, decoding its new images in parallel. `DataLoader` prefers this method."""
        if missing := {key.image_index for key in keys} - self.cache.keys():
            samples = parallel_imap(lambda index: load_sample(self.images[index], self.resize), missing)
            self.cache.update(zip(missing, samples, strict=True))
        self.origins = []
        crops = [self._cut_crop(key) for key in keys]
        while len(self.cache) > self.capacity:
            del self.cache[next(iter(self.cache))]
        return crops

    def record_false_positive(self, crop_index: int, normalized_xy: Floats) -> None:
        """Store a point of the latest batch, in its image's pixels, so that later crops can return to it."""
        key, window, flips = self.origins[crop_index]
        xy = normalized_xy[::-1] if flips["diagonal"] else normalized_xy
        xy = np.where([flips["horizontal"], flips["vertical"]], 1 - xy, xy)
        x, y = ((window.corner_xy + xy * key.settings.side) / window.zoom).tolist()
        self.false_positives.append((key.image_index, x, y))

    def _cut_crop(self, key: CropKey) -> Sample:
        sample = self.cache[key.image_index] = self.cache.pop(key.image_index)
        window = choose_window(sample, key.settings, key.rng, key.center_xy)
        crop = cut_window(sample, window, key.settings, key.rng)
        flips = choose_flips(key.settings.flips, key.rng)
        self.origins.append((key, window, flips))
        return flip_sample(crop, **flips)


class CropSampler(Sampler[list[CropKey]]):
    """Endless batches of keys, from `seed`, `step` and the false positives, so a resumed run repeats them."""

    def __init__(
        self, dataset: CropDataset, get_settings: Callable[[], CropSettings], seed: Sequence[int]
    ) -> None:
        self.dataset, self.get_settings, self.seed = dataset, get_settings, seed
        self.step = 0  # of the next batch
        has_objects = np.array([not image.crowd.all() for image in dataset.images])
        self.foreground, self.background = np.flatnonzero(has_objects), np.flatnonzero(~has_objects)
        spare_capacity = max(dataset.capacity - len(self.foreground), dataset.capacity // 4)
        self.background_capacity = min(len(self.background), spare_capacity)

    def __iter__(self) -> Iterator[list[CropKey]]:
        while True:
            keys = self._draw_keys(self.get_settings(), np.random.default_rng([*self.seed, self.step]))
            self.step += 1
            yield keys

    def _draw_keys(self, settings: CropSettings, rng: np.random.Generator) -> list[CropKey]:
        keys, points = [], self.dataset.false_positives
        for _ in range(min(rng.binomial(settings.batch_size, settings.replay), len(points))):
            image_index, *center_xy = points[rng.integers(len(points))]
            keys.append(CropKey(image_index, settings, rng, np.array(center_xy)))

        # Images without objects get their fraction of the random crops, and none of the crops on objects.
        background_fraction = len(self.background) / len(self.dataset.images)
        probability = (1 - settings.around_object) * background_fraction if len(self.foreground) else 1
        background_count = rng.binomial(settings.batch_size - len(keys), probability)
        foreground_count = settings.batch_size - len(keys) - background_count
        settings = replace(settings, around_object=settings.around_object / max(1 - probability, 1e-9))
        for indices, capacity, count in (
            (self.foreground, self.dataset.capacity - self.background_capacity, foreground_count),
            (self.background, self.background_capacity, background_count),
        ):
            window = get_cache_window(self.step, len(indices), max(capacity, 1))
            chosen = indices.take(rng.integers(window.start, window.stop, count), mode="wrap")
            keys += [CropKey(image_index, settings, rng) for image_index in chosen.tolist()]
        return keys


def build_crop_loader(
    images: Sequence[LabelledImage],
    resize: ResizeConfig,
    get_settings: Callable[[], CropSettings] = CropSettings,
    seed: Sequence[int] = (0,),
) -> DataLoader[Sample]:
    """Return an endless `DataLoader` of crops. `get_settings` is called for each batch."""
    order = np.random.default_rng(seed).permutation(len(images)).tolist()
    dataset = CropDataset([images[index] for index in order], resize)
    return DataLoader(
        dataset, batch_sampler=CropSampler(dataset, get_settings, seed), collate_fn=collate_samples
    )
