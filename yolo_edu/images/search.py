"""Finding the image files below a directory."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from yolo_edu.images.decoders import IMAGE_SUFFIXES

UNSUPPORTED_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dcm", ".dng", ".jxl", ".nef", ".raf", ".tga"})
UNSUPPORTED_MESSAGE = "this kind of image cannot be read, so it was left out. Save it as JPEG or PNG."

logger = logging.getLogger(__name__)


def find_files(directory: Path, _ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield every file below `directory`, sorted, except hidden ones such as macOS's `._photo.jpg`."""
    if (resolved := directory.resolve()) in _ancestors:  # a symbolic link cycle
        return
    template = directory / "name"  # `with_name` is twice as fast as joining paths
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from find_files(template.with_name(entry.name), (*_ancestors, resolved))
        else:
            yield template.with_name(entry.name)


def find_images(directory: Path) -> list[Path]:
    """List the image files below `directory`. Log a warning for each unsupported one, such as raw photos."""
    paths = list(find_files(directory))
    for path in paths:
        if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
            logger.warning("%s: %s", path, UNSUPPORTED_MESSAGE)
    return [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
