"""All the boxes of many images as one table, for statistics that would be slow image by image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from yolo_edu.structures import AnnotatedDataset, LabelledImage
from yolo_edu.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class BoxTable:
    """One row for each of N boxes."""

    images: Sequence[LabelledImage]
    image_index: Ints  # (N,) into `images`
    image_wh: Floats  # (N, 2)
    boxes_xyxy: Floats  # (N, 4)
    class_ids: Ints  # (N,)

    @classmethod
    def from_images(cls, images: Sequence[LabelledImage]) -> Self:
        image_index = np.repeat(np.arange(len(images)), [len(image.class_ids) for image in images])
        sizes = np.array([(image.width, image.height) for image in images], float).reshape(-1, 2)
        boxes = np.concatenate([np.zeros((0, 4)), *(image.boxes_xyxy for image in images)])
        class_ids = np.concatenate([np.zeros(0, int), *(image.class_ids for image in images)])
        return cls(images, image_index, sizes[image_index], boxes, class_ids)

    @property
    def normalized_xyxy(self) -> Floats:
        """(N, 4) corners in normalized coordinates of each box's image."""
        return self.boxes_xyxy / np.tile(self.image_wh, 2)

    def compute_sizes_wh(self, input_size: int | None = None) -> Floats:
        """Return (N, 2) widths and heights in pixels, after letterboxing to `input_size` if it is given."""
        scale = input_size / self.image_wh.max(axis=1, keepdims=True) if input_size else 1
        return (self.boxes_xyxy[:, 2:] - self.boxes_xyxy[:, :2]) * scale


def list_images(dataset: AnnotatedDataset) -> list[LabelledImage]:
    """Return the images of every split."""
    return [image for images in dataset.splits.values() for image in images]


def count_classes(dataset: AnnotatedDataset) -> dict[str, Ints]:
    """For each split that has images, the box count of each class."""
    return {
        split: np.bincount(BoxTable.from_images(images).class_ids, minlength=len(dataset.names))
        for split, images in dataset.splits.items()
        if images
    }
