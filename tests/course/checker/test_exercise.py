"""The checker's replies to correct, incorrect and malformed answers."""

import io
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from matplotlib import cbook
from torch import nn

from yolo_edu.course.checker.compare import describe_difference
from yolo_edu.course.checker.exercise import Case, Exercise, Mistake
from yolo_edu.course.display import show_source
from yolo_edu.course.exercises.boxes import LABEL_NAME
from yolo_edu.course.exercises.letterbox import FITTED_SIZE, PAD, TO_CANVAS, pad_image, to_canvas
from yolo_edu.course.outline import load_outline
from yolo_edu.plots.inline import build_figure_output
from yolo_edu.plots.style import subplots


def map_in_place(boxes, transform):
    boxes[:] = to_canvas(boxes, transform)
    return boxes


def map_with_typo(boxes, transform):
    return boxes * transform.scale


@pytest.mark.parametrize(
    ("exercise", "answer", "phrase"),
    [
        (TO_CANVAS, lambda boxes, _: boxes / 3, "your top in row 0 is 140, and it should be 148"),
        (TO_CANVAS, lambda boxes, _: boxes / 3, "exactly the top padding, 8 px"),
        (
            TO_CANVAS,
            lambda boxes, transform: to_canvas(boxes, replace(transform, left=0)),
            "exactly the left padding",
        ),
        (TO_CANVAS, map_in_place, "modified its input in place"),
        (TO_CANVAS, map_with_typo, "AttributeError at `return boxes * transform.scale`"),
        (TO_CANVAS, lambda *_: None, "needs a `return`"),
        (TO_CANVAS, lambda *_: ..., "of type ellipsis, and it should be a NumPy array"),
        (TO_CANVAS, lambda boxes: boxes, "TypeError"),
        (TO_CANVAS, lambda boxes, _: boxes[0], "has shape (4,), and it should have shape (1, 4)"),
        (TO_CANVAS, lambda boxes, _: boxes.tolist(), "of type list, and it should be a NumPy array"),
        (TO_CANVAS, lambda boxes, _: boxes.astype(str), "should have a numeric dtype"),
        (TO_CANVAS, lambda boxes, _: boxes * np.nan, "is nan"),
        (TO_CANVAS, 3, "the function itself"),
        (FITTED_SIZE, lambda *_: 400, "should have 2 items (height, width)"),
        (FITTED_SIZE, lambda *_: (400, 640, 3), "has 3 items"),
        (FITTED_SIZE, lambda *_: (400.0, 640.0), "should be an integer type"),
        (FITTED_SIZE, lambda *_: ("400", "640"), "should be a number"),
        (FITTED_SIZE, lambda *_: (400, 640), "2448 wide and 2048 high"),
        (PAD, lambda *arguments: pad_image(*arguments) * 1.0, "float64"),
    ],
)
def test_wrong_answer_is_explained_without_raising(exercise, answer, phrase):
    result = exercise.grade(answer)
    assert result.status == "wrong"
    assert phrase in result.reply
    exercise.check(answer)
    assert exercise.grade(exercise.solution).status == "passed"


def test_unknown_mistake_is_not_diagnosed():
    assert TO_CANVAS.grade(lambda boxes, _: boxes + 1).mistake is None


def test_array_passes_for_tuple():
    def compute_with_numpy(height, width, size):
        return (np.array([height, width]) * size / max(height, width)).round().astype(int)

    assert FITTED_SIZE.grade(compute_with_numpy).status == "passed"


def test_path_passes_for_file_name():
    assert LABEL_NAME.grade(lambda name: Path(name).with_suffix(".txt")).status == "passed"


def test_mistake_that_returns_nan_is_diagnosed():
    mistake = Mistake("0 / 0", lambda boxes, _: boxes * np.nan, "Add a little to the denominator.")
    result = replace(TO_CANVAS, mistakes=[mistake]).grade(lambda boxes, _: np.full_like(boxes, np.nan))
    assert (result.status, result.mistake) == ("wrong", "0 / 0")


def test_hint_prints_one_more_hint_per_call(capsys):
    exercise = replace(FITTED_SIZE)
    for count in (1, 2, 2):
        exercise.hint()
        assert capsys.readouterr().out.count("Hint ") == count


@pytest.mark.parametrize(
    ("actual", "expected", "phrase"),
    [
        (np.ones(2), torch.ones(2), "should be a torch tensor"),
        (torch.ones(2), torch.ones(2, requires_grad=True), "detached from the autograd graph"),
        (np.ones(2, int), np.ones(2, bool), "should be bool"),
        ({"x": 1}, {"y": 1}, "lacks the key 'y'"),
        ({"y": 2, "x": 3}, {"x": 1, "y": 2}, "your x is 3, and it should be 1"),
        (np.array([1_000_001]), np.array([1_000_000]), "is 1000001"),
    ],
)
def test_describe_difference(actual, expected, phrase):
    assert phrase in describe_difference(actual, expected, tolerance=1e-5)
    assert describe_difference(expected, expected, tolerance=0) is None


@pytest.mark.parametrize(
    ("shape", "element"), [((2,), "y"), ((3, 2), "y in row 0"), ((1, 3, 4, 5, 2), "y at [0, 0, 0, 0]")]
)
def test_difference_names_row_only_for_2d_array(shape, element):
    difference = describe_difference(
        np.zeros(shape), np.zeros(shape) + np.arange(2), tolerance=0, columns=("x", "y")
    )
    assert difference == f"your {element} is 0, and it should be 1"


def test_module_class_is_graded_by_its_output():
    class Residual(nn.Conv2d):
        def __init__(self, channels):
            super().__init__(channels, channels, 1)

        def forward(self, features):
            return features + super().forward(features)

    class Blank(nn.Module):
        def __init__(self, channels):
            raise NotImplementedError

    def run(block, features):
        torch.manual_seed(0)
        return block(features.shape[1])(features)

    def build_plain_conv(channels):
        return nn.Conv2d(channels, channels, 1)

    exercise = replace(
        FITTED_SIZE,
        solution=Residual,
        run=run,
        mistakes=[Mistake("no shortcut", build_plain_conv, "Add the input.")],
        worked=[],
        generate=lambda generator: Case("noise", (torch.tensor(generator.random((1, 2, 5, 5))).float(),)),
        draw=Exercise.draw,
    )
    assert [exercise.grade(answer).status for answer in (Residual, Blank)] == ["passed", "blank"]
    assert exercise.grade(build_plain_conv).mistake == "no shortcut"
    exercise.check(build_plain_conv)


def test_first_lessons_do_not_import_torch():
    code = "import sys, yolo_edu.course.exercises.letterbox; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_wrong_answer_offers_the_hint_which_accepts_the_answer(capsys):
    exercise = replace(FITTED_SIZE)
    exercise.check(max)
    assert "`.hint` in place of `.check`" in capsys.readouterr().out
    exercise.hint(max)
    exercise.reveal(max)
    assert capsys.readouterr().out.startswith("Hint 1 of ")


def test_reply_names_an_earlier_blank_exercise():
    (lesson,) = [lesson for lesson in load_outline() if lesson.number == "02"]
    earlier, namespace = lesson.exercises[0], {}
    exec(f"def {earlier.stub_name}(*_):\n    raise NotImplementedError", namespace)
    stub = namespace[earlier.stub_name]
    result = TO_CANVAS.grade(lambda *_: stub())
    assert result.status == "blank"
    assert f"`{earlier.stub_name}`" in result.reply and earlier.title in result.reply
    assert "replace `raise NotImplementedError`" in FITTED_SIZE.grade(stub).reply


def test_unsupported_dtype_is_not_a_blank_answer():
    result = TO_CANVAS.grade(lambda *_: torch.softmax(torch.arange(3), 0))
    assert result.status == "wrong" and "not implemented for" in result.reply


@pytest.mark.parametrize("offset", [0, 1, "raises TypeError"])
def test_print_and_breakpoint_run_for_one_input(offset, capsys, monkeypatch):
    def map_and_print(boxes, transform):
        print("debugging")
        breakpoint()
        return boxes * np.tile(transform.scale_xy, 2) + [transform.left, transform.top] * 2 + offset

    monkeypatch.setattr(sys, "breakpointhook", lambda: print("in the debugger"))
    TO_CANVAS.check(map_and_print)
    output = capsys.readouterr().out
    assert (output.count("debugging"), output.count("in the debugger")) == (1, 1)
    assert ("✓ Correct" in output) == (offset == 0)


def test_chart_is_a_png_and_a_photo_is_a_jpeg():
    figure, axes = subplots()
    axes.plot([0, 1], [1, 0])
    chart = build_figure_output(figure, alt='a "<b>" & more')
    assert chart["text/html"] == (
        f'<img alt="a &quot;&lt;b&gt;&quot; &amp; more" src="data:image/png;base64,{chart["image/png"]}">'
    )
    assert PIL.Image.open(io.BytesIO(b64decode(chart["image/png"]))).mode == "P"
    axes.imshow(PIL.Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    assert b64decode(build_figure_output(figure, alt="")["image/jpeg"]).startswith(b"\xff\xd8")


def test_show_source_displays_definition(capsys):
    show_source(map_with_typo)
    output = capsys.readouterr().out
    assert "def map_with_typo(boxes, transform):\\n    return boxes * transform.scale" in output
