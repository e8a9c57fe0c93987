"""The state that all formats share while writing: the output directory and unique image file names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from shutil import copyfile
from unicodedata import normalize

from yolo_edu.images import read_header, write_image
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.parallel import parallel_map, track_progress

_INVALID_CHARACTER = re.compile(r'[<>:"/\\|?*\x00-\x1f\x85\u2028\u2029\ud800-\udfff]|^[.\s]|\s$|^$')
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".heic", ".heif", ".avif")  # re-encoded as JPEG; others as PNG


class DatasetWriter:
    """A dataset that is being written to the temporary `directory`, which then becomes `final_directory`."""

    def __init__(self, directory: Path, final_directory: Path, with_images: bool = True) -> None:
        self.directory, self.final_directory, self.with_images = directory, final_directory, with_images
        self.renamed_files: list[str] = []
        self.reencoded_files: list[str] = []
        self._created_subdirectories: set[str] = set()
        # subdirectory → normalized stem → use count. `classes.txt` is reserved for the class list.
        self._stem_counts: dict[str, dict[str, int]] = defaultdict(lambda: {"classes": 1})

    def write_text(self, name: str, text: str) -> None:
        """Write `text` to the relative POSIX path `name`, as UTF-8 with LF line endings on every system."""
        if (subdirectory := name.rpartition("/")[0]) not in self._created_subdirectories:
            (self.directory / subdirectory).mkdir(parents=True, exist_ok=True)
            self._created_subdirectories.add(subdirectory)
        with open(f"{self.directory}/{name}", "wb") as file:  # noqa: PTH123 (`Path` doubles the time)
            file.write(text.encode())

    def write_lines(self, name: str, lines: Iterable[str]) -> None:
        """Like `write_text`, with a newline after each of `lines`."""
        self.write_text(name, "".join(f"{line}\n" for line in lines))

    def write_images(
        self, images: list[LabelledImage], subdirectory: str
    ) -> Iterator[tuple[LabelledImage, str]]:
        """Copy or re-encode `images` into `subdirectory`, and yield each with its new file name."""
        (directory := self.directory / subdirectory).mkdir(parents=True, exist_ok=True)
        description, encoding_jobs = f"Writing {subdirectory}", []
        for image in track_progress(images, len(images), description):
            stem, suffix = self._make_unique_stem(image, subdirectory), image.path.suffix
            if self.with_images and _is_portable(image):
                copyfile(image.path, directory / (stem + suffix))
            elif self.with_images:
                suffix = ".jpg" if suffix.lower() in _LOSSY_SUFFIXES else ".png"
                encoding_jobs.append((directory / (stem + suffix), image))
            yield image, stem + suffix
        parallel_map(lambda job: write_image(job[0], job[1].read()), encoding_jobs, description)
        self.reencoded_files += [image.path.name for _, image in encoding_jobs if image.pixels is None]

    def _make_unique_stem(self, image: LabelledImage, subdirectory: str) -> str:
        """Return a stem that is valid on Windows and unique in `subdirectory`, ignoring case."""
        original_stem = image.path.stem
        stem = valid_stem = _INVALID_CHARACTER.sub("_", original_stem)
        counts, key = self._stem_counts[subdirectory], _normalize_case(valid_stem)
        while _normalize_case(stem) in counts:
            counts[key] += 1
            stem = f"{valid_stem}-{counts[key]}"
        counts[_normalize_case(stem)] = 1
        if stem != original_stem:
            self.renamed_files.append(f"{image.path} → {stem}")
        return stem


def get_stem(file_name: str) -> str:
    """Return `file_name` without its last suffix: `a.v1.jpg` and `a.v2.jpg` must not share a label file."""
    return file_name.rpartition(".")[0]


def _is_portable(image: LabelledImage) -> bool:
    """Return whether every program decodes the image's file to the same pixels and orientation."""
    return (
        image.pixels is None
        and image.path.suffix.lower() in (".jpg", ".jpeg", ".png")
        and (image.plain_file or read_header(image.path).plain)
    )


def _normalize_case(stem: str) -> str:
    return normalize("NFC", stem).lower()
