"""The edition of a lesson that a notebook was copied from, which separates our text from the learner's."""

import json
import lzma
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from yolo_edu.course.migration.renames import DATA_DIRECTORY, get_current_revision

type Json = dict[str, Any]

METADATA_KEY = "yolo_edu_edition"


class Cell(NamedTuple):
    cell_type: str
    source: str
    id: str = ""


class Edition(NamedTuple):
    lesson_name: str  # the file name
    revision: int  # of the names in its code
    cells: list[Cell]


def extract_cells(notebook: Json) -> list[Cell]:
    return [
        Cell(cell["cell_type"], "".join(cell["source"]), cell.get("id", "")) for cell in notebook["cells"]
    ]


def extract_code(cells: Iterable[Cell]) -> list[str]:
    """Return one source for each cell, which is empty unless it is a code cell."""
    return [cell.source if cell.cell_type == "code" else "" for cell in cells]


def make_edition(lesson_name: str, lesson: Json) -> Edition:
    return Edition(lesson_name, get_current_revision(), extract_cells(lesson))


def record_edition(notebook: Json, edition: Edition) -> None:
    """Store `edition` in the metadata of `notebook`, so that any later version can migrate it."""
    notebook["metadata"][METADATA_KEY] = edition._asdict()


def identify_edition(notebook: Json, candidates: Sequence[Edition]) -> Edition:
    """Return the recorded edition of `notebook`, or else the first candidate that shares the most lines."""
    if record := notebook.get("metadata", {}).get(METADATA_KEY):
        return _parse_edition(record)
    lines = _collect_lines(extract_cells(notebook))
    return max(candidates, key=lambda edition: len(lines & _collect_lines(edition.cells)))


@cache
def load_first_editions() -> list[Edition]:
    """Return the lessons of revision 0, whose copies have no recorded edition. The file never changes."""
    records = json.loads(lzma.decompress((DATA_DIRECTORY / "first-editions.json.xz").read_bytes()))
    return [_parse_edition(record) for record in records]


def _parse_edition(record: Json) -> Edition:
    return Edition(record["lesson_name"], record["revision"], [Cell(*cell) for cell in record["cells"]])


def _collect_lines(cells: Iterable[Cell]) -> set[str]:
    return {line for cell in cells for line in cell.source.splitlines()}
