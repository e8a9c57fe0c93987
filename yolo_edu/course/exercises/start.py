"""Lesson 00's exercises: a box's size, and the confidence threshold."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from yolo_edu.course.checker.exercise import Case, Exercise, Mistake
from yolo_edu.plots.style import plot_box
from yolo_edu.utils.palette import BLUE, SKY

# A box's size


def compute_box_size(left: float, top: float, right: float, bottom: float) -> tuple[float, float]:
    return right - left, bottom - top


def _build_box_case(left: int, top: int, width: int, height: int) -> Case:
    corners = left, top, left + width, top + height
    return Case(f"the box {corners}", tuple(map(float, corners)))  # floats, so that 40 and 40.0 both pass


def _plot_size(axes: Axes, size: tuple[float, float], left: int, top: int, right: int, bottom: int) -> None:
    plot_box(axes, (left, top, right, bottom), color=SKY, fill=True)
    plot_box(axes, (left, top, left + size[0], top + size[1]), color=BLUE)
    axes.autoscale()
    axes.invert_yaxis()
    axes.set(aspect="equal", xlabel=f"{size[0]:g} wide, {size[1]:g} high")


BOX_SIZE = Exercise(
    title="A box's size",
    difficulty="easy",
    minutes=2,
    hints=[
        "A box that starts at x = 100 and ends at x = 140 is 40 wide.",
        "y increases downward, so the bottom is the larger number. Return both sizes, with a comma between.",
    ],
    solution=compute_box_size,
    mistakes=[
        Mistake(
            "a corner taken for a size",
            lambda left, top, right, bottom: (right, bottom),
            "Those are the right and bottom coordinates. Subtract left and top from them.",
        ),
        Mistake(
            "y increasing upward",
            lambda left, top, right, bottom: (right - left, top - bottom),
            "In an image y increases downward, so the bottom is larger than the top.",
        ),
        Mistake(
            "height before width",
            lambda left, top, right, bottom: (bottom - top, right - left),
            "Return the width first.",
        ),
    ],
    worked=[_build_box_case(100, 50, 40, 30)],
    generate=lambda generator: _build_box_case(*generator.integers(1, 300, 4).tolist()),
    draw=_plot_size,
    columns=("width", "height"),
)

# The confidence threshold


def count_above_threshold(scores: list[float], threshold: float) -> int:
    return len([score for score in scores if score > threshold])


def _build_scores_case(scores: list[float], threshold: float) -> Case:
    return Case(f"the scores {scores} at threshold {threshold}", (scores, threshold))


def _generate_scores_case(generator: np.random.Generator) -> Case:
    threshold, *scores = generator.random(int(generator.integers(2, 9))).round(2).tolist()
    return _build_scores_case(scores, threshold)


def _plot_count(axes: Axes, count: Any, scores: list[float], threshold: float) -> None:
    axes.bar(range(len(scores)), scores, color=SKY)
    axes.axhline(threshold, color="black", linestyle="--")
    axes.set(xlabel=f"{count} kept", ylabel="score", xticks=[], ylim=(0, 1))


COUNT_CONFIDENT = Exercise(
    title="Apply a confidence threshold",
    difficulty="easy",
    minutes=3,
    hints=[
        "Go through the scores, and count those for which score > threshold.",
        "[score for score in scores if ...] makes a list of them, and len() counts it.",
    ],
    solution=count_above_threshold,
    mistakes=[
        Mistake(
            "counting the scores that are filtered out",
            lambda scores, threshold: len(scores) - count_above_threshold(scores, threshold),
            "Count the scores that are above the threshold.",
        ),
        Mistake(
            "a score equal to the threshold kept",
            lambda scores, threshold: sum(score >= threshold for score in scores),
            "A score that equals the threshold is not above it: use > in place of >=.",
        ),
        Mistake(
            "a hard-coded threshold",
            lambda scores, threshold: count_above_threshold(scores, 0.25),
            "Use the `threshold` argument, which is not always 0.25.",
        ),
    ],
    worked=[
        _build_scores_case([0.9, 0.6, 0.1], 0.25),
        _build_scores_case([0.8, 0.5, 0.3], 0.5),
        _build_scores_case([], 0.25),
    ],
    generate=_generate_scores_case,
    draw=_plot_count,
)
