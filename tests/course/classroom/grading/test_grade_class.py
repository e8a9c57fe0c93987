"""`yolo-edu grade`, on a class whose submissions fail in many ways. They use the first edition's names."""

import csv
import multiprocessing
import zipfile

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from yolo_edu.cli.grade import run_grade
from yolo_edu.course.classroom import grading
from yolo_edu.course.classroom.grading import lessons
from yolo_edu.course.classroom.grading.notebook import Notebook
from yolo_edu.course.classroom.grading.table import StudentReport, is_grade_table, write_grade_table
from yolo_edu.course.migration.editions import load_first_editions
from yolo_edu.utils.errors import InputError

SIZE = "def fitted_size(h, w, size):\n    r = size / max(h, w)\n    return round(h * r), round(w * r)\n"
TO_CANVAS = "def to_canvas(boxes, p):\n    return boxes * (*p.scale_xy, *p.scale_xy) + [p.left, p.top] * 2\n"
STUB = "def fitted_size(h, w, size):\n    "


def write_submission(path, size=None, to_canvas=None, first_cell=""):
    """Write lesson 02, with the cells of its first and third exercises replaced."""
    (edition,) = [edition for edition in load_first_editions() if edition.lesson_name.startswith("02")]
    answers, cells = {"def fitted_size": size, "def to_canvas": to_canvas}, []
    for cell_type, source, _ in edition.cells:
        make_cell = new_code_cell if cell_type == "code" else new_markdown_cell
        cells.append(make_cell(answers.get(source.partition("(")[0]) or source))
    cells.insert(1, new_code_cell(first_cell))
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=cells), path)


STUDENTS = {  # each student's first answer, and its grade. Every third answer is correct
    "plain": (SIZE + "exercises.FITTED_SIZE.check(fitted_size)", "passed"),
    "=1+1": (SIZE + "exercises.FITTED_SIZE.hint()", "passed"),
    "李 雷": (SIZE.replace("fitted_size", "mine") + "exercises.FITTED_SIZE.check(mine)", "passed"),
    "untouched": (None, "blank"),
    "mistaken": (SIZE.replace("max", "min"), "wrong"),
    "delegates": (STUB + "return place((h, w), (size, size)).resized_hw", "borrowed"),
    "uses solution": ("fitted_size = exercises.FITTED_SIZE.solution", "borrowed"),
    "unfinished": (STUB + "return (", "error"),
    "deleted": ("pass", "missing"),
    "infinite loop": (STUB + "while True: print('x')", "too slow"),
    "exits": (STUB + "import os; os._exit(0)", "crashed"),
    "reads stdin": (STUB + "return input()", "wrong"),
}


@pytest.mark.slow
def test_class_is_graded_despite_failing_submissions(run_command, run_cli, tmp_path):
    directory = tmp_path / "hand ins"
    for student, (answer, _) in STUDENTS.items():
        slow_cell = "%time x = 1\n!echo hello\nimport time\ntrained = time.sleep(600)"  # nothing needs it
        write_submission(directory / student / "week 1" / "renamed.ipynb", answer, TO_CANVAS, slow_cell)
    write_submission(directory / "plain" / "02_letterbox.old-1.ipynb")
    write_submission(directory / "untouched" / ".ipynb_checkpoints" / "02.ipynb", SIZE)
    write_submission(directory / "single.ipynb", SIZE)
    (single := directory / "single.ipynb").write_bytes(b"\xef\xbb\xbf" + single.read_bytes())
    (directory / "plain" / "05_backbone.ipynb").write_text('{"cells": [', encoding="utf-8")
    (directory / "archive.zip").touch()

    result = run_command("grade", directory, "--seconds", 8, cwd=tmp_path)
    assert "Running the students' code" in result.stderr
    with (tmp_path / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["student"]: row for row in csv.DictReader(file)}
    rows["=1+1"] = rows.pop("'=1+1")
    for student, (_, expected) in STUDENTS.items():
        row = rows[student]
        assert (row["02 fitted size"], row["02 pad"], row["02 to canvas"]) == (expected, "blank", "passed"), (
            student
        )
        assert row["passed of 5"] == str(1 + (expected == "passed"))
    assert rows["single"]["02 fitted size"] == "passed"
    assert rows["plain"]["notes"] == "05_backbone.ipynb is corrupt, or is not a notebook."
    assert rows["archive"]["notes"] == "archive.zip is corrupt or unreadable."
    assert "already exists" in run_cli("grade", directory, cwd=tmp_path, status=1).stderr


def test_grading_works_with_the_spawn_start_method(tmp_path, monkeypatch):
    monkeypatch.setattr(multiprocessing, "Process", multiprocessing.get_context("spawn").Process)
    write_submission(tmp_path / "李 雷.ipynb", SIZE, TO_CANVAS)
    (report,) = grading.grade_class(tmp_path)
    assert (report.student, report.passed_count) == ("李 雷", 2)


@pytest.mark.parametrize("lesson", lessons.LESSON_SCRIPTS)
def test_lesson_is_identified_by_its_code(lesson):
    notebook = lessons.parse_lesson(lesson).notebook._replace(title="# Ada, group 05")
    assert lessons.identify_lessons(notebook) == [lesson]
    unchecked = tuple(cell.replace(".check(", "(") for cell in notebook.code_cells)
    assert lessons.identify_lessons(Notebook("", unchecked)) == [lesson]


def test_renamed_and_zipped_notebooks_are_graded(tmp_path):
    write_submission(path := tmp_path / "ada" / "group 05.IPYNB.json", SIZE)
    write_submission(
        tmp_path / "ada" / "week 03.ipynb", to_canvas=TO_CANVAS, first_cell="# handed in 14 March"
    )
    with zipfile.ZipFile(tmp_path / "bob.zip", "w") as archive:
        archive.write(path, "work/07.ipynb")
        archive.writestr("__MACOSX/work/._07.ipynb", "resource fork")
    reports = grading.grade_class(tmp_path)
    assert [(report.student, report.passed_count, report.notes) for report in reports] == [
        ("ada", 2, []),
        ("bob", 1, []),
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [("student,", "name,"), ("notes", "notes,essay"), (",1,passed", ",2,passed"), ("missing", "0.5")],
)
def test_edited_table_is_never_replaced(tmp_path, old, new):
    path = tmp_path / "grades.csv"
    first, second, *_ = lessons.list_exercises("02")
    write_grade_table([StudentReport("ada", {("02", first): "passed", ("02", second): "missing"})], path)
    assert is_grade_table(path)
    path.write_text(text := path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(InputError, match="not an unedited table"):
        run_grade(tmp_path, path, overwrite=True)
    assert path.read_text("utf-8") == text


def test_failure_to_load_checks_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(grading, "select_exercises", lambda *_: ["exercises.UNKNOWN"])
    write_submission(tmp_path / "student.ipynb", SIZE)
    with pytest.raises(InputError, match="could not be loaded"):
        grading.grade_class(tmp_path)


def test_title_may_contain_the_students_name(tmp_path):
    write_submission(path := tmp_path / "2027-01-06 week 03.ipynb", SIZE)
    path.write_bytes(
        path.read_bytes().replace("02 · Letterbox".encode(), "02\u00a0Letterbox (李雷)".encode())
    )
    assert grading.grade_class(tmp_path)[0].passed_count == 1


@pytest.mark.parametrize("name", ["empty", "absent"])
def test_no_notebooks_is_an_error(run_cli, tmp_path, name):
    (tmp_path / "empty").mkdir()
    assert "no notebooks" in run_cli("grade", name, cwd=tmp_path, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["empty"]
