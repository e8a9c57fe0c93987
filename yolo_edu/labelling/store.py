"""The labels of a directory's images: read from any format, and saved as sidecar files."""

from os.path import abspath
from pathlib import Path
from unicodedata import normalize

from msgspec.structs import replace

from yolo_edu.formats import read_dataset
from yolo_edu.formats.detection import NoLabelsError, index_source
from yolo_edu.formats.sidecars import Box, Sidecar, get_sidecar_path, read_sidecar, write_sidecar
from yolo_edu.images import read_header
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.text import ParseError


class LabelStore:
    """An image is labelled if it has an accepted sidecar, or a label file of another tool."""

    def __init__(self, directory: Path) -> None:
        self.directory = Path(abspath(directory))  # noqa: PTH100 (keeps symbolic links, as the reader does)
        if not self.directory.is_dir():
            raise InputError(f"`directory` must be a directory of images, got {directory}.")
        self.names: list[str] = []
        self.labels: dict[Path, Sidecar] = {}  # of the labelled images
        self._saved_sidecars: dict[Path, Sidecar | None] = {}  # as this store last read or wrote them
        self.paths = self._read_dataset()
        if not self.paths:
            raise InputError(f"There are no images in {directory}.")
        self.draft_paths = [path for path in self.list_unlabelled() if self._read_sidecar(path)]
        self.names += [box.name for path in self.draft_paths for box in self.load_labels(path).boxes]

    def list_unlabelled(self) -> list[Path]:
        return [path for path in self.paths if path not in self.labels]

    def find_image(self, name: Path | str) -> Path:
        """Return the one image whose path, end of the path, file name or stem is `name`."""
        if (path := Path(abspath(name))) in self.paths:  # noqa: PTH100
            return path
        tail = _normalize_path(f"/{str(name).strip()}")
        matches = [path for path in self.paths if _normalize_path(path).endswith(tail)]
        matches = matches or [
            path for path in self.paths if _normalize_path(path.with_suffix("")).endswith(tail)
        ]
        if len(matches) != 1:
            examples = ", ".join(map(self.format_name, (matches or self.paths)[:3]))
            raise InputError(f"{str(name)!r} matches {len(matches)} images. Use a name such as {examples}.")
        return matches[0]

    def format_name(self, path: Path) -> str:
        return (path.relative_to(self.directory) if path.is_relative_to(self.directory) else path).as_posix()

    def load_labels(self, path: Path) -> Sidecar:
        """Return the labels of the image at `path`, or else its draft, or else no boxes, not accepted."""
        width, height, *_ = read_header(path)
        sidecar = self._saved_sidecars[path] = self._read_sidecar(path)
        if sidecar and (sidecar.width, sidecar.height) == (width, height):  # `read_dataset` rescales others
            if not sidecar.accepted:
                return self.labels.get(path, sidecar)
            self.labels[path] = sidecar
        return self.labels.get(path, Sidecar(width, height, [], accepted=False))

    def save_labels(self, path: Path, boxes: list[Box], *, accept: bool) -> None:
        """Save `boxes` atomically. For an unlabelled image they are a draft, unless `accept` is true."""
        if self._saved_sidecars[path] != self._read_sidecar(path):
            raise InputError(f"Another widget changed {path.name}. Its boxes are shown: repeat your change.")
        labels = self.load_labels(path)
        labels = replace(labels, boxes=boxes, accepted=accept or labels.accepted)
        write_sidecar(get_sidecar_path(path), labels)
        self.load_labels(path)

    def _read_dataset(self) -> list[Path]:
        """Set `names` and `labels`, and return the paths of all images, labelled or not."""
        try:
            dataset = read_dataset(self.directory, strict=False)
        except NoLabelsError:
            return index_source(self.directory)[0].images
        self.names, unlabelled_paths = list(dataset.names), set()
        for issue in dataset.findings:
            if issue.kind == "unreadable_labels":  # the image would appear to be unlabelled
                raise InputError(str(issue))
            if issue.kind in ("no_label_file", "image_left_out") and issue.image:
                unlabelled_paths.add(issue.image)
        for split, images in dataset.splits.items():
            for image in images:
                if image.label_file:
                    self.labels[image.path] = convert_to_sidecar(image, dataset.names, split)
        return sorted(unlabelled_paths | self.labels.keys())

    def _read_sidecar(self, path: Path) -> Sidecar | None:
        try:
            return read_sidecar(get_sidecar_path(path))
        except FileNotFoundError:
            return None
        except ParseError as error:
            raise InputError(f"{get_sidecar_path(path)}: {error.cause}") from error


def convert_to_sidecar(image: LabelledImage, names: list[str], split: str) -> Sidecar:
    columns = image.class_ids, image.boxes_xyxy.astype(float).round(2), image.difficult, image.crowd
    rows = zip(*(column.tolist() for column in columns), strict=True)
    boxes = [Box(names[class_id], tuple(xyxy), *flags) for class_id, xyxy, *flags in rows]
    return Sidecar(image.width, image.height, boxes, accepted=True, split=split)  # type: ignore[arg-type]


def _normalize_path(path: Path | str) -> str:
    return normalize("NFC", str(path)).replace("\\", "/").casefold()
