"""Grading answers. This module runs students' code, so it belongs in a separate process."""

import ast
import os
import sys
from collections.abc import Sequence
from functools import cache
from multiprocessing.connection import Connection
from typing import Literal, NamedTuple, get_args

from yolo_edu.course.checker.exercise import Exercise
from yolo_edu.course.classroom.grading.lessons import find_check, load_exercise
from yolo_edu.course.classroom.grading.notebook import Notebook, NotebookCode
from yolo_edu.course.expectations import TESTING_VARIABLE
from yolo_edu.course.project.assembly import MODULES

type Grade = Literal["missing", "blank", "too slow", "crashed", "error", "borrowed", "wrong", "passed"]
GRADES: tuple[Grade, ...] = get_args(Grade.__value__)  # from worst to best

parse_notebook = cache(NotebookCode)


class GradingTask(NamedTuple):
    notebook: Notebook
    lesson: str  # its number
    exercise: str  # as the lesson writes it: "exercises.PAD"


def grade_tasks(tasks: Sequence[GradingTask], working_directory: str, sender: Connection) -> None:
    """Send None when ready, then a grade for each task. The students' output and files are discarded."""
    import matplotlib as mpl
    import torch  # imported here, because the parent process does not need it

    mpl.use("agg")  # otherwise an answer's `plt.show()` blocks until its window is closed
    sys.dont_write_bytecode = True  # importing a student's module must not write into their submission
    os.environ[TESTING_VARIABLE] = "1"  # a student's code may call `check`, which must record nothing
    os.chdir(working_directory)
    torch.set_num_threads(1)  # each core runs one student
    for file_descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), file_descriptor)
    exercises = [load_exercise(task.lesson, task.exercise) for task in tasks]
    sender.send(None)
    for task, exercise in zip(tasks, exercises, strict=True):
        parse_notebook(task.notebook).expose_modules()
        sender.send(grade_task(task, exercise))


def grade_task(task: GradingTask, exercise: Exercise) -> Grade:
    """Return the best grade of the functions that the notebook checks. Of diagnoses, the last one counts."""
    code, stub = parse_notebook(task.notebook), find_check(task.lesson, task.exercise)[1].answer
    name = task.exercise.rpartition(".")[2]
    answers = [
        (call.answer, call.statement_index)
        for call in reversed(code.check_calls)
        if ast.unparse(call.exercise).rpartition(".")[2] == name
    ]
    if not isinstance(stub, ast.Name):
        return _grade_answer(code, exercise, *(answers[0] if answers else (stub, 0)))
    # If `.hint()` has replaced the `.check` call, the answer is found by the stub's name.
    end_index = _find_project_import(code, stub.id)
    if not answers or code.find_binding(stub.id, end_index) != code.find_binding(stub.id, answers[0][1]):
        answers.append((stub, end_index))
    grades: list[Grade] = []
    for answer, index in answers:
        grades.append(_grade_answer(code, exercise, answer, index))
        if grades[-1] == "passed":
            break
    return max(grades, key=GRADES.index)


def _find_project_import(code: NotebookCode, name: str) -> int:
    """Return the index of the statement that replaces `name` with the project's definition, or the end.

    Lessons 09 and 10 import from the learner's project, which may contain reference solutions.
    """
    start = code.find_binding(name, 0) or 0
    for index, statement in enumerate(code.statements[start + 1 :], start + 1):
        is_project_import = isinstance(statement.node, ast.ImportFrom) and statement.node.module in MODULES
        if is_project_import and name in statement.written_names:
            return index
    return len(code.statements)


def _grade_answer(code: NotebookCode, exercise: Exercise, answer: ast.expr, statement_index: int) -> Grade:
    errors: list[Exception] = []
    try:
        candidate = code.evaluate_expression(answer, statement_index, errors)
        status = exercise.grade(candidate, explain=False).status
        if status == "passed" and callable(candidate) and exercise.find_delegation(candidate):
            return "borrowed"
        return "error" if status == "wrong" and errors else status
    except Exception:
        if isinstance(answer, ast.Name) and code.find_binding(answer.id, statement_index) is None:
            return "error" if any(answer.id in source for source in code.invalid_cells) else "missing"
        return "error"
