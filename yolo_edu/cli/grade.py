"""`yolo-edu grade`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def run_grade(
    directory: Annotated[Path, Argument(help="Holds a directory, a zip or a notebook for each student.")],
    out: Annotated[Path, Option(help="The table, by student and exercise.")] = Path("grades.csv"),
    seconds: Annotated[float, Option(min=1, help="The timeout for one answer.")] = 20,
    overwrite: Annotated[bool, Option(help="Replace an earlier table, unless it was edited.")] = False,
) -> None:
    """Check the answers in submitted notebooks. THIS RUNS THE STUDENTS' CODE.

    That code can do whatever you can: the timeout is not a sandbox. For untrusted code, use a virtual
    machine. An answer that calls the reference implementation earns no credit.

    \b
    Example:
      yolo-edu grade hand-ins --out week-2.csv
    """
    from yolo_edu.course.classroom.grading import grade_class
    from yolo_edu.course.classroom.grading.table import is_grade_table, write_grade_table
    from yolo_edu.utils.errors import InputError
    from yolo_edu.utils.files import atomic_file

    if out.is_file() and not is_grade_table(out):
        raise InputError(
            f"{out} exists, and is not an unedited table from `run_grade`. Choose another --out."
        )
    with atomic_file(out, overwrite=overwrite, signature=b"student,passed of ") as temporary_path:
        reports = grade_class(directory, seconds)
        write_grade_table(reports, temporary_path)
    for report in reports:
        print(f"{report.student}: {report.passed_count} passed", *report.notes, sep="\n  ")
    print(f"Wrote {out}.")
