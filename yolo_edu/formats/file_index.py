"""Match label files to their images, and look up the split of a file.

Annotation tools differ in where they store images, and record paths from the annotator's computer. Files are
therefore matched by *key*: the normalized path, without its suffix and without directories such as `images`
and `labels`. `images/Valid/A.JPG` and `labels/val/a.txt` both have the key `("val", "a")`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize
from urllib.parse import unquote

from yolo_edu.formats.split_names import (
    CONTENT_NAME_PATTERN,
    SPLITS,
    PathKey,
    assign_directory_splits,
    parse_split_name,
)
from yolo_edu.images.decoders import IMAGE_SUFFIXES

CLASS_LIST_NAMES = ("classes.txt", "labels.txt", "predefined_classes.txt")
_UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}(?:-|__)")  # Label Studio adds it to the names of label files
_VISUALIZATION_DIRECTORY = re.compile(
    r"(?i)visuali[sz]|preview|overlay|thumbnail|^segmentation(class|object)|^masks?$|(^|[_ -])vi[sz]($|[_ -])"
)


class FileIndex:
    """An index of the files below `root`, and of any others that the dataset refers to."""

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        self.root = root
        self.images: list[Path] = []
        self.files: dict[str, list[Path]] = defaultdict(list)  # non-image files, by lowercase suffix
        self._images_by_key: dict[PathKey, list[Path]] = defaultdict(list)
        self._images_by_tail: dict[PathKey, list[Path]] = defaultdict(list)  # by each tail of the key
        for path in files:
            if (suffix := path.suffix.lower()) not in IMAGE_SUFFIXES:
                self.files[suffix].append(path)
                continue
            self.images.append(path)
            key = (*self._get_directory_key(path), _normalize_stem(path.name))
            self._images_by_key[key].append(path)
            for start in range(len(key)):
                self._images_by_tail[key[start:]].append(path)
        directory_keys = {key[:-1] for key in self._images_by_key}
        self._image_directory_keys = directory_keys - {()}
        self._directory_splits = assign_directory_splits(directory_keys)

    def get_split(self, path: Path) -> str | None:
        """Return the split that the nearest ancestor directory of `path` names, if any does."""
        key = self._get_directory_key(path)
        for depth in range(len(key), 0, -1):
            name = key[depth - 1]
            if split := name if name in SPLITS else self._directory_splits.get(key[:depth]):
                return split
        return None

    def find_unassigned_directory(self, path: Path) -> str | None:
        """Return the name of an ancestor directory of `path` that is beside train and names no split."""
        key = self._get_directory_key(path)
        prefixes = (key[: depth + 1] for depth in range(len(key)))
        return next((prefix[-1] for prefix in prefixes if not self._directory_splits.get(prefix, True)), None)

    def has_image_for(self, file: Path) -> bool:
        """Return whether an image has the stem of `file` or, for names such as `test.txt`, its full key."""
        if parse_split_name(file.stem) or file.name.lower() in CLASS_LIST_NAMES:
            return (*self._get_directory_key(file), _normalize_stem(file.stem)) in self._images_by_key
        return (self._resolve_stem(file.stem),) in self._images_by_tail

    def match_by_stem(self, files: list[Path]) -> dict[Path, list[Path]]:
        """Apply `match_images` to label files that are named after their images."""
        return dict(zip(files, self.match_images((file, file.stem) for file in files), strict=True))

    def match_images(
        self, references: Iterable[tuple[Path, str]], split: str | None = None
    ) -> list[list[Path]]:
        """Return the best-matching images for each (label file, image name or path) in `references`.

        An unambiguous reference has one match. An exactly matched image is not offered to partial matches.
        """
        matches = [self._find_images(file, name, split) for file, name in references]
        if all(is_exact for _, is_exact in matches):
            return [images for images, _ in matches]
        exact_images = {images[0] for images, is_exact in matches if is_exact}
        return [
            images if is_exact else [image for image in images if image not in exact_images]
            for images, is_exact in matches
        ]

    def _find_images(self, file: Path, name: str, split: str | None) -> tuple[list[Path], bool]:
        """Return the images whose keys share the longest tail with `name`, and whether it is a full key."""
        *directories, name = name.strip().replace("\\", "/").split("/")
        file_key = self._get_directory_key(file)
        split_key = (split,) if split else ()
        key = (*file_key, *split_key, *_make_key(tuple(directories)), self._resolve_stem(name))
        for start in range(len(key)):
            if images := self._images_by_key.get(key[start:]):
                return _break_tie(images, file, name), True
            if (
                images := self._images_by_tail.get(key[start:])
            ) and file_key not in self._image_directory_keys:
                return _break_tie(images, file, name), False
        return [], False

    def _resolve_stem(self, name: str) -> str:
        """Return the normalized stem of `name`, undoing a web tool's URL encoding and prefix if necessary."""
        if ((stem := _normalize_stem(name)),) in self._images_by_tail:
            return stem
        stem = _normalize_stem(re.split(r"[/\\]|\?d=", unquote(name))[-1])
        return stem if (stem,) in self._images_by_tail else _UPLOAD_PREFIX.sub("", stem)

    def _get_directory_key(self, path: Path) -> PathKey:
        return _make_relative_key(self.root.parts, path.parts[:-1])


def is_visualization_directory(name: str) -> bool:
    """Return whether `name` is one that tools give to a directory of rendered annotations or masks."""
    return bool(_VISUALIZATION_DIRECTORY.search(name))


def _break_tie(images: list[Path], file: Path, name: str) -> list[Path]:
    """Prefer images outside visualization directories, then the exact `name`, then siblings of `file`."""
    if len(images) > 1:
        images = [
            image
            for image in images
            if image.parent == file.parent or not is_visualization_directory(image.parent.name)
        ] or images
        images = [image for image in images if name in (image.name, image.stem)] or images
        images = [image for image in images if image.parent == file.parent] or images
    return images


@lru_cache(4096)
def _make_relative_key(root_parts: tuple[str, ...], parts: tuple[str, ...]) -> PathKey:
    return _make_key(parts[len(root_parts) :] if parts[: len(root_parts)] == root_parts else parts)


@lru_cache(4096)
def _make_key(directories: tuple[str, ...]) -> PathKey:
    return tuple(
        parse_split_name(name) or _normalize_stem(name)
        for name in directories
        if name != "." and not re.fullmatch(CONTENT_NAME_PATTERN, name.lower())
    )


def _normalize_stem(name: str) -> str:
    """Remove image suffixes, lowercase and apply NFC: Windows ignores case, and macOS decomposes accents."""
    name = normalize("NFC", name).lower()
    while name[(dot_index := name.rfind(".")) :] in IMAGE_SUFFIXES:
        name = name[:dot_index]
    return name
