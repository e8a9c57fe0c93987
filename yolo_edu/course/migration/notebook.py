"""Moving a learner's work into the current edition of a lesson."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from yolo_edu.course.migration.alignment import align_cells
from yolo_edu.course.migration.dependencies import Namespace, Origin
from yolo_edu.course.migration.editions import Cell, Edition, Json, extract_cells, extract_code
from yolo_edu.course.migration.placement import INSTEAD, Anchor, ThreeWayMerge
from yolo_edu.course.migration.rewriting import rewrite_sources
from yolo_edu.course.migration.scopes import Program

APPENDIX_HEADING = "## Your work from an earlier edition\n\nThis edition has no counterpart of these cells."
RESTORED_COMMENT = "# Added by `lab`: the next cell needs these definitions."


class _MergedCell(NamedTuple):
    anchor: Anchor
    source: str
    learner_index: int | None = None  # None for a cell of ours


def migrate_notebook(notebook: Json, edition: Edition, lesson: Json) -> Json:
    """Return `lesson` with the learner's work from `notebook`, which is a copy of `edition`."""
    cells = extract_cells(notebook)
    base_indices = align_cells(cells, edition.cells)
    work_indices = [
        index
        for index, cell in enumerate(cells)
        if index not in base_indices
        or cell.source.strip() != edition.cells[base_indices[index]].source.strip()
    ]
    if not work_indices:
        return lesson
    base_cells, learner_cells = _rewrite_cells(edition.cells, edition), _rewrite_cells(cells, edition)
    merge = ThreeWayMerge(base_cells, learner_cells, extract_cells(lesson), base_indices)
    learner_names = _parse_cells(cells).global_names - _parse_cells(edition.cells).global_names
    return lesson | {"cells": _build_cells(merge, work_indices, learner_names, notebook, lesson)}


def _parse_cells(cells: Sequence[Cell]) -> Program:
    return Program(extract_code(cells))


def _rewrite_cells(cells: Sequence[Cell], edition: Edition) -> list[Cell]:
    sources = rewrite_sources(extract_code(cells), edition.revision, edition.lesson_name)
    return [cell._replace(source=source or cell.source) for cell, source in zip(cells, sources, strict=True)]


def _order_cells(merge: ThreeWayMerge, work_indices: Sequence[int]) -> list[_MergedCell]:
    """Return the new edition's cells and the learner's work, in their final order."""
    placements = merge.place_cells(work_indices).items()
    work = [_MergedCell(anchor, source, index) for index, (anchor, source) in placements if source.strip()]
    work_anchors = {cell.anchor for cell in work}
    cells = [_MergedCell(Anchor(index, INSTEAD), cell.source) for index, cell in enumerate(merge.new_cells)]
    cells = [cell for cell in cells if cell.anchor not in work_anchors]
    if merge.appendix in work_anchors:
        cells.append(_MergedCell(merge.appendix, APPENDIX_HEADING))
    return sorted(cells + work, key=lambda cell: cell.anchor)


def _build_cells(
    merge: ThreeWayMerge, work_indices: Sequence[int], learner_names: set[str], notebook: Json, lesson: Json
) -> list[Json]:
    """Return the cells in nbformat's form. A code cell is preceded by any definitions that it lacks."""
    learner_program, new_program = _parse_cells(merge.learner_cells), _parse_cells(merge.new_cells)
    free_ids = (f"learner-{number}" for number in count(1))
    namespace, cells = Namespace(learner_program, learner_names), []
    for anchor, source, learner_index in _order_cells(merge, work_indices):
        cell: Json = {"cell_type": "markdown", "metadata": {}}
        origins = []
        if anchor.side == INSTEAD:
            cell = lesson["cells"][anchor.new_index]
            origins.append(Origin(new_program, anchor.new_index))
        if learner_index is not None:
            # Only a cell that replaces one of ours keeps our ID, by which the next migration recognizes it.
            cell = notebook["cells"][learner_index] | {"id": cell.get("id")}
            origins.append(Origin(learner_program, learner_index))
            if source == merge.learner_cells[learner_index].source:
                origins.reverse()  # it has none of the new edition's lines
        if cell["cell_type"] == "code":
            cell = cell | {"execution_count": None}
            statements = namespace.add_cell(source, origins)
            is_old_lesson_code = anchor.side != INSTEAD and learner_index in merge.base_indices
            if is_old_lesson_code or (statements and learner_index is not None):
                cell = _allow_errors(cell)
            if statements:
                text = "\n".join([RESTORED_COMMENT, *statements])
                restored = cell | {"id": next(free_ids), "metadata": {}, "outputs": [], "source": text}
                cells.append(_allow_errors(restored))
        cell_id = cell.get("id") or next(free_ids)
        cells.append(cell | {"id": cell_id, "source": source.splitlines(keepends=True)})
    return cells


def _allow_errors(cell: Json) -> Json:
    """Tag a cell with code of the old edition, so that Run All continues if it uses a removed function."""
    tags = dict.fromkeys([*cell["metadata"].get("tags", ()), "raises-exception"])
    return cell | {"metadata": cell["metadata"] | {"tags": list(tags)}}
