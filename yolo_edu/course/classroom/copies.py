"""The learner's copies of the lessons and the manual, and updating them after an upgrade."""

import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from yolo_edu.course.checker.answers import PROJECT_DIRECTORY, list_answers
from yolo_edu.course.classroom.links import find_source, get_copy_name, rewrite_links
from yolo_edu.course.migration.answers import migrate_answer
from yolo_edu.course.migration.editions import (
    Json,
    identify_edition,
    load_first_editions,
    make_edition,
    record_edition,
)
from yolo_edu.course.migration.notebook import migrate_notebook
from yolo_edu.course.migration.renames import list_previous_names
from yolo_edu.course.paths import FINGERPRINT_FILE_NAME, ROOT, get_lesson_number, list_lessons
from yolo_edu.course.stored_images import restore_html_images
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files import atomic_file

NOTEBOOK_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)  # from invalid content

logger = logging.getLogger(__name__)


def copy_course(directory: Path, reset: Sequence[str] = ()) -> list[Path]:
    """Update the copies in `directory`, and return its lessons. The lesson numbers in `reset` start blank."""
    sources = {get_lesson_number(source): source for source in list_lessons(".ipynb")}
    if directory.resolve() in (ROOT, ROOT / "notebooks"):
        raise InputError(f"{directory} holds the course itself. Name another directory for your copies.")
    for number in reset:
        if number.zfill(2) not in sources:
            raise InputError(f"--reset: there is no lesson {number}. Choose from {', '.join(sources)}.")
    for number in reset:
        if (path := directory / sources[number.zfill(2)].name).exists():
            logger.warning("Your %s is now %s.", path.name, _back_up_file(path).name)
            path.unlink()

    fingerprints = _read_fingerprints(directory)
    linked_names = {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")}
    for source in sources.values():
        _update_lesson(directory / source.name, _load_lesson(source, linked_names), fingerprints)
    copied_names = {f"notebooks/{source.name}" for source in sources.values()}
    while name := min(linked_names - copied_names, default=None):  # a page adds the files that it links to
        copied_names.add(name)
        content = find_source(name).read_bytes()
        if name.endswith(".md"):
            content = rewrite_links(content.decode(), name, linked_names).encode()
        _update_page(directory, get_copy_name(name), content, fingerprints)
    for path in list_answers(directory / PROJECT_DIRECTORY):
        _update_answer(path)
    _write_file(directory / FINGERPRINT_FILE_NAME, _encode_json(fingerprints))
    return [directory / source.name for source in sources.values()]


def compute_fingerprint(content: bytes) -> str:
    """Return a hash that changes when a cell is edited or run, but not when JupyterLab only saves again."""
    with suppress(*NOTEBOOK_ERRORS):  # for any other file, every byte counts
        cells = json.loads(content)["cells"]
        content = json.dumps(
            [["".join(cell["source"]), cell.get("execution_count")] for cell in cells]
        ).encode()
    return hashlib.sha256(content).hexdigest()


def _load_lesson(source: Path, linked_names: set[str]) -> Json:
    """Return the notebook `source` as a new copy: not yet run, and with links to the other copies."""
    lesson: Json = json.loads(source.read_bytes())
    for cell in lesson["cells"]:
        if cell["cell_type"] == "code":
            cell["execution_count"] = None
            restore_html_images(cell)
        else:
            text = rewrite_links("".join(cell["source"]), f"notebooks/{source.name}", linked_names)
            cell["source"] = text.splitlines(keepends=True)
    record_edition(lesson, make_edition(source.name, lesson))
    return lesson


def _update_lesson(path: Path, lesson: Json, fingerprints: dict[str, str]) -> None:
    """Write `lesson` to `path`, with the learner's work from their copy of any other edition."""
    previous_paths = [path] if path.exists() else map(path.with_name, list_previous_names(path.name))
    previous_path = next(filter(Path.exists, previous_paths), None)
    updated = lesson
    if previous_path:
        content, current_edition = previous_path.read_bytes(), make_edition(path.name, lesson)
        is_modified = compute_fingerprint(content) != fingerprints.get(previous_path.name)
        try:
            notebook = json.loads(content)
            first_editions = (
                first for first in load_first_editions() if first.lesson_name == previous_path.name
            )
            edition = identify_edition(notebook, [*first_editions, current_edition])
            if edition == current_edition:
                return
            if is_modified:
                updated = migrate_notebook(notebook, edition, lesson)
        except NOTEBOOK_ERRORS as error:
            logger.warning(
                "Could not update %s, which is not a valid notebook (%s). "
                "`lab --reset %s` makes a new copy, and keeps this one.",
                *(previous_path.name, error, get_lesson_number(path)),
            )
            return
        if is_modified:
            backup_path = _back_up_file(previous_path)
            logger.warning(
                "Updated %s with your work in it. Your old copy is %s.", path.name, backup_path.name
            )
    _write_file(path, _encode_json(updated))
    fingerprints[path.name] = compute_fingerprint(_encode_json(lesson))
    if previous_path and previous_path != path:
        previous_path.unlink()


def _update_page(directory: Path, name: str, content: bytes, fingerprints: dict[str, str]) -> None:
    """Write a page of the manual or a linked file, unless the learner has edited their copy."""
    path, new_fingerprint = directory / name, compute_fingerprint(content)
    old_fingerprint = compute_fingerprint(path.read_bytes()) if path.exists() else None
    if old_fingerprint != new_fingerprint:
        if old_fingerprint not in (None, fingerprints.get(name)):
            return
        _write_file(path, content)
    fingerprints[name] = new_fingerprint


def _update_answer(path: Path) -> None:
    source = path.read_bytes().decode("utf-8-sig", "surrogateescape")
    if (migrated := migrate_answer(source)) != source:
        _back_up_file(path)
        _write_file(path, migrated.encode(errors="surrogateescape"))


def _back_up_file(path: Path) -> Path:
    """Copy `path` to the first free name such as `NAME.old-1.ipynb`, unless a backup is already identical."""
    content = path.read_bytes()
    candidates = (path.with_stem(f"{path.stem}.old-{number}") for number in count(1))
    backup_path = next(file for file in candidates if not file.exists() or file.read_bytes() == content)
    _write_file(backup_path, content)
    return backup_path


def _read_fingerprints(directory: Path) -> dict[str, str]:
    try:
        return dict(json.loads((directory / FINGERPRINT_FILE_NAME).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return {}  # then every copy counts as modified


def _encode_json(value: object) -> bytes:
    return json.dumps(value, indent=1, ensure_ascii=False).encode(errors="backslashreplace")


def _write_file(path: Path, content: bytes) -> None:
    with atomic_file(path, overwrite=True) as temporary_path:
        temporary_path.write_bytes(content)
