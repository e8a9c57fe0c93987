"""Lesson 13's exercises: converting a label row, finding unseen boards, and the F-score."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes

from yolo_edu.course.checker.exercise import Case, Exercise, Mistake
from yolo_edu.course.figures.common.scenes import plot_frame
from yolo_edu.formats.deeppcb import NAMES
from yolo_edu.ops.boxes import cxcywh_to_xyxy
from yolo_edu.plots.style import plot_box
from yolo_edu.utils.arrays import Bools, Floats
from yolo_edu.utils.palette import BLUE, GRAY, ORANGE, SKY, VERMILION

# A raw row

Row = tuple[int, float, float, float, float]


def convert_to_yolo(row: str) -> Row:
    left, top, right, bottom, defect_type = map(int, row.split())
    center_x, center_y, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    return defect_type - 1, center_x / 640, center_y / 640, width / 640, height / 640


def _normalize_corners(row: str) -> Row:
    left, top, right, bottom, defect_type = map(int, row.split())
    return defect_type - 1, left / 640, top / 640, right / 640, bottom / 640


def _convert_to_xywh(row: str) -> Row:
    return *_normalize_corners(row)[:3], *convert_to_yolo(row)[3:]


def _keep_one_based_type(row: str) -> Row:
    return int(row.split()[4]), *convert_to_yolo(row)[1:]


def _convert_to_pixels(row: str) -> tuple[float, ...]:
    class_id, *box_cxcywh = convert_to_yolo(row)
    return class_id, *(640 * coordinate for coordinate in box_cxcywh)


def _build_row_case(row: str) -> Case:
    return Case(f'the row "{row}"', (row,))


def _generate_row_case(generator: np.random.Generator) -> Case:
    corner = generator.integers(0, 540, 2)
    fields = [*corner, *(corner + generator.integers(20, 100, 2)), generator.integers(1, 7)]
    return _build_row_case(" ".join(map(str, fields)))


def _plot_row(axes: Axes, answer: Row, row: str) -> None:
    """Plot the box that `answer` encodes over the ground-truth box of `row`."""
    class_id, *box_cxcywh = answer
    plot_frame(axes, (640, 640))
    plot_box(axes, [*map(float, row.split()[:4])], color=SKY, fill=True)
    name = dict(enumerate(NAMES)).get(class_id, f"class {class_id}?")
    plot_box(axes, 640 * cxcywh_to_xyxy(np.array(box_cxcywh)), name, ORANGE)
    axes.set_xlabel("the ground truth is blue")


TO_YOLO = Exercise(
    title="Convert a row to YOLO format",
    difficulty="easy",
    minutes=4,
    hints=[
        "`map(int, row.split())` gives left, top, right, bottom and the type.",
        "The center is (left + right) / 2 and the width is right - left. Divide all four numbers by 640.",
    ],
    solution=convert_to_yolo,
    mistakes=[
        Mistake(
            "xyxy instead of cxcywh",
            _normalize_corners,
            "Dividing by 640 changes only the unit. Also convert from xyxy to cxcywh.",
        ),
        Mistake("the corner instead of the center", _convert_to_xywh, "YOLO stores the box's center."),
        Mistake("types counted from 1", _keep_one_based_type, "DeepPCB's type 1 is YOLO's class 0."),
        Mistake("coordinates not normalized", _convert_to_pixels, "Divide by the image's side, 640."),
    ],
    worked=[_build_row_case("288 144 352 176 3"), _build_row_case("0 600 40 640 6")],
    generate=_generate_row_case,
    draw=_plot_row,
    columns=("class", "center x", "center y", "width", "height"),
)

# Unseen boards


def is_unseen(test_names: Sequence[str], train_names: Sequence[str]) -> list[bool]:
    seen_boards = {name[:5] for name in train_names}
    return [name[:5] not in seen_boards for name in test_names]


def _compare_prefixes(prefix_length: int | None) -> Callable[..., list[bool]]:
    return lambda test, train: [
        name[:prefix_length] not in {other[:prefix_length] for other in train} for name in test
    ]


def _build_names_case(test_stems: Sequence[str], train_stems: Sequence[str]) -> Case:
    test, train = ([f"{stem}_test.jpg" for stem in stems] for stems in (test_stems, train_stems))
    boards = ", ".join(sorted({name[:5] for name in train}))
    return Case(f"{len(test)} test images, after training on the boards {boards}", (test, train))


def _generate_names_case(generator: np.random.Generator) -> Case:
    boards = generator.choice(["00041", "00042", "12000", "12100", "13000", "92000"], 9)
    stems = [
        f"{board}{number:03d}" for board, number in zip(boards, generator.permutation(300), strict=False)
    ]
    return _build_names_case(stems[:5], stems[5:])


def _plot_names(axes: Axes, unseen: Sequence[bool], test: Sequence[str], train: Sequence[str]) -> None:
    axes.text(0, 0, "train", weight="bold")
    axes.text(1, 0, "test", weight="bold")
    for row, name in enumerate(train, start=1):
        axes.text(0, row, name[:8], family="monospace")
    for row, (name, is_new) in enumerate(zip(test, unseen, strict=True), start=1):
        caption, color = ("unseen", VERMILION) if is_new else ("seen", BLUE)
        axes.text(1, row, f"{name[:8]} {caption}", family="monospace", color=color)
    axes.set(xlim=(-0.2, 2.6), ylim=(5.5, -1))
    axes.set_axis_off()


IS_UNSEEN = Exercise(
    title="Find the unseen boards",
    difficulty="easy",
    minutes=4,
    hints=[
        "A name's board is name[:5]. Collect the training images' boards in a set.",
        "Then test, for each test name, whether its board is `not in` that set.",
    ],
    solution=is_unseen,
    mistakes=[
        Mistake(
            "whole file names compared",
            _compare_prefixes(None),
            "No file is in both lists, so every image would be unseen. Compare their boards.",
        ),
        Mistake(
            "too few digits compared", _compare_prefixes(4), "A board's number has five digits: name[:5]."
        ),
        Mistake(
            "seen and unseen swapped",
            lambda test, train: [not is_new for is_new in is_unseen(test, train)],
            "True means that no training image comes from that board.",
        ),
    ],
    worked=[
        _build_names_case(
            ["13000200", "12100005", "92000111", "00042001"], ["13000001", "92000007", "00041000"]
        )
    ],
    generate=_generate_names_case,
    draw=_plot_names,
)

# The F-score


def compute_f_score(scores: Floats, is_true_positive: Bools, label_count: int, threshold: float) -> float:
    keep = scores > threshold
    true_positive_count = is_true_positive[keep].sum()
    if true_positive_count == 0:
        return 0.0
    precision, recall = true_positive_count / keep.sum(), true_positive_count / label_count
    return float(2 * precision * recall / (precision + recall))


def _compute_arithmetic_mean(
    scores: Floats, is_true_positive: Bools, label_count: int, threshold: float
) -> float:
    matches = is_true_positive[scores > threshold]
    return float(matches.mean() + matches.sum() / label_count) / 2 if matches.any() else 0.0


def _divide_by_zero(scores: Floats, is_true_positive: Bools, label_count: int, threshold: float) -> float:
    return compute_f_score(scores, is_true_positive, label_count, threshold) or float("nan")


def _build_f_score_case(
    scores: Sequence[float], is_true_positive: Sequence[bool], label_count: int, threshold: float
) -> Case:
    description = f"{len(scores)} detections and {label_count} defects, at threshold {threshold}"
    return Case(description, (np.array(scores), np.array(is_true_positive), label_count, threshold))


def _generate_f_score_case(generator: np.random.Generator) -> Case:
    scores = generator.random(generator.integers(4, 12))
    is_true_positive = generator.random(len(scores)) < scores + 0.2
    label_count = int(is_true_positive.sum() + generator.integers(1, 4))
    return _build_f_score_case(
        scores.tolist(), is_true_positive.tolist(), label_count, round(generator.uniform(0.1, 0.7), 2)
    )


def _plot_f_score(
    axes: Axes, f_score: float, scores: Floats, is_true_positive: Bools, label_count: int, threshold: float
) -> None:
    order = np.argsort(-scores)
    axes.bar(range(len(scores)), scores[order], color=np.where(is_true_positive[order], BLUE, GRAY).tolist())
    axes.axhline(threshold, color=VERMILION, linestyle="--")
    axes.text(0.98, 0.95, f"F = {f_score:.3f}", ha="right", va="top", size=13, transform=axes.transAxes)
    axes.set(
        xticks=[], ylim=(0, 1), ylabel="score", xlabel=f"true positives in blue, of {label_count} defects"
    )


_SCORES, _IS_TRUE_POSITIVE = [0.9, 0.8, 0.7, 0.6, 0.3, 0.2], [True, True, False, True, True, False]

F_SCORE = Exercise(
    title="The F-score",
    difficulty="medium",
    minutes=6,
    hints=[
        "`keep = scores > threshold` is a mask. `is_true_positive[keep].sum()` counts true positives.",
        "Precision divides that count by keep.sum(), and recall by label_count. With a count of 0, return 0.",
    ],
    solution=compute_f_score,
    mistakes=[
        Mistake(
            "the arithmetic mean of precision and recall",
            _compute_arithmetic_mean,
            "That gives 0.5 for detecting one of a million defects. Use 2PR / (P + R).",
        ),
        Mistake(
            "the threshold ignored",
            lambda scores, is_true_positive, label_count, _: compute_f_score(
                scores, is_true_positive, label_count, 0
            ),
            "A detection below the threshold is discarded, so it is neither a true nor a false positive.",
        ),
        Mistake(
            "a score equal to the threshold kept",
            lambda scores, is_true_positive, label_count, threshold: compute_f_score(
                scores, is_true_positive, label_count, threshold - 1e-9
            ),
            "As in the detector, a score must be above the threshold: use > and not >=.",
        ),
        Mistake(
            "the false negatives omitted",
            lambda scores, is_true_positive, _, threshold: compute_f_score(
                scores, is_true_positive, is_true_positive.sum(), threshold
            ),
            "Some defects have no detection at all. Recall divides by label_count.",
        ),
        Mistake(
            "zero divided by zero",
            _divide_by_zero,
            "When no true positive remains, return 0 before you divide.",
        ),
    ],
    worked=[
        _build_f_score_case(_SCORES, _IS_TRUE_POSITIVE, 5, threshold) for threshold in (0.5, 0.75, 0.6, 0.95)
    ],
    generate=_generate_f_score_case,
    draw=_plot_f_score,
)
