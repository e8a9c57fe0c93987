"""Reducing images with more than 8 bits per sample to 8 bits, preserving their contrast."""

import re
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import TiffImagePlugin
from PIL.ImageFile import ImageFile

# Let Pillow parse the headers of floating-point TIFFs that only OpenCV decodes.
for _order, _bits, (_photometric, _channel_count) in product((b"II", b"MM"), (32, 64), ((1, 1), (2, 3))):
    _layout = (_order, _photometric, (3,), 1, (_bits,) * _channel_count, ())
    TiffImagePlugin.OPEN_INFO.setdefault(_layout, ("F", "unsupported"))


def convert_to_uint8(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Reduce gray or color `pixels` of any numeric dtype to 8 bits, preserving contrast.

    Values that fill half of 0..1, 0..255 or 0..65535, or are 8-bit values on that scale, keep the scale.
    Others, such as thermal counts, are min-max normalized over all channels, ignoring isolated outliers.
    """
    import cv2  # slow to import, and 8-bit images do not need it

    values = pixels.astype(np.float32, order="C")
    if not (is_finite := np.isfinite(values)).all():  # NaN marks missing data
        values[~is_finite] = values[is_finite].min() if is_finite.any() else 0
    low, high = float(values.min()), float(values.max())
    if (median := cv2.medianBlur(values, 3)).max() > median.min():  # it has no dead or hot pixels
        lower_fence, upper_fence = 2 * median.min() - median.max(), 2 * median.max() - median.min()
        if low < lower_fence or high > upper_fence:
            inliers = values[(lower_fence <= values) & (values <= upper_fence)]
            low, high = float(inliers.min()), float(inliers.max())

    step = (1 if high <= 1 else 255 if high <= 255 else 65535) / 255  # of one 8-bit level
    level_count = (high - low) / step if low >= 0 and high <= 65535 else 0
    keeps_scale = low == high or level_count >= 128
    if not keeps_scale and level_count >= 1:
        keeps_scale = bool(np.abs((levels := values / step) - np.rint(levels)).max() < 0.001)
    offset, step = (0, step) if keeps_scale else (low, (high - low) / 255)
    return np.rint((values - offset) / step).clip(0, 255).astype(np.uint8)


def has_high_bit_depth(pil_image: PIL.Image.Image) -> bool:
    """Return whether a sample has over 8 bits. Pillow reports 16-bit color as "RGB", and truncates it."""
    if pil_image.mode.startswith(("I", "F")):
        return True
    if not isinstance(pil_image, ImageFile) or not pil_image.tile or not pil_image.fp:
        return False
    if isinstance(pil_image, TiffImagePlugin.TiffImageFile):
        return max(pil_image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, [1])) > 8
    if pil_image.format == "JPEG2000":
        pil_image.fp.seek(0)
        size_segment = re.search(rb"\xff\x4f\xff\x51.{38}(.)", pil_image.fp.read(2**16), re.DOTALL)
        return size_segment is not None and ord(size_segment[1]) > 7  # the bit depth minus 1
    arguments: Any = pil_image.tile[0].args
    if pil_image.format == "PPM":
        return pil_image.mode == "RGB" and isinstance(arguments, tuple) and arguments[1] > 255  # maxval
    return pil_image.format == "PNG" and ";16" in arguments


def reduce_bit_depth(pil_image: PIL.Image.Image) -> PIL.Image.Image:
    """Return an 8-bit copy. OpenCV decodes the file if it is still open, as it does in the C++ detector."""
    import cv2

    pixels: NDArray[Any] | None = None
    if isinstance(pil_image, ImageFile) and pil_image.tile and pil_image.fp:
        index = pil_image.tell()
        with suppress(cv2.error):
            # Pillow decodes a gray stack's later pages without reading the whole file for each.
            if (
                index == 0
                or pil_image.mode in ("RGB", "RGBA")
                or "unsupported" in str(pil_image.tile[0].args)
            ):
                pil_image.fp.seek(0)
                encoded = np.frombuffer(pil_image.fp.read(), np.uint8)
                _, frames = cv2.imdecodemulti(encoded, cv2.IMREAD_UNCHANGED, None, (index, index + 1))
                pixels = frames[0] if frames else None
    if pixels is None:
        pixels = np.asarray(pil_image)
    elif pixels.ndim == 3:
        pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]  # from BGR or BGRA
    if pixels.shape[2:] != (4,):
        return PIL.Image.fromarray(pixels if pixels.dtype == np.uint8 else convert_to_uint8(pixels))
    alpha = cv2.convertScaleAbs(pixels[..., 3], alpha=1 / 257 if pixels.dtype == np.uint16 else 255)
    return PIL.Image.fromarray(np.dstack([convert_to_uint8(pixels[..., :3]), alpha]))
