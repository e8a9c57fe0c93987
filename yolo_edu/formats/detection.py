"""Index the files at a source path, and detect their label format."""

from itertools import chain
from pathlib import Path

from yolo_edu.formats.data_yaml import find_data_yaml
from yolo_edu.formats.file_index import CLASS_LIST_NAMES, FileIndex
from yolo_edu.formats.generated import find_dataset_files
from yolo_edu.formats.json_files import detect_json_format, iterate_json_files
from yolo_edu.formats.reader import DatasetReader
from yolo_edu.formats.sidecars import SIDECAR_SUFFIX
from yolo_edu.formats.split_names import SPLITS, parse_split_name
from yolo_edu.formats.tensorflow import find_csv_files
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.text import is_blank_file

_FORMAT_NAMES = "Pascal VOC, YOLO, CreateML, COCO, LabelMe or TensorFlow CSV"
_PER_IMAGE_SUFFIXES = {"voc": ".xml", "yolo": ".txt"}
_LABEL_DIRECTORY_NAMES = ("label", "labels", "annotation", "annotations")


class NoLabelsError(InputError):
    """The source has no label file."""


def index_source(source: Path) -> tuple[FileIndex, Path | None]:
    """Return the index of the dataset's files, and `source` if it is the only label file to read."""
    if source.is_dir():
        return FileIndex(source, find_dataset_files(source)), None
    if not source.is_file():
        raise InputError(f"{source} does not exist. Expected a directory, a data.yaml or an annotation file.")
    if (suffix := source.suffix.lower()) in (".yaml", ".yml"):
        return FileIndex(source.parent, []), source
    if suffix not in (".json", ".csv", ".xml", ".txt", ".names", ".data"):
        raise InputError(
            f"Expected a directory, a data.yaml or a {_FORMAT_NAMES} file, got {source}. "
            "If it is an archive, extract it first."
        )
    root = source.parent
    if parse_split_name(root.name) and root.parent.name.lower() in _LABEL_DIRECTORY_NAMES:
        root = root.parent
    if root.name.lower() in _LABEL_DIRECTORY_NAMES:  # the images are in a sibling directory
        root = root.parent
    is_metadata = suffix in (".names", ".data") or source.name.lower() in (*CLASS_LIST_NAMES, "trainval.txt")
    return FileIndex(root, find_dataset_files(root)), None if is_metadata else source


def detect_format(reader: DatasetReader) -> str | None:
    """Return the label format, or None if no label file is readable and `reader` is not strict."""
    index, formats = reader.index, set()
    if reader.source_file and (suffix := reader.source_file.suffix.lower()) != ".json":
        return {".xml": "voc", ".csv": "tensorflow"}.get(suffix, "yolo")
    if not reader.source_file:
        if _is_deeppcb(index):
            return "deeppcb"
        formats = {format for format, suffix in _PER_IMAGE_SUFFIXES.items() if has_label_files(index, suffix)}
        if "yolo" in formats and find_data_yaml(reader):
            return "yolo"
        if formats == {"voc"} and _has_splits_only_in_csv(reader):
            return "tensorflow"
    for file, text, _ in iterate_json_files(reader):
        formats.add(detect_json_format(text) or "")
        if index.has_image_for(file):  # per-image files all have the same format
            break
    if len(formats) > 1:
        formats.discard("labelme")  # its files remain beside the export that was made from them
    if len(formats) > 1:
        raise InputError(
            f"{index.root} has {' and '.join(sorted(formats))} labels. "
            "Select one format with `yolo-edu convert --from`, or remove the others."
        )
    return formats.pop() if formats else _select_fallback_format(reader)


def has_label_files(index: FileIndex, suffix: str) -> bool:
    """Return whether a file with `suffix` has the name of an image, and is not blank."""
    return any(index.has_image_for(file) and not is_blank_file(file) for file in index.files[suffix])


def _is_deeppcb(index: FileIndex) -> bool:
    files = index.files[".txt"]
    has_split_list = any(file.name == "trainval.txt" for file in files)
    return has_split_list and any(file.parent.name.endswith("_not") for file in files)


def _has_splits_only_in_csv(reader: DatasetReader) -> bool:
    """Return whether only CSV files such as `train_labels.csv`, made from VOC files, define the splits."""
    index = reader.index
    return (
        "train" in find_csv_files(reader).values()
        and not any(map(index.get_split, chain(index.images, index.files[".xml"])))
        and not any(parse_split_name(file.stem) for file in index.files[".txt"])
    )


def _select_fallback_format(reader: DatasetReader) -> str | None:
    """If no label file matches an image, return the format whose reader gives the most specific error."""
    if find_data_yaml(reader):
        return "yolo"
    if not reader.source_file:
        if find_csv_files(reader):
            return "tensorflow"
        if reader.index.files[".xml"]:
            return "voc"
        if any(map(reader.index.has_image_for, reader.index.files[".txt"])):  # all are empty
            return "yolo"
    files = reader.list_label_files(".json") + reader.list_label_files(".csv")
    list(iterate_json_files(reader, "coco"))  # reports malformed JSON
    if (
        reader.issues
        or reader.index.files[SIDECAR_SUFFIX]
        or (files and len(reader.requested_splits) < len(SPLITS))
    ):
        return None
    raise NoLabelsError(
        f"Found no {_FORMAT_NAMES} labels with images in {reader.source_file or reader.index.root}. "
        "Export in one of those formats, and pass the directory that contains both labels and images. "
        "To draw boxes, call `yolo_edu.label_images` in a notebook."
    )
