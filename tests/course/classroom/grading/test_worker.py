"""Grading and saving one answer, in any form that passes its check in a notebook."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from yolo_edu.course.checker.answers import load_answer, save_answer
from yolo_edu.course.classroom.grading import worker
from yolo_edu.course.classroom.grading.lessons import load_exercise, parse_lesson
from yolo_edu.course.classroom.grading.notebook import Notebook
from yolo_edu.course.clinic import cases
from yolo_edu.utils.errors import InputError

STUB_NAME = parse_lesson("02").checks["exercises.FITTED_SIZE"].answer.id
SIGNATURE = f"def {STUB_NAME}(h, w, size):\n    "
ANSWER = SIGNATURE + "r = size / max(h, w)\n    return round(h * r), round(w * r)\n"
CHECK = f"exercises.FITTED_SIZE.check({STUB_NAME})"
NOTEBOOK_STATEMENTS = [
    "display(r)",
    "%time r = r * 1",
    "r = %time r * 1",
    "%timeit -n 1 -r1 r",
    "!echo hi",
    "%pwd",
]


def insert_statement(statement):
    return ANSWER.replace("    return", f"    {statement}\n    return")


@pytest.mark.parametrize(
    "cells",
    [
        *(
            [f"{magic}\n{ANSWER}{CHECK}"]
            for magic in ("%%time", "\n%%capture out", "%%prun -q", "%%time\n%%capture")
        ),
        *([insert_statement(statement) + CHECK] for statement in NOTEBOOK_STATEMENTS),
        [f"%pip install numpy\n%matplotlib inline\nfiles = !ls\n{ANSWER}%time {CHECK}"],
        [f"import asyncio\nawait asyncio.sleep(0)\n{ANSWER}{CHECK}", "pip list", "%%bash\nls", "max?"],
        ["%time get_longer = max", ANSWER.replace("max", "get_longer") + CHECK],
        ["image_file = open('absent.jpg')", insert_statement("if r < 0: print(image_file)") + CHECK],
        [ANSWER + CHECK, ANSWER.replace("max", "min") + CHECK],
        [SIGNATURE + "raise NotImplementedError\n" + CHECK, ANSWER],
        [ANSWER.replace(STUB_NAME, "my_answer") + "if True:\n    ex.FITTED_SIZE.check(candidate=my_answer)"],
        [ANSWER + "exercises.FITTED_SIZE.hint()", f"from boxes import {STUB_NAME}"],
        ["%%writefile written.py\n" + ANSWER, f"from written import {STUB_NAME}\n" + CHECK],
        ["%%writefile script.py\n" + ANSWER, "%run script.py\n" + CHECK],
        [f"from sibling import {STUB_NAME}\n" + CHECK],
    ],
)
def test_correct_answer_passes_however_the_notebook_runs_it(cells, tmp_path, monkeypatch):
    (directory := tmp_path / "student").mkdir()
    (directory / "sibling.py").write_text(ANSWER, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    task = worker.GradingTask(Notebook("", tuple(cells), str(directory)), "02", "exercises.FITTED_SIZE")
    worker.parse_notebook(task.notebook).expose_modules()
    assert worker.grade_task(task, load_exercise("02", task.exercise)) == "passed"


def test_wrong_answer_in_a_timed_cell_is_graded_wrong():
    task = worker.GradingTask(
        Notebook("", ("%%time\n" + ANSWER.replace("max", "min"),)), "02", "exercises.FITTED_SIZE"
    )
    assert worker.grade_task(task, load_exercise("02", task.exercise)) == "wrong"


def test_passing_answer_is_saved_without_ipython_syntax(tmp_path):
    cells = [
        "from pathlib import Path\nfrom yolo_edu.course.checker.answers import save_answer",
        "%%time\n" + ANSWER.replace("max", "min"),
        "%%time\n" + ANSWER,
        f"%%time\nclass Sizer:\n    def __call__(self, *sizes):\n        return {STUB_NAME}(*sizes)",
        "save_answer('timed_class', Sizer, lambda saved: saved()(10, 20, 40) == (20, 40))",
    ]
    for index, statement in enumerate(NOTEBOOK_STATEMENTS):
        cells += [insert_statement(statement), f"save_answer('part{index}', {STUB_NAME}, callable)"]
    script = f"import IPython\nfor cell in {cells!r}:\n"
    script += "    IPython.InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()"
    environment = os.environ | {"IPYTHONDIR": str(tmp_path / "ipython")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert load_answer(tmp_path / "my_detector/answers/timed_class.py")()(10, 20, 40) == (20, 40)
    for index in range(len(NOTEBOOK_STATEMENTS)):
        assert load_answer(tmp_path / f"my_detector/answers/part{index}.py")(10, 20, 40) == (20, 40)


def test_saving_an_answer_keeps_the_learners_own_file(tmp_path):
    (path := tmp_path / "nms.py").write_text("# my_answer", encoding="utf-8")
    with pytest.raises(InputError, match="not replaced"):
        save_answer("nms", insert_statement, callable, tmp_path)
    assert path.read_text("utf-8") == "# my_answer"


def test_wrong_diagnosis_is_graded_without_training():
    case = replace(cases.CASE_2)
    attribute_names = set(vars(case))
    task = worker.GradingTask(Notebook("", ('cases.CASE_2.check("leak")',)), "16", "cases.CASE_2")
    assert worker.grade_task(task, case) == "wrong"
    assert set(vars(case)) == attribute_names  # the trained pipeline would be a cached property
