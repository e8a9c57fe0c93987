"""Finding and reading the notebooks that students submit: in directories, in zip archives or alone."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import nbformat

from yolo_edu.course.classroom.grading.lessons import LESSON_SCRIPTS, load_current_edition, rewrite_edition
from yolo_edu.course.classroom.grading.notebook import Notebook
from yolo_edu.course.migration.alignment import EXERCISE_CALL
from yolo_edu.course.migration.editions import (
    METADATA_KEY,
    extract_cells,
    extract_code,
    identify_edition,
    load_first_editions,
)
from yolo_edu.course.migration.rewriting import rewrite_sources
from yolo_edu.utils.errors import InputError

MAX_NOTEBOOK_BYTES = 100_000_000
NOTEBOOK_SUFFIXES = (".ipynb", ".ipynb.json", ".ipynb.txt")  # browsers and mail programs append the last two


def list_submissions(directory: Path) -> list[Path]:
    """Return the subdirectory or file of each student in `directory`."""
    if not directory.is_dir() or not any(map(_is_submitted_file, directory.rglob("*"))):
        raise InputError(
            f"There are no notebooks in {directory}. Expected a directory or a notebook for each student."
        )
    paths = sorted(directory.resolve().iterdir())
    return [
        path for path in paths if not _is_hidden([path.name]) and (path.is_dir() or _is_submitted_file(path))
    ]


def read_submission(submission: Path, notes: list[str]) -> Iterator[tuple[str, Notebook]]:
    """Yield each notebook of one student, with its file name. Failures are appended to `notes`."""
    for path in sorted(submission.rglob("*")) if submission.is_dir() else [submission]:
        if _is_submitted_file(path) and not _is_hidden(path.relative_to(submission.parent).parts):
            yield from _read_file(path, notes)


def read_notebook(path: Path | zipfile.Path) -> Notebook:
    """Read a notebook of any edition. Its code is migrated to the current names, in memory only."""
    notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    edition = identify_edition(notebook, [*load_first_editions(), *map(load_current_edition, LESSON_SCRIPTS)])
    cells = extract_cells(notebook)
    sources = rewrite_sources(extract_code(cells), edition.revision, edition.lesson_name)
    title = next((cell.source.partition("\n")[0] for cell in cells if cell.source.startswith("# ")), "")
    constants = frozenset(EXERCISE_CALL.findall("\n".join(rewrite_edition(edition))))
    is_copy = METADATA_KEY in notebook.metadata or not {cell[:2] for cell in cells}.isdisjoint(
        cell[:2] for cell in edition.cells if cell.cell_type == "markdown"
    )
    edition_name = edition.lesson_name if is_copy else ""
    return Notebook(title, tuple(filter(None, sources)), str(path.parent), edition_name, constants)


def _read_file(path: Path, notes: list[str]) -> Iterator[tuple[str, Notebook]]:
    """Yield the notebook at `path`, or each notebook in that zip archive."""
    files: list[tuple[Path | zipfile.Path, int]]
    with ExitStack() as stack:
        try:
            if _is_notebook_name(path.name):
                files = [(path, path.stat().st_size)]
            else:
                archive = stack.enter_context(zipfile.ZipFile(path))
                files = [
                    (zipfile.Path(archive, member.filename), member.file_size)
                    for member in archive.infolist()
                    if _is_notebook_name(member.filename) and not _is_hidden(member.filename.split("/"))
                ]
        except OSError, zipfile.BadZipFile:
            notes.append(f"{path.name} is corrupt or unreadable.")
            return
        for file, byte_count in files:
            if byte_count > MAX_NOTEBOOK_BYTES:
                notes.append(f"{file.name} is over {MAX_NOTEBOOK_BYTES // 10**6} MB.")
                continue
            try:
                yield file.name, read_notebook(file)
            except Exception:  # nbformat and zipfile have no common exception class
                notes.append(f"{file.name} is corrupt, or is not a notebook.")


def _is_hidden(path_parts: Sequence[str]) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path_parts)


def _is_submitted_file(path: Path) -> bool:
    return (path.suffix.lower() == ".zip" or _is_notebook_name(path.name)) and not path.is_dir()


def _is_notebook_name(name: str) -> bool:
    return name.lower().endswith(NOTEBOOK_SUFFIXES)
