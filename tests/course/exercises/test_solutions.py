"""Solutions that are written with plain loops must match PyTorch and the package."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from yolo_edu.course.exercises import backbone, loss, matching
from yolo_edu.course.figures.matching import build_worked_targets
from yolo_edu.loss.matcher import build_targets
from yolo_edu.model import blocks
from yolo_edu.model.head import decode_box
from yolo_edu.ops.anchors import compute_best_possible_recall
from yolo_edu.ops.boxes import cxcywh_to_xyxy
from yolo_edu.ops.iou import compute_ciou


def test_convolve_matches_torch_conv2d():
    for _, (image, kernel, stride) in backbone.CONVOLVE.build_cases():
        tensors = torch.tensor(image)[None, None], torch.tensor(kernel)[None, None]
        expected = torch.nn.functional.conv2d(*tensors, stride=stride, padding=len(kernel) // 2)
        assert_allclose(backbone.convolve(image, kernel, stride), expected[0, 0])


def test_receptive_field_matches_gradient_support():
    for _, (layers,) in backbone.RECEPTIVE_FIELD.build_cases():
        pools = torch.nn.Sequential(*(torch.nn.AvgPool1d(kernel, stride) for kernel, stride in layers))
        pixels = torch.ones(1, 500, requires_grad=True)
        pools(pixels)[0, 0].backward()
        assert backbone.compute_receptive_field(layers) == pixels.grad[0].nonzero().max() + 1


@given(st.integers(0, 31), st.integers(0, 15))
def test_cells_match_build_targets_at_ties_and_borders(x_quarters, y_quarters):
    target = torch.tensor([[0, 0, x_quarters / 32, y_quarters / 16, 1 / 8, 1 / 4]])
    expected = build_targets(target, torch.ones(1, 2), (4, 8)).cell_xy.unique(dim=0).tolist()
    assert sorted(map(list, matching.select_cells(x_quarters / 4, y_quarters / 4, 8, 4))) == expected


def test_positives_match_build_targets():
    for _, (targets, anchors_pixels, stride, columns, rows) in matching.POSITIVES.build_cases():
        matches = build_targets(torch.tensor(targets), torch.tensor(anchors_pixels / stride), (rows, columns))
        table = np.column_stack(
            [matches.image_index, matches.anchor_index, matches.cell_xy, matches.box_cells[:, :2]]
        )
        actual = matching.build_targets(targets, anchors_pixels, stride, columns, rows)
        assert_allclose(sorted(actual), sorted(table.tolist()))


def test_recall_matches_best_possible_recall():
    for _, arguments in matching.RECALL.build_cases():
        assert matching.compute_anchor_recall(*arguments) == pytest.approx(
            compute_best_possible_recall(*arguments)
        )


def test_lesson_targets_match_worked_example(worked_examples):
    assert_allclose(
        build_worked_targets(), worked_examples["matching"]["targets_image_class_cx_cy_w_h"], atol=1e-7
    )


def test_block_exercises_accept_the_package_blocks():
    assert backbone.BOTTLENECK.grade(blocks.Bottleneck).status == "passed"
    assert backbone.C3_BLOCK.grade(blocks.C3).status == "passed"
    assert backbone.SPPF_BLOCK.grade(blocks.SPPF).status == "passed"


def test_level_loss_exercise_accepts_loops_and_explicit_device_transfers():
    def compute_level_loss(logits, indices, anchors_cells, boxes_cells, class_ids):
        bce = torch.nn.functional.binary_cross_entropy_with_logits
        predictions = logits[indices]
        ciou = compute_ciou(
            *map(cxcywh_to_xyxy, (decode_box(predictions[:, :4], anchors_cells), boxes_cells))
        )
        objectness_targets = torch.zeros(logits.shape[:4]).to(logits.device)
        class_targets = torch.zeros_like(predictions[:, 5:])
        for row, index in enumerate(zip(*indices, strict=True)):
            objectness_targets[index] = max(0, ciou[row].item())
            class_targets[row, class_ids[row]] = 1
        return (
            1 - ciou.mean(),
            bce(logits[..., 4], objectness_targets),
            bce(predictions[:, 5:], class_targets),
        )

    result = loss.LEVEL_LOSS.grade(compute_level_loss)
    assert result.status == "passed", result.reply
