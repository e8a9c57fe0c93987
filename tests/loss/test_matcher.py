import pytest
import torch
from numpy.testing import assert_allclose

from yolo_edu.loss.matcher import build_targets, match_anchor_ratios
from yolo_edu.model.description import describe
from yolo_edu.model.network import Yolo


@pytest.mark.parametrize("level", range(3))
def test_worked_example(worked_examples, level):
    case = worked_examples["matching"]
    expected = case["layers"][level]
    head = Yolo(describe("n", 2)).head
    assert (head.anchors[level] * head.strides[level]).tolist() == case["anchors_wh_px"][level]
    targets = torch.tensor(case["targets_image_class_cx_cy_w_h"])
    matches = build_targets(targets, head.anchors[level], expected["grid_hw"], case["ratio_limit"])

    assert len(matches.class_id) == expected["positives"] == case["positives_per_layer"][level]
    for name in ("target_index", "class_id", "anchor_index"):
        assert getattr(matches, name).tolist() == expected[name]
    assert matches.cell_xy.tolist() == expected["cell_col_row"]
    assert_allclose(matches.box_cells, expected["box_dx_dy_w_h_cells"], atol=case["abs_tolerance"])
    assert (
        len(torch.column_stack([matches.anchor_index, matches.cell_xy]).unique(dim=0))
        == expected["distinct_slots"]
    )

    targets_cells = torch.tensor(case["layers"][0]["targets_in_cells"]) / 2**level
    assert (
        match_anchor_ratios(targets_cells[:, 2:], head.anchors[level]).nonzero().tolist()
        == expected["matched_anchor_target_pairs"]
    )
    if shifts := expected.get("subtracted_half_cell_shift_xy"):  # given for the first level
        assert torch.equal(
            matches.cell_xy, (targets_cells[matches.target_index, :2] - torch.tensor(shifts)).long()
        )
    offsets = (matches.cell_xy - targets_cells[matches.target_index, :2].long()).tolist()
    directions = [[0, 0], [-1, 0], [0, -1], [1, 0], [0, 1]]
    assert [directions.index(offset) for offset in offsets] == expected[
        "direction_own0_left1_up2_right3_down4"
    ]


def test_ties_and_borders(worked_examples):
    edges = worked_examples["extra_matching_edges_single_anchor"]
    for case in edges["cases"]:
        x, y = case["centre_cells"]
        matches = build_targets(
            torch.tensor([[0, 0, x / 8, y / 8, 1 / 8, 1 / 8]]), torch.ones(1, 2), edges["grid_hw"]
        )
        assert matches.cell_xy.tolist() == case["expected_cell_col_row"]
        assert matches.box_cells[:, :2].tolist() == case["expected_dx_dy"]


def test_the_ratio_limit_is_strict_and_has_no_fallback():
    sizes = torch.tensor([[4.0, 1], [3.99, 1], [1, 0.25], [1, 0.26], [0, 0]])
    assert match_anchor_ratios(sizes, torch.ones(1, 2)).tolist() == [[False, True, False, True, False]]


def test_matches_keep_image_index_and_class_id():
    matches = build_targets(torch.tensor([[3, 1, 0.4375, 0.4375, 0.1, 0.1]]), torch.ones(1, 2), (8, 8))
    assert (matches.image_index.tolist(), matches.class_id.tolist()) == ([3], [1])
