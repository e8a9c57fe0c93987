"""Saved answers: one importable module in `my_detector/answers` for each part that the learner wrote."""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from yolo_edu.course.checker.standalone import NotStandaloneError, build_standalone_source
from yolo_edu.course.migration.renames import format_revision_comment
from yolo_edu.utils.files import atomic_file

PROJECT_DIRECTORY = Path("my_detector")  # relative to the notebook
ANSWER_DIRECTORY = PROJECT_DIRECTORY / "answers"
LEGACY_PARTS = ("letterbox", "c3", "decode", "matching", "ciou", "step", "nms")  # once saved beside `answers`
SIGNATURE = "Its exercise writes this file whenever it passes."  # a file without it is never overwritten


def save_answer(
    part: str, answer: Any, passes_check: Callable[[Any], bool], directory: Path = ANSWER_DIRECTORY
) -> Path:
    """Write `answer` to `directory`/`part`.py, and return that path.

    The file is loaded again first. Unless it satisfies `passes_check`, this raises `NotStandaloneError` and
    leaves any earlier file unchanged.
    """
    path = directory / f"{part}.py"
    docstring = f'"""My {part}. {SIGNATURE}"""\n\n'
    with atomic_file(path, overwrite=True, signature=SIGNATURE.encode()) as temporary_path:
        source = docstring + build_standalone_source(answer, "answer") + format_revision_comment()
        temporary_path.write_text(source, encoding="utf-8")
        try:
            is_standalone = passes_check(load_answer(temporary_path))
        except Exception as error:  # the learner's code can raise anything
            raise NotStandaloneError(f"outside this notebook it raises {error!r}") from error
        if not is_standalone:
            raise NotStandaloneError("outside this notebook it returns different results")
    return path


def find_answer(part: str, project_directory: Path = PROJECT_DIRECTORY) -> Path | None:
    """Return the path of the latest saved answer for `part`, or None."""
    directories = [project_directory / ANSWER_DIRECTORY.name, *[project_directory] * (part in LEGACY_PARTS)]
    return next(filter(Path.is_file, (directory / f"{part}.py" for directory in directories)), None)


def list_answers(project_directory: Path) -> list[Path]:
    """Return the path of every saved answer, without backups and hidden files."""
    paths = [project_directory / f"{part}.py" for part in LEGACY_PARTS]
    paths += sorted((project_directory / ANSWER_DIRECTORY.name).glob("*.py"))
    return [path for path in paths if path.is_file() and path.stem.isidentifier()]


def load_answer(path: Path) -> Any:
    """Execute the file at `path` and return its `answer`. Unlike `import`, this uses no module cache."""
    module = ModuleType(f"my_detector.{path.stem}")
    exec(compile(path.read_bytes(), path.resolve(), "exec"), vars(module))
    return module.answer
