"""Evaluating one expression of a notebook."""

import ast

import pytest

from yolo_edu.course.classroom.grading.notebook import Notebook, NotebookCode


@pytest.mark.parametrize(
    "source",
    [
        "half = [0]\nhalf[0] = 0.5",
        "half = [1]\nfor _ in range(2):\n    half[0] -= 0.25",
        "half = []\nhalf.append(0.5)",
        "x = 1\nx /= 2\nhalf = [x]",
        "import types\nbox = types.SimpleNamespace()\nbox.x = 0.5\nhalf = [box.x]",
        "def fill(table):\n    table.append(0.5)\nhalf = []\nfill(half)",
        "def fill():\n    global half\n    half = [0.5]\nfill()",
        "a = 0.25\nb = a\na = 0.75\nhalf = [a - b]",
        "def get_x():\n    return x\nx = 0.5\nhalf = [get_x()]\nx = 1",
        "x = 0.5\ndef get_x(default=x):\n    return default\nx = 1\nhalf = [get_x()]",
        "half = [x]\nx = 0.5",
        "from math import *\nfrom no_such_module import *\nhalf = [sqrt(0.25)]",
        "from math import no_such_name, sqrt\nhalf = [sqrt(0.25)]",
    ],
)
def test_only_the_dependencies_of_an_expression_are_run(source):
    code = NotebookCode(Notebook("", (source, "unrelated = 1 / 0\nunrelated.append(half)")))
    assert code.evaluate_expression(ast.parse("half", mode="eval").body, len(code.statements)) == [0.5]
