"""Lesson 07's exercises: the ratio test, the selection of grid cells, and `build_targets`."""

from ast import literal_eval
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from yolo_edu.course.checker.exercise import Case, Exercise, Function, Mistake
from yolo_edu.course.figures.common.scenes import Pair, plot_centered_box, plot_grid
from yolo_edu.course.figures.matching import (
    INPUT_HW,
    STRIDES,
    build_worked_targets,
    plot_assigned_cells,
    plot_coverage,
)
from yolo_edu.course.project.reference.loss import build_targets
from yolo_edu.loss import matcher
from yolo_edu.model.description import describe
from yolo_edu.ops.anchors import compute_best_possible_recall
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import BLUE, ORANGE

Cells = list[tuple[int, int]]
_ANCHORS_PIXELS = np.reshape(describe().anchors, (3, 3, 2))

# The ratio test


def passes_ratio_test(box_wh: Pair, anchor_wh: Pair) -> bool:
    width_ratio, height_ratio = box_wh[0] / anchor_wh[0], box_wh[1] / anchor_wh[1]
    return max(width_ratio, 1 / width_ratio, height_ratio, 1 / height_ratio) < 4


def _compute_ratios(box_wh: Pair, anchor_wh: Pair) -> Floats:
    return np.divide(box_wh, anchor_wh)


def _compute_symmetric_ratios(box_wh: Pair, anchor_wh: Pair) -> Floats:
    return np.maximum(_compute_ratios(box_wh, anchor_wh), _compute_ratios(anchor_wh, box_wh))


def _build_ratio_case(box_wh: Pair, anchor_wh: Pair) -> Case:
    return Case(
        "a box of {:g}×{:g} and an anchor of {:g}×{:g}".format(*box_wh, *anchor_wh), (box_wh, anchor_wh)
    )


def _generate_ratio_case(generator: np.random.Generator) -> Case:
    box_wh, anchor_wh = generator.lognormal(1.5, 0.8, (2, 2)).round(2).tolist()
    return _build_ratio_case(tuple(box_wh), tuple(anchor_wh))


def _plot_ratio_result(axes: Axes, is_matched: bool, box_wh: Pair, anchor_wh: Pair) -> None:
    plot_centered_box(axes, (0, 0), box_wh, ORANGE, label="box")
    plot_centered_box(axes, (0, 0), anchor_wh, BLUE, linestyle="--", label="anchor")
    half_extent = 0.7 * max(*box_wh, *anchor_wh)
    axes.set(
        xlim=(-half_extent, half_extent),
        ylim=(half_extent, -half_extent),
        aspect="equal",
        xticks=[],
        yticks=[],
    )
    axes.set_xlabel("matched" if is_matched else "rejected", size=12)
    axes.legend(loc="upper center", ncols=2)


FITS = Exercise(
    title="The ratio test",
    difficulty="easy",
    minutes=4,
    hints=[
        "There are four ratios: box over anchor and anchor over box, for the width and for the height.",
        "The largest of the four must be less than 4.",
    ],
    solution=passes_ratio_test,
    references=[matcher.match_anchor_ratios],
    mistakes=[
        Mistake(
            "no lower limit",
            lambda box, anchor: _compute_ratios(box, anchor).max() < 4,
            "A ratio of 0.1 is under 4, but the anchor is ten times the box. Test both directions.",
        ),
        Mistake(
            "only one side required to match",
            lambda box, anchor: _compute_symmetric_ratios(box, anchor).min() < 4,
            "The prediction must reach both the width and the height, so the larger ratio decides.",
        ),
        Mistake(
            "a ratio of exactly 4 accepted",
            lambda box, anchor: _compute_symmetric_ratios(box, anchor).max() <= 4,
            "A predicted size is always less than 4 times its anchor. Use <, not <=.",
        ),
        Mistake(
            "areas compared",
            lambda box, anchor: 1 / 4 < _compute_ratios(box, anchor).prod() < 4,
            "Each side has its own limit. Compare width with width and height with height.",
        ),
    ],
    worked=[
        _build_ratio_case((7.2, 6.76), (2, 3.75)),
        _build_ratio_case((7.2, 6.76), (1.25, 1.625)),
        _build_ratio_case((0.5, 0.5), (5, 5)),
        _build_ratio_case((10, 2), (2, 2)),
        _build_ratio_case((12, 3), (3, 3)),
        _build_ratio_case((2, 0.5), (2, 2)),
    ],
    generate=_generate_ratio_case,
    draw=_plot_ratio_result,
)

# Cell selection


def select_cells(x: float, y: float, columns: int, rows: int) -> Cells:
    column, row = int(x), int(y)
    cells = [(column, row)]
    if x % 1 < 0.5 and x > 1:
        cells.append((column - 1, row))
    if y % 1 < 0.5 and y > 1:
        cells.append((column, row - 1))
    if x % 1 > 0.5 and x < columns - 1:
        cells.append((column + 1, row))
    if y % 1 > 0.5 and y < rows - 1:
        cells.append((column, row + 1))
    return cells


def _select_without_border_check(x: float, y: float, columns: int, rows: int) -> Cells:
    return [(column - 2, row - 2) for column, row in select_cells(x + 2, y + 2, columns + 4, rows + 4)]


def _select_with_tie_break(epsilon: float, x: float, y: float, columns: int, rows: int) -> Cells:
    return select_cells(x + epsilon, y + epsilon, columns, rows)


def _select_with_rounded_center(x: float, y: float, columns: int, rows: int) -> Cells:
    right, down = round(x) - int(x), round(y) - int(y)
    return [(column + right, row + down) for column, row in select_cells(x, y, columns, rows)]


def _select_with_diagonal(x: float, y: float, columns: int, rows: int) -> Cells:
    cells = select_cells(x, y, columns, rows)
    return list({(column, row) for column, _ in cells for _, row in cells})


def _run_cells(candidate: Function, *arguments: float) -> str | None:
    """Return the cells as sorted text, so that a reply can quote them all."""
    cells = candidate(*arguments)
    if cells is None:
        return None
    return "[" + ", ".join(f"({column:g}, {row:g})" for column, row in sorted(map(tuple, cells))) + "]"


def _build_cells_case(x: float, y: float, columns: int, rows: int) -> Case:
    return Case(f"a center at ({x:g}, {y:g}) on {columns} columns and {rows} rows", (x, y, columns, rows))


def _generate_center(generator: np.random.Generator, grid_wh: Any) -> Floats:
    """Generate a center, in cells, that rounding cannot move onto a grid line or a cell's midline."""
    return generator.integers(grid_wh) + generator.choice([0.1, 0.25, 0.4, 0.6, 0.75, 0.9], 2)


def _generate_cells_case(generator: np.random.Generator) -> Case:
    grid_wh = generator.integers(3, 9, 2)
    return _build_cells_case(*_generate_center(generator, grid_wh).tolist(), *grid_wh.tolist())


def _plot_selected_cells(axes: Axes, cells: str, x: float, y: float, columns: int, rows: int) -> None:
    plot_grid(axes, range(columns + 1), range(rows + 1))
    plot_assigned_cells(axes, literal_eval(cells), (x, y))
    for patch in axes.patches:
        patch.set_clip_on(False)  # keep cells outside the grid visible


_TIE_ADVICE = "At exactly 0.5, neither neighbor is selected. Test < 0.5 and > 0.5 separately, with no `else`."

CLAIMED_CELLS = Exercise(
    title="The cells assigned to a box",
    difficulty="medium",
    minutes=8,
    hints=[
        "The center cell is (int(x), int(y)), and x % 1 is the center's position within it.",
        "Start a list with the center cell, and write one `if` for each row of the table.",
    ],
    solution=select_cells,
    references=[matcher.select_neighbor_cells, matcher.build_targets, build_targets],
    mistakes=[
        Mistake("a tie broken to the right or down", partial(_select_with_tie_break, 1e-6), _TIE_ADVICE),
        Mistake("a tie broken to the left or up", partial(_select_with_tie_break, -1e-6), _TIE_ADVICE),
        Mistake(
            "a cell outside the grid",
            _select_without_border_check,
            "As an index, −1 would mean the opposite border.",
        ),
        Mistake(
            "the center cell left out",
            lambda *arguments: select_cells(*arguments)[1:],
            "The table lists only the neighbors. The cell that contains the center is always assigned.",
        ),
        Mistake(
            "the center rounded",
            _select_with_rounded_center,
            "2.84 is still in column 2. Use int, not round.",
        ),
        Mistake(
            "the diagonal cell too", _select_with_diagonal, "A neighbor differs in x or in y, never in both."
        ),
        Mistake(
            "row before column",
            lambda *arguments: [cell[::-1] for cell in select_cells(*arguments)],
            "A cell is (column, row), like (x, y).",
        ),
        Mistake(
            "columns and rows swapped",
            lambda x, y, columns, rows: select_cells(x, y, rows, columns),
            "x is limited by `columns`, and y by `rows`.",
        ),
    ],
    worked=[
        _build_cells_case(2.84, 1.6, 6, 4),
        _build_cells_case(4.7, 2.2, 6, 4),
        _build_cells_case(2.5, 1.5, 6, 4),
        _build_cells_case(2.5, 1.25, 6, 4),
        _build_cells_case(0.25, 3.75, 6, 4),
    ],
    generate=_generate_cells_case,
    run=_run_cells,
    draw=_plot_selected_cells,
)

# One level's positive samples

Positives = list[tuple[float, ...]]


def _map_positives(transform: Callable[[Positives], Positives]) -> Function:
    return lambda *arguments: transform(build_targets(*arguments))


def _assign_with_row_indices(targets: Floats, *level: Any) -> Positives:
    return build_targets(np.column_stack([range(len(targets)), targets[:, 1:]]), *level)


def _run_positives(candidate: Function, *arguments: Any) -> dict[str, Any] | None:
    positives = candidate(*arguments)
    if positives is None:
        return None
    table = np.array(sorted(map(tuple, positives)), float) if len(positives) else np.zeros((0, 6))
    return {"number of positive samples": len(table), "sorted list": table}


def _build_level_case(description: str, targets: Floats, level: int, input_hw: tuple[int, int]) -> Case:
    stride = STRIDES[level]
    arguments = targets, _ANCHORS_PIXELS[level], stride, input_hw[1] // stride, input_hw[0] // stride
    return Case(f"{description} at stride {stride}", arguments)


def _generate_level_case(generator: np.random.Generator) -> Case:
    level, count = generator.integers((0, 1), (3, 5)).tolist()
    input_wh = 32 * generator.integers(6, 14, 2)
    grid_wh = input_wh // STRIDES[level]
    centers = np.array([_generate_center(generator, grid_wh) for _ in range(count)]) / grid_wh
    sizes = generator.uniform(0.02, 0.6, (count, 2))
    targets = np.column_stack([generator.integers(0, 4, (count, 2)), centers, sizes])
    width, height = input_wh.tolist()
    return _build_level_case(
        f"some boxes in a batch of {width}×{height} images", targets, level, (height, width)
    )


def _plot_positives(
    axes: Axes, result: dict[str, Any], targets: Floats, _: Floats, stride: int, columns: int, rows: int
) -> None:
    for box in targets[:, 2:] * [columns, rows, columns, rows]:
        plot_centered_box(axes, box[:2], box[2:], ORANGE, linewidth=1)
    for _image, _anchor, column, row, x_offset, y_offset in result["sorted list"]:
        plot_assigned_cells(axes, [(column, row)], (column + x_offset, row + y_offset), marker_size=2)
    axes.set(xlim=(0, columns), ylim=(rows, 0), aspect="equal")
    axes.set_xlabel(f"{len(result['sorted list'])} positive samples; dots are cell + offset")


_WORKED_TARGETS = build_worked_targets().double().numpy().round(3)

POSITIVES = Exercise(
    title="build_targets for one level",
    part="matching",
    difficulty="hard",
    minutes=12,
    hints=[
        "Three loops: over the targets, over enumerate(anchors_pixels), and over the selected cells.",
        "Convert both to cells: x and width times columns, y and height times rows, anchors over stride.",
        "If the ratio test passes, the offsets for each selected (column, row) are x - column and y - row.",
    ],
    solution=build_targets,
    references=[matcher.build_targets],
    mistakes=[
        Mistake(
            "anchors left in pixels",
            lambda targets, anchors, _, columns, rows: build_targets(targets, anchors, 1, columns, rows),
            lambda _, __, stride, *grid: f"The boxes are in cells, so divide the anchors by {stride}.",
        ),
        Mistake(
            "columns and rows swapped",
            lambda targets, anchors, stride, columns, rows: build_targets(
                targets, anchors, stride, rows, columns
            ),
            "Multiply x and the width by `columns`, and y and the height by `rows`.",
        ),
        Mistake(
            "offsets measured from the center cell",
            _map_positives(
                lambda positives: [
                    (*positive[:4], positive[4] % 1, positive[5] % 1) for positive in positives
                ]
            ),
            "An offset is relative to its cell's corner, so a neighbor's is below 0 or above 1.",
        ),
        Mistake(
            "no neighbors",
            _map_positives(
                lambda positives: [
                    positive for positive in positives if 0 <= positive[4] < 1 and 0 <= positive[5] < 1
                ]
            ),
            "Every selected grid cell gives one positive sample per matched anchor box.",
        ),
        Mistake(
            "the target's row index as its image index",
            _assign_with_row_indices,
            "An image can have many boxes or none. The image index is column 0 of `targets`.",
        ),
    ],
    worked=[
        *(_build_level_case("the worked example", _WORKED_TARGETS, level, INPUT_HW) for level in (1, 0, 2)),
        _build_level_case("a batch with no targets", _WORKED_TARGETS[:0], 0, INPUT_HW),
    ],
    generate=_generate_level_case,
    run=_run_positives,
    draw=_plot_positives,
    columns=("image", "anchor", "column", "row", "x offset", "y offset"),
    tolerance=1e-4,
)

# Best possible recall


def compute_anchor_recall(sizes_wh: Floats, anchors_wh: Floats) -> float:
    matched = [any(passes_ratio_test(size, anchor) for anchor in anchors_wh) for size in sizes_wh]
    return sum(matched) / len(matched)


def _match_sides(sizes_wh: Any, anchors_wh: Any) -> Any:
    """Return a (boxes, anchors, 2) mask: whether the width and the height pass the ratio test."""
    return _compute_symmetric_ratios(sizes_wh[:, None], anchors_wh) < 4


def _build_recall_case(sizes_wh: Floats, anchors_wh: Floats) -> Case:
    return Case(f"a set of {len(sizes_wh)} boxes and {len(anchors_wh)} anchors", (sizes_wh, anchors_wh))


def _plot_recall(axes: Axes, recall: float, sizes_wh: Floats, anchors_wh: Floats) -> None:
    plot_coverage(axes, sizes_wh, anchors_wh)
    axes.set_xlabel(f"width (px)\nrecall {recall:.0%}")


RECALL = Exercise(
    retired=True,
    title="Best possible recall",
    difficulty="easy",
    minutes=4,
    hints=[
        "For one box: any(passes_ratio_test(size, anchor) for anchor in anchors_wh).",
        "Count the boxes for which that is true, and divide by the number of boxes.",
    ],
    solution=compute_anchor_recall,
    references=[compute_best_possible_recall],
    mistakes=[
        Mistake(
            "pairs counted",
            lambda sizes, anchors: _match_sides(sizes, anchors).all(axis=2).mean(),
            "Recall is a fraction of the boxes, not of the pairs. A box needs only one matching anchor.",
        ),
        Mistake(
            "a box counted once for each matching anchor",
            lambda sizes, anchors: _match_sides(sizes, anchors).all(axis=2).sum() / len(sizes),
            "Count a box once, however many anchors match it.",
        ),
        Mistake(
            "the width from one anchor and the height from another",
            lambda sizes, anchors: _match_sides(sizes, anchors).any(axis=1).all(axis=1).mean(),
            "A prediction has one anchor, which must match both sides.",
        ),
        Mistake(
            "every anchor required",
            lambda sizes, anchors: _match_sides(sizes, anchors).all(axis=(1, 2)).mean(),
            "One matching anchor is enough: use any, and not all.",
        ),
        Mistake(
            "a percentage",
            lambda sizes, anchors: 100 * compute_best_possible_recall(sizes, anchors),
            "Return a fraction from 0 to 1.",
        ),
    ],
    worked=[
        _build_recall_case(
            np.array([[12.0, 9], [30, 20], [100, 10], [500, 500]]), np.array([[10.0, 10], [100, 50]])
        )
    ],
    generate=lambda generator: _build_recall_case(*np.split(generator.lognormal(3.5, 1.1, (23, 2)), [20])),
    draw=_plot_recall,
)
