"""From a YOLO-format directory to batches of random crops."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from .boxes import compute_iou, cxcywh_to_xyxy, letterbox, read_image

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it contacts the network
import albumentations as A

Labels = list[tuple[Path, str]]  # each image's path, and its label file's text


class LabelledImage(NamedTuple):
    pixels: np.ndarray
    boxes_xyxy: np.ndarray  # (N, 4), in pixels
    class_ids: np.ndarray

    def read(self) -> np.ndarray:
        return self.pixels


def read_labels(image_directory: Path, class_count: int) -> Labels:
    """Read each image's label file: under `labels` in place of `images`, or else beside the image."""
    labels, pattern = [], r"(\d+)(\.0*)?(\s+([01]|[01]?\.\d+|\d(\.\d+)?[eE](-\d+|\+00))){4}"
    for path in sorted(image_directory.absolute().rglob("[!.]*")):
        if path.suffix.lower() in (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"):
            bases = Path("/labels/".join(path.as_posix().rsplit("/images/", 1))), path
            files = [f for base in bases for end in (".txt", ".TXT") if (f := base.with_suffix(end)).exists()]
            labels.append((path, text := files[0].read_text("utf-8-sig", "replace") if files else ""))
            for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
                if line and not ((row := re.fullmatch(pattern, line)) and int(row[1]) < class_count):
                    expected = f"a class id below {class_count} and 4 numbers from 0 to 1"
                    raise SystemExit(f"{files[0]}, line {number}: expected {expected}, got {line!r}.")
    if not any(text.strip() for _, text in labels):
        raise SystemExit(f"Expected a directory of images with YOLO labels at {image_directory}, found none.")
    return labels


@lru_cache(maxsize=1024)  # 1.3 GB at 640 px
def load_image(path: Path, label_text: str, size: int) -> LabelledImage:
    canvas, transform = letterbox(read_image(path), size)
    rows = np.array(label_text.split(), float).reshape(-1, 5)  # class id, then normalized cxcywh
    boxes_xyxy = cxcywh_to_xyxy(rows[:, 1:]) * np.tile(transform.source_hw[::-1], 2)
    return LabelledImage(canvas, transform.to_canvas(boxes_xyxy), rows[:, 0])


def random_crop(image: LabelledImage, side: int, augment: Any, rng: np.random.Generator) -> LabelledImage:
    """Cut a square of `side` pixels, usually around one object. Boxes under half visible are dropped."""
    corner = np.round(rng.random(2) * (len(image.pixels) - side))
    if len(image.boxes_xyxy) and rng.random() < 0.85:
        box = rng.choice(image.boxes_xyxy)
        corner = np.round(box[:2] + rng.random(2) * (box[2:] - side - box[:2]))
    pixels = cv2.warpAffine(image.pixels, np.c_[np.eye(2), -corner], (side, side), borderValue=[114] * 3)
    boxes = image.boxes_xyxy - np.tile(corner, 2)
    keep = compute_iou(boxes, boxes.clip(0, side)) > 0.5
    crop = augment(image=pixels, bboxes=boxes[keep].clip(0, side), ids=image.class_ids[keep])
    return LabelledImage(crop["image"], np.reshape(crop["bboxes"], (-1, 4)), np.array(crop["ids"]))


def build_loader(labels: Labels, size: int, crop_size: int, flips: str, seed: int) -> DataLoader[Any]:
    """Return one epoch: 16 batches of new crops, cut from images that are letterboxed to `size`."""
    rng, batch_size = np.random.default_rng(seed), max(4, 200_000 // crop_size**2)
    flip = {"horizontal": A.HorizontalFlip(), "all": A.D4()}.get(flips, A.NoOp())
    augment = A.Compose([flip, A.RandomBrightnessContrast()], A.BboxParams("pascal_voc", ["ids"]), seed=seed)
    images = (load_image(*labels[index], size) for index in rng.integers(len(labels), size=16 * batch_size))
    crops = [random_crop(image, int(crop_size * rng.uniform(0.85, 1.2)), augment, rng) for image in images]
    return DataLoader(PhotoDataset(crops, crop_size), batch_size, collate_fn=collate_items)


class PhotoDataset(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """An item is pixels (3, size, size) from 0 to 1, and rows (N, 5): class id, then normalized cxcywh."""

    def __init__(self, images: list[Any], size: int) -> None:
        self.images, self.size = images, size

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        photo = self.images[index]
        canvas, transform = letterbox(photo.read(), self.size)
        top_left, bottom_right = np.hsplit(transform.to_canvas(photo.boxes_xyxy) / self.size, 2)
        rows = np.column_stack([photo.class_ids, (top_left + bottom_right) / 2, bottom_right - top_left])
        return torch.from_numpy(canvas).permute(2, 0, 1) / 255, torch.from_numpy(rows).float()


def collate_items(items: list[tuple[torch.Tensor, torch.Tensor]]) -> tuple[torch.Tensor, torch.Tensor]:
    """Return images (batch, 3, size, size) and targets (N, 6): each row with its image's index in front."""
    targets = [torch.cat([torch.full((len(rows), 1), i), rows], dim=1) for i, (_, rows) in enumerate(items)]
    return torch.stack([pixels for pixels, _ in items]), torch.cat(targets)
