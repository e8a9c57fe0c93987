"""`yolo-edu progress`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from yolo_edu.utils.errors import InputError


def run_progress(
    directory: Annotated[Path | None, Argument(help="Holds your lessons. [default: my-lessons]")] = None,
) -> None:
    """Show each lesson's exercises as passed, tried or open, and the next step.

    \b
    Examples:
      yolo-edu progress
      yolo-edu progress "my course"
    """
    from yolo_edu.course.paths import DEFAULT_LESSON_DIRECTORY, find_lesson_directory
    from yolo_edu.course.progress import format_progress, load_progress

    directory = directory or find_lesson_directory() or DEFAULT_LESSON_DIRECTORY
    if not any(directory.glob("*.ipynb")):
        raise InputError(f"There are no lessons in {directory}. Name your directory, or run `yolo-edu lab`.")
    print(format_progress(load_progress(directory)))
