"""Deciding where each piece of a learner's work goes in the new edition of a lesson."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from yolo_edu.course.migration.alignment import align_cells, find_exercises
from yolo_edu.course.migration.editions import Cell
from yolo_edu.course.migration.merging import extract_added_text, merge_edits, remove_base_imports

MAX_ANCHOR_DISTANCE = 4  # in cells. Work that is further from every surviving cell goes to the appendix
BEFORE, INSTEAD, AFTER, APPENDIX = -1, 0, 1, 2


class Anchor(NamedTuple):
    """A position relative to a cell of the new edition. Anchors sort in notebook order."""

    new_index: int
    side: int


class Placement(NamedTuple):
    anchor: Anchor
    source: str


@dataclass
class ThreeWayMerge:
    """The three versions of a lesson, all with the current names."""

    base_cells: Sequence[Cell]  # the edition that the learner copied
    learner_cells: Sequence[Cell]
    new_cells: Sequence[Cell]
    base_indices: Mapping[int, int]  # by index in `learner_cells`, for each cell that they did not add

    @property
    def appendix(self) -> Anchor:
        return Anchor(len(self.new_cells), APPENDIX)

    @cached_property
    def new_indices(self) -> dict[int, int]:
        """The index in `new_cells` of each learner cell's counterpart. An exercise matches only itself."""
        base_cells = [cell._replace(id="") for cell in self.base_cells]  # our IDs only number the cells
        successors = {
            base: new
            for base, new in align_cells(base_cells, self.new_cells).items()
            if bool(find_exercises(base_cells[base])) == bool(find_exercises(self.new_cells[new]))
        }
        return {index: successors[base] for index, base in self.base_indices.items() if base in successors}

    def place_cells(self, indices: Sequence[int]) -> dict[int, Placement]:
        """Return a placement for each of `indices`: the added and edited cells, in ascending order."""
        placements: dict[int, Placement] = {}
        for index in indices:
            if index in self.base_indices:
                placements[index] = self._place_edited_cell(index)
                continue
            if previous := placements.get(index - 1):  # consecutive work stays together
                anchor = previous.anchor._replace(side=previous.anchor.side or AFTER)
            else:
                anchor = self._find_nearest_anchor(index)
            placements[index] = Placement(anchor, self.learner_cells[index].source)
        return placements

    def _place_edited_cell(self, index: int) -> Placement:
        base, source = self.base_cells[self.base_indices[index]], self.learner_cells[index].source
        if (new_index := self.new_indices.get(index)) is None:
            anchor = self.appendix if find_exercises(base) else self._find_nearest_anchor(index)
        else:
            anchor = Anchor(new_index, AFTER)
        if base.cell_type != "code":
            return Placement(anchor, extract_added_text(base.source, source))
        if new_index is not None:
            # An answer replaces the whole stub, because its body depends on its own parameter names.
            new_source = self.new_cells[new_index].source
            if merged := source if find_exercises(base) else merge_edits(base.source, source, new_source):
                return Placement(Anchor(new_index, INSTEAD), merged)
        return Placement(anchor, remove_base_imports(base.source, source))

    def _find_nearest_anchor(self, index: int) -> Anchor:
        new_indices = self.new_indices | {-1: -1, len(self.learner_cells): len(self.new_cells)}
        for distance in range(1, MAX_ANCHOR_DISTANCE + 1):
            for neighbor, side in ((index - distance, AFTER), (index + distance, BEFORE)):
                if neighbor in new_indices:
                    return Anchor(new_indices[neighbor], side)
        return self.appendix
