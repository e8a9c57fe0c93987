"""Paths of the course's files, independent of the working directory."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
IS_INSTALLED = (PACKAGE / "bundled").is_dir()  # a wheel bundles the data and the notebooks in the package
ROOT = PACKAGE / "bundled" if IS_INSTALLED else PACKAGE.parent
DATA = ROOT / "data"
NOTEBOOKS = ROOT / "notebooks"
DEFAULT_LESSON_DIRECTORY = (Path() if IS_INSTALLED else ROOT) / "my-lessons"
FINGERPRINT_FILE_NAME = ".copied.json"  # the fingerprint of each copy before the learner's changes


def find_lesson_directory() -> Path | None:
    """Return the directory of the learner's copies, if the working directory is in it."""
    directories = (Path.cwd(), *Path.cwd().parents)
    return next((path for path in directories if (path / FINGERPRINT_FILE_NAME).is_file()), None)


def list_lessons(suffix: str) -> list[Path]:
    """Return the lessons' paths in order. `suffix` is ".py" for scripts or ".ipynb" for notebooks."""
    return sorted(NOTEBOOKS.glob(f"[0-9][0-9]*_*{suffix}"), key=get_lesson_number)


def get_lesson_number(lesson: Path) -> str:
    """Return "02" for 02_letterbox.py, and "00b" for the primer."""
    return lesson.name.partition("_")[0]
