"""A sample, a batch, and the collate function that turns the one into the other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from yolo_edu.images import Image, preprocess_images
from yolo_edu.ops.boxes import normalize_boxes, xyxy_to_cxcywh
from yolo_edu.utils.arrays import Floats, Ints


class Sample(NamedTuple):
    """One training image and its N ground-truth boxes."""

    image: Image  # (height, width, 3), RGB, uint8
    boxes_xyxy: Floats  # (N, 4), in pixels
    class_ids: Ints  # (N,)


class Batch(NamedTuple):
    """What the network and the criterion take."""

    images: Tensor  # (batch, 3, height, width), RGB from 0 to 1
    targets: Tensor  # (N, 6): image index, class id, normalized cxcywh

    def to(self, device: torch.device) -> Batch:
        """Copy both tensors to `device`."""
        return Batch(self.images.to(device), self.targets.to(device))


def collate_samples(samples: Sequence[Sample]) -> Batch:
    """Stack images of one size. Their box counts differ, so each target row starts with its image's index."""
    pixels, boxes_xyxy, class_ids = zip(*samples, strict=True)
    images, (height, width) = preprocess_images(np.stack(pixels)), pixels[0].shape[:2]
    image_index = np.repeat(range(len(samples)), [len(ids) for ids in class_ids])
    boxes_cxcywh = normalize_boxes(xyxy_to_cxcywh(np.concatenate(boxes_xyxy)), width=width, height=height)
    targets = np.column_stack([image_index, np.concatenate(class_ids), boxes_cxcywh])
    return Batch(torch.from_numpy(images), torch.from_numpy(targets).float())
