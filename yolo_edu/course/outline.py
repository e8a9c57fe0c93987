"""The lessons and their exercises, read from the scripts' text. Nothing is imported, so this is fast."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from yolo_edu.course.paths import get_lesson_number, list_lessons

_TITLE = re.compile(r"^# # (?:\w+ · )?(.+)", re.MULTILINE)
_EXERCISE = re.compile(  # a heading, and the first check after it
    r"^# #+ ([^\n]+) \((?:easy|medium|hard), \d+ minutes\)$.*?^[\w.]*?(\w+)\.check\((\w*)",
    re.MULTILINE | re.DOTALL,
)


class ExerciseEntry(NamedTuple):
    title: str  # "Exercise 2: Pad the image"
    constant: str  # "PAD", which is unique in the course
    stub_name: str  # "pad_image", or "" for a debugging case


class LessonOutline(NamedTuple):
    number: str
    title: str
    file_name: str  # of its notebook
    exercises: list[ExerciseEntry]


@cache
def load_outline() -> list[LessonOutline]:
    return [_parse_script(script) for script in list_lessons(".py")]


def _parse_script(script: Path) -> LessonOutline:
    source = script.read_text(encoding="utf-8")
    exercises = [ExerciseEntry(*groups) for groups in _EXERCISE.findall(source)]
    title = _TITLE.findall(source)[0]
    return LessonOutline(get_lesson_number(script), title, f"{script.stem}.ipynb", exercises)
