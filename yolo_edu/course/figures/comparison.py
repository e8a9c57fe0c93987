"""The figure under an exercise's check: the expected result beside the learner's."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from yolo_edu.course.checker.compare import convert_to_array, get_named_parts
from yolo_edu.plots.style import subplots


def plot_comparison(
    draw: Callable[..., None], expected: Any, actual: Any, arguments: Sequence[Any]
) -> Figure:
    figure, (left, right) = subplots(1, 2, size=(8, 3.2))
    draw(left, expected, *deepcopy(arguments))
    try:
        draw(right, actual, *deepcopy(arguments))
    except Exception:  # a result of the wrong type or shape, which the reply has already explained
        right.clear()
        plot_text(right, repr(actual))
    left.set_title("expected")
    right.set_title("yours")
    return figure


def plot_text(axes: Axes, text: str) -> None:
    lines = [line[:48] for line in text.splitlines()[:14]]
    axes.text(0, 1, "\n".join(lines), va="top", family="monospace", size=9, parse_math=False)
    axes.set_axis_off()


def plot_values(axes: Axes, output: Any, *arguments: Any) -> None:
    """Plot `output` as a heat map if it is a large array, and otherwise as text."""
    parts = get_named_parts(output)
    if parts is None and convert_to_array(output).size > 40:
        values = np.atleast_2d(convert_to_array(output)).astype(float)
        axes.imshow(values.reshape(-1, values.shape[-1]), aspect="auto", interpolation="nearest")
        axes.set(xlabel=f"shape {convert_to_array(output).shape}", xticks=[], yticks=[])
    elif parts is None:
        plot_text(axes, _format_value(output))
    else:
        plot_text(axes, "\n".join(f"{name}: {_format_value(part)}" for name, part in parts.items()))


def _format_value(value: Any) -> str:
    if get_named_parts(value) is not None or isinstance(value, str):
        return str(value)
    return np.array2string(convert_to_array(value), precision=4, suppress_small=True, threshold=40)
