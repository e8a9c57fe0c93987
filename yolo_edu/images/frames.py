"""Reading the frames of an animation, or the pages of a TIFF."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from PIL import TiffImagePlugin

from yolo_edu.images import Image, convert_pil_image
from yolo_edu.images.decoders import DECODER_ERRORS, open_image

_MULTI_FRAME_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")  # besides TIFF; an MPO's other frames are previews
_SUBFILE_TYPE_TAG, _THUMBNAIL_OR_MASK = 254, 0b101


def list_frame_indices(path: Path) -> list[int]:
    """List the indices of an animation's frames or a TIFF's pages, without thumbnails; [0] for a still."""
    with open_image(path) as pil_image:
        if not isinstance(pil_image, TiffImagePlugin.TiffImageFile):
            frame_count = getattr(pil_image, "n_frames", 1) if pil_image.format in _MULTI_FRAME_FORMATS else 1
            return list(range(frame_count))
        indices = [0]
        for index in count(1):
            try:
                with suppress(SyntaxError):  # a mask's pixel format is unknown to Pillow
                    pil_image.seek(index)
            except EOFError:
                break
            except DECODER_ERRORS:  # reading this page reports the error
                return [*indices, index]
            if not pil_image.tag_v2.get(_SUBFILE_TYPE_TAG, 0) & _THUMBNAIL_OR_MASK:
                indices.append(index)
        return indices


def read_frames(path: Path, indices: list[int]) -> Iterator[Image]:
    """Decode the frames at `indices` in one pass, since a frame can depend on all earlier ones."""
    with open_image(path) as pil_image:
        for index in indices:
            pil_image.seek(index)
            yield convert_pil_image(pil_image)


def read_frame_rate(path: Path) -> float | None:
    """Return an animation's frames per second from its first frame's duration, or None if it has none."""
    with open_image(path) as pil_image:
        if pil_image.format in ("WEBP", "AVIF"):
            pil_image.load()  # sets the duration
        milliseconds = pil_image.info.get("duration")
        return 1000 / milliseconds if milliseconds else None
