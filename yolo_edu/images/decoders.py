"""Opening an image file with Pillow: the permitted decoders, the size limits and the error messages."""

import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import PIL.Image
from pillow_heif import register_heif_opener

from yolo_edu.utils.errors import InputError

# An allowlist of decoders, applied whatever the file's suffix. The PostScript decoder would execute the file.
SUFFIXES_BY_FORMAT = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png",
    "BMP": ".bmp",
    "GIF": ".gif",
    "PPM": ".pbm .pgm .ppm",
    "HEIF": ".heic .heif .hif",
    "AVIF": ".avif",
    "JPEG2000": ".jp2",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
}
IMAGE_SUFFIXES = frozenset(" ".join(SUFFIXES_BY_FORMAT.values()).split())
MAX_PIXELS = 250_000_000  # a phone's largest photos have 200 million
MAX_FILE_BYTES = 2 * 2**30
DECODER_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    IndexError,
    struct.error,
)

register_heif_opener()
PIL.Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow warns above this value, and raises above twice it
warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)


@contextmanager
def open_image(path: Path | str) -> Iterator[PIL.Image.Image]:
    """Open `path` lazily. A decoder's error, also inside the `with` block, is raised as `InputError`."""
    try:
        with Path(path).open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:  # some decoders read the whole file
                raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES // 2**30} GB.")
            with PIL.Image.open(file, formats=tuple(SUFFIXES_BY_FORMAT)) as pil_image:
                yield pil_image
    except PIL.Image.DecompressionBombError as error:
        limit = f"the limit of {MAX_PIXELS // 10**6} megapixels"
        raise InputError(f"{path} is larger than {limit}. Downscale it, or cut it into tiles.") from error
    except PIL.UnidentifiedImageError as error:
        raise InputError(f"{path} cannot be read as an image: it is corrupt, or is not one.") from error
    except DECODER_ERRORS as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from error
