"""The classic recipe's data: whole, augmented images, epoch by epoch, as YOLOv5 loads them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch.utils.data import Dataset, Sampler

from yolo_edu.dataloader import transforms
from yolo_edu.dataloader.batch import Sample
from yolo_edu.dataloader.loading import build_cached_loader
from yolo_edu.ops.letterbox import apply_letterbox, compute_centered_padding, compute_letterbox
from yolo_edu.ops.tiling import ResizeConfig
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats, Ints


@dataclass(frozen=True)
class AugmentationSettings:
    """The augmentation keys of YOLOv5's hyp.yaml. The defaults change nothing."""

    mosaic: float = 0.0  # these four are probabilities
    mixup: float = 0.0
    fliplr: float = 0.0
    flipud: float = 0.0
    degrees: float = 0.0  # these five are the limits of `sample_warp_matrix`
    translate: float = 0.0
    scale: float = 0.0
    shear: float = 0.0
    perspective: float = 0.0
    hsv_h: float = 0.0  # these three are the limits of `jitter_hsv`
    hsv_s: float = 0.0
    hsv_v: float = 0.0


class ImageKey(NamedTuple):
    """The index that `EpochSampler` yields and `MosaicDataset` takes."""

    image_index: int
    size_hw: tuple[int, int]
    rng: np.random.Generator  # each sample has its own, so the number of threads changes nothing


class MosaicDataset(Dataset[Sample]):
    """Augmented images whose longer side is `image_size` pixels. `build_cached_loader` explains `cache`."""

    def __init__(
        self,
        images: Sequence[LabelledImage],
        image_size: int,
        settings: AugmentationSettings,
        cache: str | None = None,
    ) -> None:
        self.images, self.image_size, self.settings = images, image_size, settings
        self.resize = ResizeConfig((image_size, image_size))
        self.load_index = build_cached_loader(images, self.resize, cache)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, key: ImageKey) -> Sample:
        """Return a mosaic or a letterboxed image of `key.size_hw`, after a warp, HSV jitter and flips."""
        (index, size_hw, rng), settings = key, self.settings
        if rng.random() < settings.mosaic:
            sample = self._load_mosaic(index, rng)
            if rng.random() < settings.mixup:
                second = self._load_mosaic(int(rng.integers(len(self))), rng)
                sample = transforms.apply_mixup(sample, second, rng)
        else:
            image, boxes, class_ids = self.load_index(index)
            padding = compute_centered_padding(image.shape[:2], image.shape[:2], size_hw)
            sample = Sample(apply_letterbox(image, padding), padding.to_canvas(boxes), class_ids)
            sample = self._warp_sample(sample, size_hw, rng)
        image = transforms.jitter_hsv(sample.image, (settings.hsv_h, settings.hsv_s, settings.hsv_v), rng)
        horizontal, vertical = rng.random() < settings.fliplr, rng.random() < settings.flipud
        return transforms.flip_sample(sample._replace(image=image), horizontal=horizontal, vertical=vertical)

    def _load_mosaic(self, index: int, rng: np.random.Generator) -> Sample:
        indices = rng.permutation([index, *rng.integers(len(self), size=3)]).tolist()
        mosaic = transforms.build_mosaic([*map(self.load_index, indices)], self.image_size, rng)
        return self._warp_sample(mosaic, self.resize.input_hw, rng)

    def _warp_sample(self, sample: Sample, size_hw: tuple[int, int], rng: np.random.Generator) -> Sample:
        names = "degrees", "translate", "scale", "shear", "perspective"
        limits = {name: getattr(self.settings, name) for name in names}
        matrix = transforms.sample_warp_matrix(sample.image.shape[:2], size_hw, rng, **limits)
        return transforms.warp_sample(sample, matrix, size_hw)


@dataclass
class EpochSampler(Sampler[list[ImageKey]]):
    """Batches of keys from `step` to its epoch's end. They depend only on `seed`, `step` and the weights."""

    dataset: MosaicDataset
    batch_size: int
    seed: int = 0
    rect: bool = False  # batch images of similar shape, and pad each batch only to a multiple of `stride`
    stride: int = 32
    get_weights: Callable[[], Floats] | None = None  # (images,): sample in proportion to these
    rank: int = 0  # this process loads one sample in every `world_size`
    world_size: int = 1
    step: int = 0  # of the next batch

    def __len__(self) -> int:
        return math.ceil(len(self.dataset) / self.batch_size)

    def __iter__(self) -> Iterator[list[ImageKey]]:
        epoch, first_batch = divmod(self.step, len(self))
        order = self._order_images(epoch)
        for start in range(first_batch * self.batch_size, len(order), self.batch_size):
            indices, step = order[start : start + self.batch_size].tolist(), self.step
            size_hw = self._compute_rect_size(indices) if self.rect else self.dataset.resize.input_hw
            self.step += 1
            yield [
                ImageKey(
                    indices[row % len(indices)], size_hw, np.random.default_rng([self.seed, step, row, 1])
                )
                for row in range(self.rank, max(len(indices), self.world_size), self.world_size)
            ]

    def _order_images(self, epoch: int) -> Ints:
        rng, count = np.random.default_rng([self.seed, epoch]), len(self.dataset)
        if self.rect:
            return np.argsort([image.height / image.width for image in self.dataset.images], kind="stable")
        if self.get_weights is None:
            return rng.permutation(count)
        weights = self.get_weights()
        return rng.choice(count, count, p=weights / weights.sum())

    def _compute_rect_size(self, indices: list[int]) -> tuple[int, int]:
        images, size_hw = [self.dataset.images[index] for index in indices], self.dataset.resize.input_hw
        canvases_hw = [
            compute_letterbox(
                (image.height, image.width), size_hw, mode="minimal", stride=self.stride
            ).canvas_hw
            for image in images
        ]
        return max(height for height, _ in canvases_hw), max(width for _, width in canvases_hw)
