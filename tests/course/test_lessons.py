"""Static requirements on every lesson and exercise. nbval executes the lessons separately."""

import ast
import re
from functools import cache

import jupytext
import nbformat
import pytest

from yolo_edu.course.exercises import collect_exercises
from yolo_edu.course.expectations import TESTING_VARIABLE, expect
from yolo_edu.course.paths import ROOT, get_lesson_number, list_lessons
from yolo_edu.course.project.assembly import MODULES as PROJECT_MODULES

SCRIPTS = list_lessons(".py")
EXERCISES = collect_exercises()
parametrize_lessons = pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
parametrize_exercises = pytest.mark.parametrize("exercise", EXERCISES.values(), ids=EXERCISES)


def read_notebook(script):
    return nbformat.read(script.with_suffix(".ipynb"), as_version=4)


def list_outputs(script):
    return [output for cell in read_notebook(script).cells for output in cell.get("outputs", [])]


@cache
def load_stubs(script):
    """Return {exercise: stub} for each `….check(stub)`, executing only the imports and definitions."""
    namespace, stubs = {}, {}
    for node in ast.parse(script.read_text(encoding="utf-8")).body:
        match node:
            case ast.ImportFrom(module) | ast.Import([ast.alias(module)]) if module in PROJECT_MODULES:
                pass  # the lesson writes these files when it runs
            case ast.Import() | ast.ImportFrom() | ast.FunctionDef() | ast.ClassDef():
                exec(ast.unparse(node), namespace)
            case ast.Expr(ast.Call(ast.Attribute(exercise, "check"), [ast.Name(stub)])):
                stubs[eval(ast.unparse(exercise), namespace)] = namespace[stub]
    return stubs


def test_every_notebook_has_a_script():
    assert SCRIPTS
    assert [path.stem for path in list_lessons(".ipynb")] == [path.stem for path in SCRIPTS]


@parametrize_lessons
def test_notebook_is_not_stale(script):
    def list_cells(notebook):
        return [(cell.cell_type, cell.source, cell.metadata.get("tags")) for cell in notebook.cells]

    assert list_cells(read_notebook(script)) == list_cells(jupytext.read(script)), (
        f"Run: python -m yolo_edu.course.build {get_lesson_number(script)}"
    )


@parametrize_lessons
def test_notebook_ran_once_from_top_to_bottom(script):
    counts = [cell.execution_count for cell in read_notebook(script).cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not [out for out in list_outputs(script) if "ename" in out or out.get("name") == "stderr"]


@parametrize_lessons
def test_notebook_is_small_and_has_no_local_paths(script):
    content = script.with_suffix(".ipynb").read_bytes()
    assert len(content) < 1_500_000
    text = re.sub(r'"image/\w+": "[^"]+"', "", content.decode())
    assert ROOT.as_posix() + "/" not in text
    assert not re.search(r"/tmp/|/home/|/Users/|site-packages|iopub", text)
    assert "jupytext" not in read_notebook(script).metadata


@parametrize_lessons
def test_every_image_is_a_png_or_jpeg_with_alt_text(script):
    images = [
        (mime_type, output)
        for output in list_outputs(script)
        for mime_type in output.get("data", ())
        if mime_type.startswith("image/")
    ]
    assert images
    for mime_type, output in images:
        assert mime_type in ("image/png", "image/jpeg")
        assert len(output.metadata.get(mime_type, {}).get("alt", "").split()) > 6, "Use show()."
    assert "data:image" not in script.with_suffix(".ipynb").read_text(encoding="utf-8")


@parametrize_lessons
def test_lesson_has_objectives_minutes_and_key_points(script):
    prose = [cell.source for cell in jupytext.read(script).cells if cell.cell_type == "markdown"]
    assert "?" in prose[0]
    assert re.search(r"\d+ minutes", "".join(prose[:3]))
    for heading in ("## Objectives", "## In other code", "## Key points", "## Read more"):
        assert heading in "\n".join(prose)


@parametrize_lessons
def test_lesson_has_no_assert_statement(script):
    nodes = ast.walk(ast.parse(script.read_text(encoding="utf-8")))
    assert not [node.lineno for node in nodes if isinstance(node, ast.Assert)], "Use expect()."


def test_expect_raises_in_tests_and_prints_a_note_for_a_learner(monkeypatch, capsys):
    expect(True, "the loss falls")
    with pytest.raises(AssertionError, match="the loss falls"):
        expect(False, "the loss falls")
    monkeypatch.delenv(TESTING_VARIABLE)
    expect(True, "the loss rises")
    expect(False, "the loss falls")
    assert capsys.readouterr().out.startswith("Note: the lesson expects that the loss falls, but")


@parametrize_lessons
def test_stubs_are_graded_blank_and_headings_match(script):
    for exercise, stub in load_stubs(script).items():
        result = exercise.grade(stub)
        assert result.status == "blank", result.reply
        assert f": {exercise.heading}\n" in script.read_text(encoding="utf-8")


@parametrize_exercises
def test_exercise_appears_in_one_lesson_unless_retired(exercise):
    assert exercise.hints
    assert sum(exercise in load_stubs(script) for script in SCRIPTS) == (0 if exercise.retired else 1)


@parametrize_exercises
def test_solution_passes_and_is_plotted(exercise, capsys):
    exercise.check(exercise.solution)
    output = capsys.readouterr().out
    assert output.startswith("✓")
    assert "<img" in output


@parametrize_exercises
def test_each_mistake_is_rejected_and_diagnosed(exercise):
    assert len({mistake.name for mistake in exercise.mistakes}) >= 2
    for mistake in exercise.mistakes:
        result = exercise.grade(mistake.wrong)
        assert (result.status, result.mistake) == ("wrong", mistake.name), result.reply
