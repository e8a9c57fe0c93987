"""Positive-sample matching: which anchors at which grid cells must predict which targets.

Targets are (N, 6): image index in the batch, class id, then cxcywh normalized by the input size.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# Offsets (x, y) in cells from a target's center: its own cell, then left, up, right and down.
NEIGHBOR_OFFSETS = torch.tensor([[0, 0], [-0.5, 0], [0, -0.5], [0.5, 0], [0, 0.5]])


class Matches(NamedTuple):
    """The M positive samples of one level, ordered by direction, then anchor, then target."""

    target_index: Tensor  # (M,) row of the targets
    image_index: Tensor  # (M,)
    anchor_index: Tensor  # (M,)
    cell_xy: Tensor  # (M, 2) column and row
    class_id: Tensor  # (M,)
    box_cells: Tensor  # (M, 4) cxcywh in cells, with the center relative to the corner of `cell_xy`


def match_anchor_ratios(
    size_cells: Tensor, anchors_cells: Tensor, ratio_limit: float | Tensor = 4.0
) -> Tensor:
    """Return (anchors, N): whether both sides of a target are within a factor `ratio_limit` of the anchor's.

    `size_cells` is (N, 2) and `anchors_cells` is (anchors, 2): widths and heights in cells.
    """
    ratio = size_cells[None] / anchors_cells[:, None]
    return torch.maximum(ratio, 1 / ratio).amax(dim=-1) < ratio_limit


def relax_ratio_limit(
    targets: Tensor, anchors_cells: Tensor, grids_hw: list[tuple[int, int]], ratio_limit: float
) -> Tensor:
    """Return (N,): `ratio_limit`, raised for each target until the best anchor of any level passes it.

    `anchors_cells` is (levels, anchors, 2), and `grids_hw` has each level's size in cells.
    """
    normalized_anchors = anchors_cells / targets.new_tensor(grids_hw).flip(1)[:, None]
    ratio = targets[:, None, 4:6] / normalized_anchors.flatten(0, 1)  # (N, levels × anchors, 2)
    best_ratio = torch.maximum(ratio, 1 / ratio).amax(dim=-1).amin(dim=-1)
    return (1.001 * best_ratio).clamp(min=ratio_limit)


def select_neighbor_cells(center_cells: Tensor, grid_wh: Tensor) -> Tensor:
    """Return (5, N): the `NEIGHBOR_OFFSETS` of each target's own cell and of its nearest neighbor cells.

    `center_cells` is (N, 2): x and y in cells. `grid_wh` is (2,): the numbers of columns and rows.
    """
    from_far_edge = grid_wh - center_cells
    left, up = ((center_cells % 1 < 0.5) & (center_cells > 1)).T
    right, down = ((from_far_edge % 1 < 0.5) & (from_far_edge > 1)).T
    return torch.stack([torch.ones_like(left), left, up, right, down])


def build_targets(
    targets: Tensor, anchors_cells: Tensor, grid_hw: tuple[int, int], ratio_limit: float | Tensor = 4.0
) -> Matches:
    """Match `targets` (N, 6) to one level. `anchors_cells` is (anchors, 2), and `grid_hw` is in cells."""
    grid_wh = targets.new_tensor([grid_hw[1], grid_hw[0]])
    center_cells, size_cells = targets[:, 2:4] * grid_wh, targets[:, 4:6] * grid_wh

    anchor_mask = match_anchor_ratios(size_cells, anchors_cells, ratio_limit)
    cell_mask = select_neighbor_cells(center_cells, grid_wh)
    direction, anchor_index, target_index = (cell_mask[:, None] & anchor_mask[None]).nonzero(as_tuple=True)

    center_cells, size_cells = center_cells[target_index], size_cells[target_index]
    offsets = NEIGHBOR_OFFSETS.to(targets)[direction]
    cell_xy = (center_cells + offsets).floor().clamp(min=0).minimum(grid_wh - 1)
    box_cells = torch.cat([center_cells - cell_xy, size_cells], dim=1)
    image_index, class_id = targets[target_index, :2].long().T
    return Matches(target_index, image_index, anchor_index, cell_xy.long(), class_id, box_cells)
