"""Lesson 00's map must list the lessons that exist, with their own titles and minutes."""

import re

from yolo_edu.course.figures.start import STAGES
from yolo_edu.course.paths import ROOT, list_lessons

START, *LESSONS = list_lessons(".py")


def read_title(script):
    return re.search(r"^# # (.+)$", script.read_text(encoding="utf-8"), re.MULTILINE)[1]


def read_minutes(script):
    return re.search(r"about (\d+) minutes", script.read_text(encoding="utf-8"))[1]


def test_table_links_every_lesson_with_its_minutes():
    rows = re.findall(r"\| \[(.+)\]\((.+)\.ipynb\) \|.+\| (\d+) \|", START.read_text(encoding="utf-8"))
    assert rows == [(read_title(script), script.stem, read_minutes(script)) for script in LESSONS]


def test_readme_has_the_same_table():
    rows = re.findall(
        r"\| \[(.+)\]\(notebooks/(.+)\.ipynb\) \|.+\| (\d+) \|", (ROOT / "README.md").read_text("utf-8")
    )
    assert rows == [(read_title(script), script.stem, read_minutes(script)) for script in (START, *LESSONS)]


def test_figure_shows_every_lesson():
    labels = [label.split() for _, labels in STAGES.values() for label in labels]
    assert labels == [read_title(script).replace("·", "").split() for script in LESSONS]
