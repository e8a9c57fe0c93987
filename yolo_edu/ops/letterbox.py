"""Letterboxing: resizing and padding an image to the network's input size, and mapping boxes both ways."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import cv2
import numpy as np

from yolo_edu.images import Image
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.errors import InputError

__all__ = ["LetterboxResult", "LetterboxTransform", "compute_letterbox", "letterbox"]

LetterboxMode = Literal["full", "minimal", "stretch"]
PAD_COLOR = (114, 114, 114)


@dataclass(frozen=True)
class LetterboxTransform:
    """The scale and padding that map a source image to a canvas. All fields are in pixels."""

    source_hw: tuple[int, int]
    resized_hw: tuple[int, int]
    canvas_hw: tuple[int, int]
    top: int  # the padding above the resized image
    left: int

    @property
    def scale_xy(self) -> tuple[float, float]:
        """The effective scale of each axis, after the sides were rounded to whole pixels."""
        return self.resized_hw[1] / self.source_hw[1], self.resized_hw[0] / self.source_hw[0]

    def to_canvas(self, boxes_xyxy: Floats) -> Floats:
        """Map `boxes_xyxy`, (..., 4), from source pixels to canvas pixels: scale, then add the padding."""
        return boxes_xyxy * np.tile(self.scale_xy, 2) + np.tile((self.left, self.top), 2)

    def to_source(self, boxes_xyxy: Floats) -> Floats:
        """Invert `to_canvas`: subtract the padding, then divide by the scale."""
        return (boxes_xyxy - np.tile((self.left, self.top), 2)) / np.tile(self.scale_xy, 2)


class LetterboxResult(NamedTuple):
    image: Image
    transform: LetterboxTransform


def letterbox(
    image: Image,
    size: int | tuple[int, int] = 640,
    *,
    mode: LetterboxMode = "full",
    upscale: bool = True,
    stride: int = 32,
    color: tuple[int, int, int] = PAD_COLOR,
) -> LetterboxResult:
    """Resize and pad `image` to `size`, a side or (height, width). See `compute_letterbox` for options."""
    source_hw = image.shape[0], image.shape[1]
    size_hw = (size, size) if isinstance(size, int) else size
    transform = compute_letterbox(source_hw, size_hw, mode=mode, upscale=upscale, stride=stride)
    return LetterboxResult(apply_letterbox(image, transform, color), transform)


def compute_letterbox(
    source_hw: tuple[int, int],
    size_hw: tuple[int, int],
    *,
    mode: LetterboxMode = "full",
    upscale: bool = True,
    stride: int = 32,
) -> LetterboxTransform:
    """Compute the transform from `source_hw` to `size_hw`, both (height, width) in pixels.

    `mode` "full" keeps the aspect ratio and pads to `size_hw`; "minimal" pads only to the next multiple of
    `stride`; "stretch" scales each axis independently. With `upscale=False`, the scale is at most 1.
    """
    _validate_options(source_hw, size_hw, mode, stride)
    scale_hw = np.divide(size_hw, source_hw)
    if mode != "stretch":
        scale_hw[:] = scale_hw.min()
    if not upscale:
        scale_hw = scale_hw.clip(max=1)
    height, width = (max(1, round(side)) for side in scale_hw * source_hw)
    if mode == "minimal":
        size_hw = (height + -height % stride, width + -width % stride)
    return compute_centered_padding(source_hw, (height, width), size_hw)


def compute_centered_padding(
    source_hw: tuple[int, int], resized_hw: tuple[int, int], canvas_hw: tuple[int, int]
) -> LetterboxTransform:
    """Center `resized_hw` on `canvas_hw`. An odd pixel of padding goes to the bottom or the right."""
    top, left = (canvas_hw[0] - resized_hw[0]) // 2, (canvas_hw[1] - resized_hw[1]) // 2
    return LetterboxTransform(source_hw, resized_hw, canvas_hw, top, left)


def apply_letterbox(
    image: Image, transform: LetterboxTransform, color: tuple[int, int, int] = PAD_COLOR
) -> Image:
    """Resize `image` and pad it with `color`, as `transform` specifies."""
    resized = resize_image(image, transform.resized_hw)
    bottom = transform.canvas_hw[0] - transform.resized_hw[0] - transform.top
    right = transform.canvas_hw[1] - transform.resized_hw[1] - transform.left
    padding = transform.top, bottom, transform.left, right
    return np.asarray(cv2.copyMakeBorder(resized, *padding, cv2.BORDER_CONSTANT, value=color))


def resize_image(image: Image, size_hw: tuple[int, int]) -> Image:
    """Resize bilinearly to `size_hw`. Halves `image` first, since a scale below 1/2 would skip thin lines."""
    height, width = size_hw
    while image.shape[0] > 2 * height and image.shape[1] > 2 * width:
        image = np.asarray(cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2)))
    if image.shape[:2] == size_hw:
        return image
    return np.asarray(cv2.resize(image, (width, height)))


def enlarge_image(image: Image, size_hw: tuple[int, int]) -> Image:
    """Resize bicubically to `size_hw`, and apply an unsharp mask: a model has learned only sharp edges."""
    enlarged = cv2.resize(image, size_hw[::-1], interpolation=cv2.INTER_CUBIC)
    blurred = cv2.GaussianBlur(enlarged, (0, 0), size_hw[1] / image.shape[1])  # sigma is one source pixel
    return np.asarray(cv2.addWeighted(enlarged, 2, blurred, -1, 0))


def _validate_options(source_hw: tuple[int, int], size_hw: tuple[int, int], mode: str, stride: int) -> None:
    if mode not in get_args(LetterboxMode):
        raise InputError(f"`mode` must be one of {', '.join(get_args(LetterboxMode))}, got {mode!r}.")
    if min(*source_hw, *size_hw, stride) < 1:
        raise InputError(f"Sizes and stride must be positive, got {source_hw=}, {size_hw=} and {stride=}.")
