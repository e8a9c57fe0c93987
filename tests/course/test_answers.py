"""Saving answers. They are typed into IPython, as they are in a notebook."""

import sys

import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from learner import ANSWERS
from traitlets.config import Config

from yolo_edu.course.checker.answers import ANSWER_DIRECTORY, PROJECT_DIRECTORY, load_answer
from yolo_edu.course.project.assembly import write_project
from yolo_edu.course.project.parts import get_part_exercise

CHECK_CIOU = "get_part_exercise('ciou').check"


@pytest.fixture
def run_cell(tmp_path, monkeypatch, capsys):
    """Run code in a new notebook in an empty directory, and return what it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    shell.user_ns["get_part_exercise"] = get_part_exercise

    def run(code):
        shell.run_cell(code).raise_error()
        return " ".join(capsys.readouterr().out.split())

    return run


def test_saved_answer_survives_later_failures(run_cell):
    run_cell(ANSWERS["ciou"])
    assert "Saved as my_detector/answers/ciou.py" in run_cell(f"{CHECK_CIOU}(box_ciou)")
    saved = (ANSWER_DIRECTORY / "ciou.py").read_bytes()
    for body in ("raise NotImplementedError", "return a[:, 0]", "return 1 / 0"):
        assert "Not yet" in run_cell(f"def box_ciou(a, b):\n    {body}\n{CHECK_CIOU}(box_ciou)")
    assert [path.read_bytes() for path in ANSWER_DIRECTORY.iterdir()] == [saved]
    a, b = torch.tensor([[[0.0, 0, 2, 2]], [[0, 0, 2, 2]]])
    assert load_answer(ANSWER_DIRECTORY / "ciou.py")(a, b).item() == pytest.approx(1, abs=1e-5)


def test_helpers_constants_and_imports_are_saved(run_cell):
    run_cell(ANSWERS["ciou"])
    run_cell("import functools, numpy as np\nfrom torch import ones_like as ones\nONE = np.array([1.0])")
    run_cell("T, SHIFTS = torch.zeros(1), {'none': 0}\nsame = lambda x: x\nalias = box_ciou")
    run_cell("@functools.cache\ndef zero(n):\n    return zero(n - 1) if n else SHIFTS['none']")
    run_cell("def answer(a, b):\n    return same(alias(a, b)) * ones(a[:, 0]) * ONE.item() + T + zero(2)")
    assert "Saved" in run_cell(f"{CHECK_CIOU}(answer)")
    assert write_project(PROJECT_DIRECTORY, PROJECT_DIRECTORY)["ciou"] == "yours"


def test_names_in_annotations_are_not_saved(run_cell):
    run_cell(ANSWERS["ciou"] + "\nBoxes = list | None\ndef answer(a: Boxes, b):\n    return box_ciou(a, b)")
    assert "Saved" in run_cell(f"{CHECK_CIOU}(answer)")


def test_unserializable_dependency_is_reported(run_cell):
    run_cell(ANSWERS["ciou"] + "\nthing = object()\ndef answer(a, b):\n    return thing and box_ciou(a, b)")
    assert "could not be saved for your own detector: it uses `thing`" in run_cell(f"{CHECK_CIOU}(answer)")
    assert not list(ANSWER_DIRECTORY.iterdir())


@pytest.mark.parametrize(
    ("part", "code"),
    [
        ("ciou", "from yolo_edu.ops.iou import compute_ciou as answer"),
        ("ciou", "from yolo_edu.ops import iou\ndef answer(a, b):\n    return iou.compute_ciou(a, b)"),
        ("ciou", "def answer(a, b):\n    return get_part_exercise('ciou').solution(a, b)"),
        ("c3", "from yolo_edu.model.blocks import C3\nclass answer(C3):\n    pass"),
    ],
)
def test_delegating_answer_is_not_saved(run_cell, part, code):
    assert "does not count as yours" in run_cell(f"{code}\nget_part_exercise('{part}').check(answer)")
    assert not ANSWER_DIRECTORY.exists()
