"""Reading and writing images. In memory, an `Image` is upright RGB, uint8, of shape (height, width, 3)."""

import struct
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.Image import Transpose

from yolo_edu.images.bit_depth import has_high_bit_depth, reduce_bit_depth
from yolo_edu.images.decoders import open_image
from yolo_edu.images.jpeg import open_unterminated_jpeg
from yolo_edu.utils.arrays import Floats

__all__ = ["read_image", "write_image"]

Image = NDArray[np.uint8]

_ORIENTATION_TAG = 0x0112
# `ImageOps.exif_transpose` has this table, but it also rewrites the tags, and raises if one is malformed.
_TRANSPOSE_BY_ORIENTATION = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
_ROTATED_BY_DECODER = ("HEIF", "TIFF")


class ImageHeader(NamedTuple):
    """The properties of an image file that can be read without decoding it."""

    width: int  # after EXIF rotation
    height: int
    orientation: int  # EXIF's: 1 is upright, 2 to 4 are flipped or rotated by 180°, and 5 to 8 swap the axes
    plain: bool  # an upright, opaque, 8-bit JPEG or PNG, which every decoder reads identically


def read_image(path: Path | str, min_size: int | None = None) -> Image:
    """Decode `path` as a viewer shows it: EXIF-rotated, with transparency composited on white.

    With `min_size`, a JPEG is decoded faster at 1/2, 1/4 or 1/8 scale if both sides keep that many pixels.
    """
    with open_image(path) as pil_image:
        is_jpeg = pil_image.format in ("JPEG", "MPO")
        if min_size and is_jpeg:
            pil_image.draft(None, (min_size, min_size))
        try:
            return convert_pil_image(pil_image)
        except OSError:
            if not is_jpeg:
                raise
            return convert_pil_image(open_unterminated_jpeg(Path(path).read_bytes()))


def read_header(path: Path) -> ImageHeader:
    """Return the size that `read_image` would return for `path`, and how its pixels are stored."""
    with open_image(path) as pil_image:
        width, height = pil_image.size
        orientation = _read_orientation(pil_image)
        if orientation > 4 and pil_image.format not in _ROTATED_BY_DECODER:
            width, height = height, width
        is_plain = pil_image.format in ("JPEG", "MPO", "PNG") and pil_image.mode in ("RGB", "L", "P", "1")
        is_plain = is_plain and orientation == 1 and not pil_image.has_transparency_data
        return ImageHeader(width, height, orientation, is_plain and not has_high_bit_depth(pil_image))


def convert_pil_image(pil_image: PIL.Image.Image) -> Image:
    """Convert `pil_image` to upright 8-bit RGB, as `read_image` does for a file."""
    orientation = 1 if pil_image.format in _ROTATED_BY_DECODER else _read_orientation(pil_image)
    if has_high_bit_depth(pil_image):
        pil_image = reduce_bit_depth(pil_image)
    if orientation != 1:
        pil_image = pil_image.transpose(_TRANSPOSE_BY_ORIENTATION[orientation])
    if pil_image.has_transparency_data:
        background = PIL.Image.new("RGBA", pil_image.size, "white")
        pil_image = PIL.Image.alpha_composite(background, pil_image.convert("RGBA"))
    return _copy_to_array(pil_image if pil_image.mode == "RGB" else pil_image.convert("RGB"))


def write_image(path: Path, image: Image) -> None:
    """Save `image` in the format that the suffix of `path` names."""
    PIL.Image.fromarray(image).save(path, quality=92, compress_level=1)


def preprocess_images(images: Image, order: Literal["K", "C"] = "K") -> Floats:
    """Convert uint8 RGB `images`, (batch, height, width, 3), to float32 in 0..1, (batch, 3, height, width).

    The memory `order` "K" stays channels-last, which trains fastest. "C" is contiguous, as ONNX requires.
    """
    return np.divide(images.transpose(0, 3, 1, 2), 255, dtype=np.float32, order=order)


def _copy_to_array(pil_image: PIL.Image.Image) -> Image:
    """Copy a few rows at a time, because `np.array(pil_image)` copies the whole image twice."""
    width, height = pil_image.size
    image, row_count = np.empty((height, width, 3), np.uint8), 2**16 // width + 1
    for top in range(0, height, row_count):
        bottom = min(top + row_count, height)
        image[top:bottom] = np.asarray(pil_image.crop((0, top, width, bottom)))
    return image


def _read_orientation(pil_image: PIL.Image.Image) -> int:
    try:
        tags = PIL.Image.Image.getexif(pil_image)  # a PNG's own `getexif` would decode every pixel
    except SyntaxError, struct.error:  # viewers ignore corrupt EXIF data
        return 1
    orientation = pil_image.info.get("original_orientation") or tags.get(_ORIENTATION_TAG)  # HEIC, or others
    return int(orientation) if orientation in _TRANSPOSE_BY_ORIENTATION else 1
