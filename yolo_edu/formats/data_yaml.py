"""The YOLO format's `data.yaml`, which lists the class names and the paths of the splits."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import cast, get_args

import msgspec

from yolo_edu.formats.file_index import FileIndex
from yolo_edu.formats.generated import find_dataset_files
from yolo_edu.formats.reader import DatasetReader
from yolo_edu.formats.split_names import SPLITS, parse_split_name
from yolo_edu.images.decoders import IMAGE_SUFFIXES
from yolo_edu.structures import AnnotatedDataset, Flips
from yolo_edu.utils.text import (
    MAX_INDEX_BYTES,
    MAX_YAML_BYTES,
    ParseError,
    convert_record,
    enumerate_lines,
    parse_class_list,
    parse_yaml,
)

SplitPath = tuple[str, str]  # a split, and a path that is listed for it

_NULL_VALUES = ("", "~", "null", "None")
_NAMES_KEY = re.compile(r"(?m)^\W*names\W*:")
_MAX_PATH_TAILS = 50


class DataYaml(msgspec.Struct):
    """The keys of `data.yaml` other than the splits. All others, such as a `download` script, are ignored."""

    names: list[str] | dict[int, str] | str = ""
    nc: int | None = None
    path: str = ""
    flips: str | None = None
    val_from_train: bool = False
    kpt_shape: list[int] | None = None


def find_data_yaml(reader: DatasetReader) -> Path | None:
    """Return the YAML file that describes the dataset, if there is one."""
    if reader.source_file:
        return reader.source_file if reader.source_file.suffix.lower() in (".yaml", ".yml") else None
    candidates = []
    for file in reader.index.files[".yaml"] + reader.index.files[".yml"]:
        if len(file.parts) - len(reader.index.root.parts) <= 2:  # extracting an archive can add a directory
            with reader.report_errors(file):
                if file.stem.lower() == "data" or _NAMES_KEY.search(reader.read_text(file, MAX_YAML_BYTES)):
                    candidates.append(file)
    candidates = [file for file in candidates if file == reader.index.root / "data.yaml"] or candidates
    if len(candidates) > 1:
        with reader.report_errors(candidates[1]):
            raise ParseError(f"{candidates[0]} also describes a dataset. Pass one file, not the directory.")
    return candidates[0] if candidates else None


def parse_data_yaml(reader: DatasetReader, file: Path) -> tuple[DataYaml, list[SplitPath], list[Path]]:
    """Set the names and flips of `reader`. Return the settings, the listed paths and their bases."""
    mapping = parse_yaml(reader.read_text(file, MAX_YAML_BYTES), dict[str, object])
    config = convert_record(mapping, DataYaml)
    if not config.names and "0" in mapping:  # the ids under `names:` are not indented
        config.names = convert_record(
            {key: mapping[key] for key in mapping if key.isdecimal()}, dict[int, str]
        )
    if (flips := ("none" if config.flips is None else config.flips).lower()) not in get_args(Flips):
        raise ParseError(f"`flips` must be one of {', '.join(get_args(Flips))}, got {config.flips!r}.")
    reader.names, reader.flips = _read_class_names(reader, config, file), cast(Flips, flips)
    split_paths = _list_split_paths(mapping, val_from_train=config.val_from_train)
    bases = _find_base_directories(file.parent, config.path, (path for _, path in split_paths))
    return config, split_paths, bases


def read_data_yaml(reader: DatasetReader, file: Path) -> DataYaml:
    """Set the names, flips and splits of `reader` from `file`, and index the directories that it lists."""
    config, split_paths, bases = parse_data_yaml(reader, file)
    listed_splits: dict[Path, list[str]] = defaultdict(list)
    for split, path in split_paths:
        if path in reader.nested_paths:
            continue
        for image in _list_split_images(reader, file, path, bases, split):
            if split not in (splits := listed_splits[image]):
                splits.append(split)
    reader.listed_splits = listed_splits or None
    if reader.nested_paths and not listed_splits:
        return config
    if reader.source_file or not listed_splits.keys() <= set(reader.index.images):
        reader.index = _extend_index(reader.index, file.parent, listed_splits)
    return config


def format_data_yaml(dataset: AnnotatedDataset, root: Path, *, val_from_train: bool) -> str:
    """Return the `data.yaml` of `dataset`, whose images are in `root/images/SPLIT`."""
    import yaml

    splits = {*dataset.splits, "val"} if val_from_train else dataset.splits
    config: dict[str, object] = {split: f"images/{split}" for split in SPLITS if split in splits}
    if "train" in config and "val" not in config:  # too few images to split
        config["val"], val_from_train = "images/train", True
    config |= {"nc": len(dataset.names), "names": dataset.names, "flips": dataset.flips}
    # Without `path`, YOLOv5 resolves relative paths against its own source directory.
    text = (
        "# If you move this directory, update `path` for YOLOv5 and Ultralytics. yolo-edu does not need it.\n"
    )
    text += yaml.safe_dump({"path": root.resolve().as_posix()}, allow_unicode=True, width=2**16)
    text += yaml.safe_dump(config, allow_unicode=True, sort_keys=False)
    if val_from_train:
        # `--overwrite` compares this line with that of an earlier output, so its wording must not change.
        text += "# val was taken from train, for tools that need one. To keep it, delete the next line.\n"
        text += "val_from_train: true\n"
    return text


def _read_class_names(reader: DatasetReader, config: DataYaml, file: Path) -> list[str]:
    names = config.names
    if isinstance(names, dict):
        if sorted(names) != list(range(len(names))):
            raise ParseError(f"the ids under `names` must start at 0 and have no gap, got {sorted(names)}.")
        names = [names[class_id] for class_id in range(len(names))]
    if isinstance(names, str):
        if names and not (file.parent / names).is_file():
            raise ParseError(f"`names` must be a list, as in `names: [nut, bolt]`, got {names[:60]!r}.")
        names = parse_class_list(reader.read_text(file.parent / names)) if names else []
    if names and config.nc not in (None, len(names)):
        raise ParseError(f"nc is {config.nc}, but `names` lists {len(names)} classes. Correct one of them.")
    return names


def _list_split_paths(mapping: dict[str, object], *, val_from_train: bool) -> list[SplitPath]:
    """Return (split, path) for each path under a key such as `train` or `valid`."""
    split_paths = []
    for key, value in mapping.items():
        if (split := parse_split_name(key)) and value not in _NULL_VALUES:
            for path in value if isinstance(value, list) else [value]:
                if not isinstance(path, str):
                    raise ParseError(
                        f"`{key}` must be a path or a list of paths, as in `{key}: images/{key}`."
                    )
                split_paths.append(("train" if split == "val" and val_from_train else split, path))
    return split_paths


def _find_base_directories(yaml_directory: Path, root_path: str, split_paths: Iterable[str]) -> list[Path]:
    """Return the directories against which `split_paths` are resolved, in order of priority.

    After a dataset is copied, its `path` key (`root_path`) still names the original. It is ignored if it is
    outside `yaml_directory`, and `yaml_directory` contains the same split with its labels.
    """
    base = resolve_path(root_path, [yaml_directory])
    if not base or base.is_relative_to(yaml_directory):
        return [base or yaml_directory, yaml_directory]
    for path in split_paths:
        local = Path(os.path.normpath(yaml_directory / path.replace("\\", "/")))
        if yaml_directory in local.parents and all(
            map(os.path.exists, (local, get_label_directory(local), base / local.relative_to(yaml_directory)))
        ):
            return [yaml_directory]
    return [base, yaml_directory]


def _list_split_images(
    reader: DatasetReader, yaml_file: Path, path: str, bases: list[Path], split: str
) -> list[Path]:
    """Return the images of `path`, which is a directory or a text file with one image path per line."""
    is_requested, resolved = split in reader.requested_splits, resolve_path(path, bases)
    if (
        split != "train"
        and resolved in [base / "images" for base in bases]
        and path.strip("./\\") != "images"
    ):
        resolved = None  # a missing `extra/images` must not resolve to the directory of all images
    if not resolved:
        if split == "train" and is_requested:
            raise ParseError(f"there is no {path!r} in {bases[0]}. Correct the path of the training images.")
        if is_requested:
            reader.add_issue(
                "missing_image", yaml_file, f"there is no {path!r}, so the {split} split lacks it."
            )
        return []
    if resolved.is_dir():
        return [file for file in find_dataset_files(resolved) if file.suffix.lower() in IMAGE_SUFFIXES]
    images = []
    with reader.report_errors(resolved):
        for line, name in enumerate_lines(reader.read_text(resolved, MAX_INDEX_BYTES)):
            image = resolve_path(name, [resolved.parent, *bases])
            if image and image.suffix.lower() in IMAGE_SUFFIXES:
                images.append(image)
            elif is_requested:
                reader.add_issue("missing_image", resolved, f"there is no image {name[:200]!r}.", line)
    return images


def _extend_index(index: FileIndex, root: Path, images: Iterable[Path]) -> FileIndex:
    """Return `index` with the files in the image and label directories of `images`, or else of `root`."""
    image_directories = [Path(*parts) for parts in dict.fromkeys(image.parts[:-1] for image in images)]
    directories = dict.fromkeys([*image_directories, *map(get_label_directory, image_directories)] or [root])
    new_files = (find_dataset_files(directory) for directory in directories if directory.is_dir())
    return FileIndex(root, dict.fromkeys(chain(index.images, *index.files.values(), *new_files)))


def resolve_path(path: str, bases: list[Path]) -> Path | None:
    """Resolve `path` against `bases`. It may be from another computer, so shorter tails are tried too."""
    parts = path.strip('"').replace("\\", "/").split("/")
    last_split_index = max(
        (index for index, part in enumerate(parts) if parse_split_name(part)), default=len(parts) - 1
    )
    tails = ["/".join(parts[start:]) for start in range(last_split_index + 1)]
    if parts[0] == ".." and last_split_index == 1 and (bases[0] / "train").is_dir():
        del tails[0]  # Roboflow writes ../train/images for a directory beside data.yaml
    candidates = (os.path.normpath(base / tail) for tail in tails[:_MAX_PATH_TAILS] for base in bases)
    return next(map(Path, filter(os.path.exists, candidates)), None)


def get_label_directory(image_directory: Path) -> Path:
    """Apply the YOLO convention: the last `images` component of the path becomes `labels`."""
    return Path(re.sub(r"(?i)^(.*)/(?:jpeg)?images(?=/|$)", r"\1/labels", image_directory.as_posix()))
