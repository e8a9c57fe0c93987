"""The CSV file of grades, with a row for each student and a column for each exercise."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from yolo_edu.course.classroom.grading.lessons import list_all_exercises
from yolo_edu.course.classroom.grading.worker import GRADES, Grade


@dataclass
class StudentReport:
    student: str
    grades: dict[tuple[str, str], Grade] = field(default_factory=dict)  # by lesson number and exercise
    notes: list[str] = field(default_factory=list)

    @property
    def passed_count(self) -> int:
        return list(self.grades.values()).count("passed")


def write_grade_table(reports: Sequence[StudentReport], path: Path) -> None:
    """Write a CSV file for Excel, with each exercise that any student's notebooks have."""
    graded = {key for report in reports for key in report.grades}
    lessons = sorted({lesson for lesson, _ in graded})
    columns = [(lesson, name) for lesson in lessons for name in list_all_exercises(lesson)]
    columns = [column for column in columns if column in graded]
    headings = [f"{lesson} {name.rpartition('.')[2].replace('_', ' ').lower()}" for lesson, name in columns]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["student", f"passed of {len(columns)}", *headings, "notes"])
        for report in reports:
            grades = [report.grades.get(column, "missing") for column in columns]
            student, notes = _escape_formula(report.student), _escape_formula(" ".join(report.notes))
            writer.writerow([student, report.passed_count, *grades, notes])


def is_grade_table(path: Path) -> bool:
    """Return whether `path` is as `write_grade_table` writes it, with no added column or edited grade."""
    with suppress(ValueError, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
        return header[:2] + header[-1:] == ["student", f"passed of {len(header) - 3}", "notes"] and all(
            len(row) == len(header)
            and set(row[2:-1]) <= set(GRADES)
            and row[1] == str(row[2:-1].count("passed"))
            for row in rows
        )
    return False


def _escape_formula(text: str) -> str:
    """Quote a value such as "=1+1", which a spreadsheet would evaluate."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
