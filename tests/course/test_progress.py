"""Recording checks, and reporting the learner's progress."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from paths import TESTS

from yolo_edu.course import show_progress
from yolo_edu.course.classroom import lab
from yolo_edu.course.classroom.grading.lessons import list_exercises
from yolo_edu.course.clinic import cases
from yolo_edu.course.exercises.letterbox import FITTED_SIZE, PAD
from yolo_edu.course.expectations import TESTING_VARIABLE
from yolo_edu.course.outline import load_outline
from yolo_edu.course.paths import FINGERPRINT_FILE_NAME
from yolo_edu.course.progress import STATUSES, load_progress, record_status

LESSONS = {lesson.number: lesson for lesson in load_outline()}


def compute_size(height, width, size):
    scale = size / max(height, width)
    return round(height * scale), round(width * scale)


def raise_not_implemented(*_):
    raise NotImplementedError


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """A learner's directory, which is the working directory."""
    (tmp_path / FINGERPRINT_FILE_NAME).write_bytes(b"{}")
    nbformat.write(new_notebook(), tmp_path / "notes.ipynb")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(TESTING_VARIABLE)
    return tmp_path


def record_in_order(directory, results):
    """Record each (constant, status), one second after the previous one."""
    for seconds, (constant, status) in enumerate(results, start=1_700_000_000):
        record_status(constant, status)
        os.utime(directory / ".progress" / f"{constant}.{status}", (seconds, seconds))


def test_outline_has_the_graded_exercises_and_unique_constants():
    constants = [entry.constant for lesson in LESSONS.values() for entry in lesson.exercises]
    assert constants == [name.rpartition(".")[2] for number in LESSONS for name in list_exercises(number)]
    assert len(set(constants)) == len(constants)


def test_status_is_the_best_result_of_any_check(directory):
    statuses = []
    for answer in (raise_not_implemented, lambda *_: (1, 1), compute_size, raise_not_implemented, max):
        FITTED_SIZE.check(answer)
        statuses.append(load_progress(directory).statuses["FITTED_SIZE"])
    assert statuses == ["open", "tried", "passed", "passed", "passed"]


def test_reference_solution_and_wrong_diagnosis_count_as_tried(directory):
    PAD.check(PAD.solution)
    cases.CASE_1.check("no such cause")
    assert load_progress(directory).statuses == {"PAD": "tried", "CASE_1": "tried"}


def test_concurrent_checks_lose_no_result(directory):
    constants = [f"EXERCISE_{index}" for index in range(20)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(record_status, constants * 3, [status for status in STATUSES for _ in constants]))
    assert load_progress(directory).statuses == dict.fromkeys(constants, "passed")


def test_check_in_a_subdirectory_is_recorded_beside_the_lessons(directory, monkeypatch):
    (directory / "runs").mkdir()
    monkeypatch.chdir(directory / "runs")
    FITTED_SIZE.check(compute_size)
    assert load_progress(directory).statuses == {"FITTED_SIZE": "passed"}


def test_check_replies_when_it_cannot_record(directory, capsys):
    (directory / ".progress").touch()  # unlike a read-only directory, this stops the root user too
    FITTED_SIZE.check(compute_size)
    assert capsys.readouterr().out.startswith("✓ Correct")


def test_build_and_tests_record_nothing(directory, monkeypatch):
    monkeypatch.setenv(TESTING_VARIABLE, "1")
    FITTED_SIZE.check(compute_size)
    assert not (directory / ".progress").exists()


def test_first_releases_saved_answers_and_outputs_count(directory):
    shutil.copytree(TESTS / "stored/format-1/my-lessons/my_detector", directory / "my_detector")
    replies = {
        "FITTED_SIZE": "✓ Correct on all 22 inputs.",
        "PAD": "✗ Not yet: for a photo",
        "TO_CANVAS": "✓ Correct on all 22 inputs.\nBut the package's `f` computes the result, so this does\n"
        "  not count as yours.",
        "TO_SOURCE": "○ Not yet: replace",
    }
    cells = [
        new_code_cell(f"exercises.{constant}.check(answer)", outputs=[new_output("stream", text=reply)])
        for constant, reply in replies.items()
    ]
    nbformat.write(new_notebook(cells=cells), directory / LESSONS["02"].file_name)
    (directory / LESSONS["03"].file_name).write_bytes(b'{"cells": [')
    statuses = load_progress(directory).statuses
    assert [statuses.get(constant) for constant in replies] == ["passed", "tried", "tried", None]
    assert {statuses[constant] for constant in ("LETTERBOX", "C3_BLOCK", "CIOU", "NMS")} == {"passed"}


def test_next_step_follows_the_latest_check(directory):
    assert load_progress(directory).find_next_step() == (LESSONS["00"], LESSONS["00"].exercises[0])
    first, second, *_ = LESSONS["05"].exercises
    record_in_order(directory, [("NMS", "tried"), (first.constant, "passed")])
    assert load_progress(directory).find_next_step() == (LESSONS["05"], second)
    record_in_order(directory, [("NMS", "tried"), *((e.constant, "passed") for e in LESSONS["05"].exercises)])
    assert load_progress(directory).find_next_step() == (LESSONS["06"], LESSONS["06"].exercises[0])


def test_command_and_cell_report_each_status(directory, run_cli, capsys):
    first, second, *_ = LESSONS["02"].exercises
    record_in_order(directory, [(first.constant, "passed"), (second.constant, "tried")])
    report = run_cli("progress").stdout
    assert "passed 1; tried 2; open 3" in next(line for line in report.splitlines() if line.startswith("02"))
    assert "\n1 of " in report and f"Next: lesson 02, {second.title}" in report
    show_progress()
    assert r"✓\xa01\u2003✗\xa02\u2003○\xa03" in capsys.readouterr().out


def test_finished_course_has_no_next_step(directory, run_cli):
    record_in_order(
        directory, [(e.constant, "passed") for lesson in LESSONS.values() for e in lesson.exercises]
    )
    assert run_cli("progress").stdout.endswith("You have finished the course.\n")


def test_command_rejects_a_directory_without_lessons(run_cli, tmp_path):
    assert "There are no lessons in" in run_cli("progress", tmp_path / "absent", status=1).stderr


def test_lab_opens_the_lesson_of_the_next_step(directory, run_cli, monkeypatch):
    opened = []
    monkeypatch.setattr(lab, "open_lab", lambda lesson, **_: opened.append(lesson.name))
    run_cli("lab", directory)
    assert not re.search(r"(passed|tried) \w", run_cli("progress").stdout)  # stored outputs are not results
    record_status("PAD", "open")
    run_cli("lab", directory)
    assert opened == ["00_start_here.ipynb", "02_letterbox.ipynb"]


def test_progress_imports_neither_torch_nor_matplotlib(tmp_path):
    code = "import sys; from yolo_edu.course import show_progress; show_progress(); "
    code += "sys.exit('torch' in sys.modules or 'matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-X", "utf8", "-c", code], cwd=tmp_path).returncode == 0
