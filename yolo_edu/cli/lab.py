"""`yolo-edu lab`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def run_lab(
    directory: Annotated[Path | None, Argument(help="Where your copies go. [default: my-lessons]")] = None,
    reset: Annotated[
        list[str] | None, Option(help="A lesson to restart blank. Your old copy is kept.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="If it is in use, a nearby port is used.")] = 8888,
    browser: Annotated[bool, Option(help="Open a browser, or only print the address.")] = True,
    copy_only: Annotated[
        bool, Option("--copy-only", help="Start no JupyterLab, as on a JupyterHub.")
    ] = False,
) -> None:
    """Open the course in JupyterLab, at the lesson where you stopped.

    You work on copies. After an upgrade, your work moves into the new lessons, and the old copies are kept.

    \b
    Examples:
      yolo-edu lab
      yolo-edu lab "my course" --reset 02
      yolo-edu lab --no-browser --port 9000
    """
    from yolo_edu.course.classroom.copies import copy_course
    from yolo_edu.course.paths import DEFAULT_LESSON_DIRECTORY
    from yolo_edu.course.progress import load_progress

    directory = (directory or DEFAULT_LESSON_DIRECTORY).resolve()
    first_lesson = copy_course(directory, reset or ())[0]
    if copy_only:
        print(f"The lessons are in {directory}.")
    else:
        from yolo_edu.course.classroom.lab import open_lab

        step = load_progress(directory).find_next_step()
        open_lab(directory / step[0].file_name if step else first_lesson, port=port, browser=browser)
