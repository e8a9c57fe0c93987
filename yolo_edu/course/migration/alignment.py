"""Pairing the cells of two versions of a notebook, by exercise and by similarity of text."""

import re
from collections.abc import Sequence
from itertools import product

from yolo_edu.course.migration.editions import Cell

MIN_SIMILARITY = 0.35  # Jaccard index of two cells' words
EXERCISE_CALL = re.compile(r"\b([A-Z][A-Z\d_]*)\.(?:check|hint|reveal)\(")


def find_exercises(cell: Cell) -> set[str]:
    """Return the exercises that `cell` calls: {"PAD"} for `exercises.PAD.check(pad)`."""
    return set(EXERCISE_CALL.findall(cell.source)) if cell.cell_type == "code" else set()


def align_cells(first: Sequence[Cell], second: Sequence[Cell]) -> dict[int, int]:
    """Return the index in `second` of each cell of `first` that has a counterpart.

    Sequence alignment pairs the cells that kept their order. The remainder are paired greedily.
    """
    scores = _compute_scores(first, second)
    totals = [[0.0] * (len(second) + 1) for _ in range(len(first) + 1)]  # the best sum for two suffixes
    for row, column in product(reversed(range(len(first))), reversed(range(len(second)))):
        paired_total = scores[row][column] + totals[row + 1][column + 1]
        totals[row][column] = max(paired_total, totals[row + 1][column], totals[row][column + 1])

    pairs: dict[int, int] = {}
    row = column = 0
    while totals[row][column]:
        if scores[row][column] and totals[row][column] == scores[row][column] + totals[row + 1][column + 1]:
            pairs[row] = column
            row, column = row + 1, column + 1
        elif totals[row][column] == totals[row + 1][column]:
            row += 1
        else:
            column += 1

    remainder = product(set(range(len(first))) - pairs.keys(), set(range(len(second))) - set(pairs.values()))
    for row, column in sorted(remainder, key=lambda pair: (-scores[pair[0]][pair[1]], pair)):
        if scores[row][column] and row not in pairs and column not in pairs.values():
            pairs[row] = column
    return pairs


def _compute_scores(first: Sequence[Cell], second: Sequence[Cell]) -> list[list[float]]:
    """Return a score for each pair of cells, which is 0 if they cannot be counterparts."""
    rows, columns = (
        [(cell, set(re.findall(r"\w+", cell.source.lower())), find_exercises(cell)) for cell in cells]
        for cells in (first, second)
    )
    scores = [[0.0] * len(second) for _ in first]
    for row, (cell, words, exercises) in enumerate(rows):
        for column, (other, other_words, other_exercises) in enumerate(columns):
            score = len(words & other_words) / max(1, len(words | other_words))
            score += (cell.source == other.source) + (cell.id == other.id != "")
            if exercises & other_exercises:
                score += 2
            elif exercises and other_exercises:
                score = 0
            if cell.cell_type == other.cell_type and score >= MIN_SIMILARITY:
                scores[row][column] = score
    return scores
