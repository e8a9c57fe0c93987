"""A detector's output for one image, and its text, JSON and image representations."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, overload
from unicodedata import normalize

import numpy as np
import PIL.Image
from PIL.ExifTags import Base as ExifTag

from yolo_edu.images import Image
from yolo_edu.inference.drawing import draw_boxes
from yolo_edu.inference.sources import Frame
from yolo_edu.structures import Detections
from yolo_edu.utils.arrays import Bools, Ints
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files import atomic_file
from yolo_edu.utils.keywords import format_suggestion, raise_unknown_attribute, suggest_keywords

__all__ = ["Detection", "Result"]

MAX_DISPLAY_SIZE = 960  # pixels
EDGE_NAMES = ("left", "top", "right", "bottom")
IMAGE_SIGNATURE = "Detections drawn by yolo-edu"  # in EXIF. `save` never replaces a file without it


class Detection(NamedTuple):
    """One detected object."""

    name: str
    score: float
    box: tuple[float, ...]  # left, top, right, bottom, in pixels
    class_id: int

    if not TYPE_CHECKING:  # type: ignore[misc]  # so that type checkers still report an unknown attribute

        def __getattr__(self, name):
            note = " One image gives one `Result`, not a list, so `result[0]` is its first detection."
            raise_unknown_attribute(self, name, note)


@dataclass(frozen=True, eq=False, repr=False)
class Result(Detections):
    """`Detections`, with the class names and the image that they refer to. Each item is a `Detection`."""

    names: list[str]
    image: Image
    frame: Frame
    scale: float | None = None  # the factor by which a tiling model resized the image; None if letterboxed

    if not TYPE_CHECKING:
        __getattr__ = raise_unknown_attribute

    def __iter__(self) -> Iterator[Detection]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, key: int) -> Detection: ...
    @overload
    def __getitem__(self, key: str | Sequence[str] | Ints | Bools | slice) -> Self: ...
    def __getitem__(self, key: Any) -> Detection | Self:
        """Return one detection by its index, or a subset by class names, a mask, indices or a slice."""
        if isinstance(key, bool | np.bool_):
            raise InputError(
                f"Expected an index, a mask or class names, got {key}. `names` lists the model's classes, "
                'not each detection\'s. To select a class, write `result["class name"]`.'
            )
        if isinstance(key, int | np.integer):
            class_id, box = int(self.class_ids[key]), tuple(self.boxes_xyxy[key].tolist())
            return Detection(self.names[class_id], float(self.scores[key]), box, class_id)
        if isinstance(key, str | list | tuple | set) and all(isinstance(name, str) for name in key):
            key = np.isin(self.class_ids, find_class_ids(key, self.names))
        return super().__getitem__(key)

    def count_classes(self) -> Counter[str]:
        """Return the number of detections of each class name. A class with none counts as 0."""
        return Counter(self.names[class_id] for class_id in self.class_ids.tolist())

    def crop_objects(self) -> list[Image]:
        """Return a copy of the RGB pixels inside each box, rounded outwards."""
        corners = np.hstack([np.floor(self.boxes_xyxy[:, :2]), np.ceil(self.boxes_xyxy[:, 2:])]).astype(int)
        return [self.image[top:bottom, left:right].copy() for left, top, right, bottom in corners]

    def draw(self) -> Image:
        """Return a copy of the image, with the boxes drawn in."""
        return draw_boxes(self.image, self.boxes_xyxy, self.class_ids, self.names, self.scores)

    @suggest_keywords
    def save(self, path: Path | str, *, overwrite: bool = False) -> Path:
        """Write `draw()` to a JPEG or PNG file. `overwrite` replaces only a file that this method wrote."""
        if (path := Path(path)).suffix.lower() not in (".jpg", ".jpeg", ".png"):
            raise InputError(f"`path` must end in .jpg or .png, got {path}. `save_detections` saves labels.")
        exif = PIL.Image.Exif()
        exif[ExifTag.Software] = IMAGE_SIGNATURE
        with atomic_file(path, overwrite=overwrite, signature=IMAGE_SIGNATURE.encode()) as temporary_path:
            PIL.Image.fromarray(self.draw()).save(temporary_path, quality=92, exif=exif)
        return path

    def as_rows(self) -> list[dict[str, Any]]:
        """Return one flat row per detection, for `pandas.DataFrame` or `csv.DictWriter`."""
        source = self.as_dict()
        return [
            source | {"name": name, "score": score} | dict(zip(EDGE_NAMES, box, strict=True))
            for name, score, box in map(dict.values, source.pop("detections"))
        ]

    def as_dict(self) -> dict[str, Any]:
        """Return the path, the frame index and the detections, as JSON-serializable values."""
        rows = zip(self.class_ids.tolist(), self.scores.tolist(), self.boxes_xyxy.tolist(), strict=True)
        detections = [
            {"name": self.names[class_id], "score": round(score, 4), "box": [round(edge, 2) for edge in box]}
            for class_id, score, box in rows
        ]
        frame_entry = {} if self.frame.index is None else {"frame": self.frame.index}
        return {"image": str(self.frame.path), **frame_entry, "detections": detections}

    def __repr__(self) -> str:
        summary = ", ".join(f"{count} {name}" for name, count in self.count_classes().most_common())
        suffix = "" if self.frame.index is None else f", frame {self.frame.index}"
        return f"{self.frame.path}{suffix}: {summary or 'nothing found'}"

    def _repr_jpeg_(self) -> bytes:
        """Jupyter calls this to display the last value of a cell."""
        preview, buffer = PIL.Image.fromarray(self.draw()), io.BytesIO()
        preview.thumbnail((MAX_DISPLAY_SIZE, MAX_DISPLAY_SIZE))
        preview.save(buffer, "JPEG", quality=85)
        return buffer.getvalue()


def find_class_ids(classes: str | int | Iterable[str | int], names: Sequence[str]) -> list[int]:
    """Return the indices into `names` of `classes`, which are names or ids."""
    class_ids = []
    for key in [classes] if isinstance(classes, str | int) else classes:
        keys = (key, normalize("NFC", key) if isinstance(key, str) else key)  # as datasets' names are
        if not (matches := [index for index, name in enumerate(names) if name in keys or index in keys]):
            raise InputError(
                f"The model has no class {key!r}.{format_suggestion(str(key), names)} "
                f"Its classes are {', '.join(names)}."
            )
        class_ids += matches
    return class_ids
