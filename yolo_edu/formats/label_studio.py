"""Label Studio's `notes.json`, which holds the class ids of its YOLO export; `classes.txt` does not."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from yolo_edu.formats.reader import DatasetReader
from yolo_edu.utils.text import ParseError, normalize_class_name, parse_json


class Category(Struct):
    id: Annotated[int, Meta(ge=0, lt=10_000)]
    name: str


class Notes(Struct):
    categories: list[Category]


def apply_category_ids(reader: DatasetReader, class_lists: dict[Path, list[str]]) -> None:
    """Reorder `class_lists` and `reader.names` by each `notes.json`. An unused id gets an empty name."""
    yaml_names = [] if class_lists else reader.names
    for file in reader.index.files[".json"]:
        if file.name != "notes.json":
            continue
        with reader.report_errors(file):
            if '"categories"' not in (text := reader.read_text(file)):
                continue
            categories = parse_json(text, Notes).categories
            names = {category.id: normalize_class_name(category.name) for category in categories}
            if len(names) < len(categories):
                raise ParseError(
                    "two categories have the same id. Give each `category` in Label Studio its own."
                )
            names_by_id = [names.get(class_id, "") for class_id in range(max(names, default=-1) + 1)]
            listed_names = [*map(normalize_class_name, yaml_names or class_lists.get(file.parent, []))]
            has_same_names = set(listed_names) == set(names.values())
            if not listed_names or (has_same_names and not yaml_names):
                class_lists[file.parent] = names_by_id
                reader.names = [name for names in class_lists.values() for name in names if name]
            elif listed_names != names_by_id and (
                has_same_names or (not yaml_names and names_by_id != [*names.values()])
            ):
                raise ParseError(
                    f"the class ids are {names}, but {'data.yaml' if yaml_names else 'classes.txt'} lists "
                    f"{listed_names}. Correct that list, or delete notes.json if it is out of date."
                )
