"""Box geometry and letterboxing. Images are (height, width, 3) RGB arrays of uint8."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np


def compute_iou(a: Any, b: Any) -> Any:
    """Return the intersection over union of xyxy boxes (..., 4), which are both arrays or both tensors."""
    intersection = (a[..., 2:].clip(max=b[..., 2:]) - a[..., :2].clip(min=b[..., :2])).clip(min=0).prod(-1)
    area_a, area_b = (a[..., 2:] - a[..., :2]).prod(-1), (b[..., 2:] - b[..., :2]).prod(-1)
    return intersection / (area_a + area_b - intersection).clip(min=1e-7)


def cxcywh_to_xyxy(boxes: Any) -> Any:
    corners = boxes[..., [0, 1, 0, 1]]  # a copy, with the center twice
    corners[..., :2] -= boxes[..., 2:] / 2
    corners[..., 2:] += boxes[..., 2:] / 2
    return corners


class LetterboxTransform(NamedTuple):
    source_hw: tuple[int, int]
    resized_hw: tuple[int, int]
    canvas_hw: tuple[int, int]
    top: int
    left: int

    @property
    def scale_xy(self) -> tuple[float, float]:
        return self.resized_hw[1] / self.source_hw[1], self.resized_hw[0] / self.source_hw[0]

    def to_canvas(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        return boxes_xyxy * np.tile(self.scale_xy, 2) + [self.left, self.top] * 2

    def to_source(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        return (boxes_xyxy - [self.left, self.top] * 2) / np.tile(self.scale_xy, 2)


def read_image(path: Any) -> np.ndarray:
    content = Path(path).read_bytes() if Path(path).is_file() else b""  # `cv2.imread` needs ASCII on Windows
    if not content or (image := cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)) is None:
        raise SystemExit(f"{path} is missing or corrupt, or is not an image.")
    return image


def resize_image(image: np.ndarray, size_hw: tuple[int, int]) -> np.ndarray:
    while image.shape[0] > 2 * size_hw[0] and image.shape[1] > 2 * size_hw[1]:  # or thin lines are skipped
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, size_hw[::-1])


def letterbox(image: np.ndarray, size: int) -> tuple[np.ndarray, LetterboxTransform]:
    """Resize `image` to fit a square of `size` pixels, and center it on a gray canvas."""
    height, width = image.shape[:2]
    scale = min(size / height, size / width)
    new_height, new_width = max(1, round(height * scale)), max(1, round(width * scale))
    top, left = (size - new_height) // 2, (size - new_width) // 2
    canvas = np.full((size, size, 3), 114, np.uint8)
    canvas[top : top + new_height, left : left + new_width] = resize_image(image, (new_height, new_width))
    return canvas, LetterboxTransform((height, width), (new_height, new_width), (size, size), top, left)
