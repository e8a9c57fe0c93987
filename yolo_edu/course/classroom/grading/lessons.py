"""The exercises of each lesson, read from our own scripts so that a submission cannot replace them."""

import ast
import re
from functools import cache

import jupytext

from yolo_edu.course.checker.exercise import Exercise
from yolo_edu.course.classroom.grading.notebook import CheckCall, Notebook, NotebookCode
from yolo_edu.course.migration.alignment import EXERCISE_CALL
from yolo_edu.course.migration.editions import Edition, extract_code, load_first_editions, make_edition
from yolo_edu.course.migration.rewriting import rewrite_sources
from yolo_edu.course.paths import get_lesson_number, list_lessons

LESSON_SCRIPTS = {get_lesson_number(script): script for script in list_lessons(".py")}


@cache
def load_current_edition(lesson: str) -> Edition:
    script = LESSON_SCRIPTS[lesson]
    return make_edition(f"{script.stem}.ipynb", jupytext.read(script, fmt="py:percent"))


@cache
def parse_lesson(lesson: str) -> NotebookCode:
    return NotebookCode(Notebook("", tuple(extract_code(load_current_edition(lesson).cells))))


@cache
def parse_first_edition(lesson: str) -> NotebookCode:
    """Return the first edition of `lesson` with the current names. It has the exercises that are retired."""
    editions = [first for first in load_first_editions() if first.lesson_name.startswith(f"{lesson}_")]
    return NotebookCode(
        Notebook("", tuple(source for first in editions for source in rewrite_edition(first)))
    )


def rewrite_edition(edition: Edition) -> tuple[str, ...]:
    """Return the code of `edition` with the current names."""
    return _rewrite_code(tuple(extract_code(edition.cells)), edition.revision, edition.lesson_name)


@cache
def _rewrite_code(sources: tuple[str, ...], revision: int, lesson_name: str) -> tuple[str, ...]:
    return tuple(rewrite_sources(sources, revision, lesson_name))


def list_exercises(lesson: str) -> list[str]:
    return _list_answered_checks(parse_lesson(lesson))


def list_all_exercises(lesson: str) -> list[str]:
    """Return the exercises of `lesson`, and then those that it no longer has."""
    return list(dict.fromkeys(list_exercises(lesson) + _list_answered_checks(parse_first_edition(lesson))))


def select_exercises(lesson: str, notebook: Notebook) -> list[str]:
    """Return the exercises to grade: those of the edition that `notebook` copies, and any that it calls."""
    constants = set(EXERCISE_CALL.findall("\n".join(notebook.code_cells)))
    if notebook.edition_name.startswith(f"{lesson}_"):
        constants |= notebook.edition_constants
    else:
        constants |= {name.rpartition(".")[2] for name in list_exercises(lesson)}
    return [name for name in list_all_exercises(lesson) if name.rpartition(".")[2] in constants]


def find_check(lesson: str, name: str) -> tuple[NotebookCode, CheckCall]:
    """Return our check of the exercise `name`, with the code of the latest edition that has it."""
    code = parse_lesson(lesson) if name in parse_lesson(lesson).checks else parse_first_edition(lesson)
    return code, code.checks[name]


def load_exercise(lesson: str, name: str) -> Exercise:
    code, check = find_check(lesson, name)
    return code.evaluate_expression(check.exercise, check.statement_index)


def _list_answered_checks(code: NotebookCode) -> list[str]:
    """Return the checks whose argument the learner writes: a function, a class or the diagnosis "?"."""
    return [
        name
        for name, call in code.checks.items()
        if isinstance(call.answer, ast.Name) or ast.literal_eval(call.answer) == "?"
    ]


def identify_lessons(notebook: Notebook) -> list[str]:
    """Return the lessons whose exercises `notebook` calls, or else those of which it defines most answers."""
    code = "\n".join(notebook.code_cells)
    called_names = set(EXERCISE_CALL.findall(code))
    defined_names = set(re.findall(r"^(?:def|class) (\w+)", code, re.MULTILINE))
    lessons, answer_counts = [], {}
    for lesson in LESSON_SCRIPTS:
        checks = parse_lesson(lesson).checks
        if any(name.rpartition(".")[2] in called_names for name in checks):
            lessons.append(lesson)
        answer_counts[lesson] = sum(ast.unparse(call.answer) in defined_names for call in checks.values())
    max_count = max(1, *answer_counts.values())
    return lessons or [lesson for lesson, count in answer_counts.items() if count == max_count]


def parse_lesson_number(text: str) -> list[str]:
    """Return the first lesson number in `text`, if it has one."""
    numbers = re.findall(r"(?<![\d-])\d\db?(?![\d-])", text)
    return [number for number in numbers if number in LESSON_SCRIPTS][:1]
