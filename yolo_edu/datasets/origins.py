"""An image's origin, from its file name and EXIF header: the photo that it copies, and its capture time."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from unicodedata import normalize

import PIL.Image
from PIL.ExifTags import IFD, Base

from yolo_edu.structures import LabelledImage

PREVIEW_FILE_NAME = "preview.jpg"  # the contact sheet that `yolo-edu augment` writes; not a dataset image
# Roboflow renames photo.jpg to photo_jpg.rf.<hash>.jpg; `yolo-edu augment` names a copy photo.aug1.jpg.
_COPY_SUFFIXES = re.compile(r"((_[a-z]{3,4})?\.rf\.[0-9a-z]+|\.aug\d+|_aug_?\d\d?)+$", re.IGNORECASE)
# IMG_20240131_093005, "2024-01-31 at 09.30.05", and EXIF's "2024:01:31 09:30:05".
_TIMESTAMP = re.compile(r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,4}(\d\d)\D?(\d\d)\D?(\d\d)")


def format_copy_stem(stem: str, number: int) -> str:
    """Return the stem of an augmented copy. `get_original_stem` is the inverse."""
    return f"{stem}.aug{number}"


def get_original_stem(path: Path) -> str:
    """Return the stem of `path` without the suffixes that mark an augmented copy."""
    return _COPY_SUFFIXES.sub("", path.stem)


def normalize_name(path: Path) -> str:
    """Return the original stem with the case, Unicode form and punctuation normalized."""
    return re.sub(r"[\W_]", "-", normalize("NFC", get_original_stem(path)).casefold())


def read_capture_time(image: LabelledImage) -> datetime | None:
    """Return the timestamp in the file name, or else in the EXIF header.

    The modification time is not used: copying a directory gives every file the same one.
    """
    if timestamp := _parse_timestamp(image.path.stem):
        return timestamp
    if image.pixels is None:
        with suppress(OSError, ValueError, SyntaxError), PIL.Image.open(image.path) as file:
            if "exif" in file.info:  # otherwise Pillow decodes a whole PNG to search for it
                return _parse_timestamp(str(file.getexif().get_ifd(IFD.Exif).get(Base.DateTimeOriginal)))
    return None


def _parse_timestamp(text: str) -> datetime | None:
    with suppress(ValueError):  # the digits are not a valid date
        if match := _TIMESTAMP.search(text):
            return datetime.strptime("".join(match.groups()), "%Y%m%d%H%M%S")
    return None
