import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from yolo_edu.loss import LossSettings, YoloLoss
from yolo_edu.loss.criterion import build_objectness_targets, compute_bce_loss
from yolo_edu.loss.matcher import build_targets
from yolo_edu.ops.iou import compute_giou

LN2 = math.log(2)


@pytest.fixture
def anchors(worked_examples):
    return torch.tensor(worked_examples["matching"]["anchors_wh_px"]) / torch.tensor([8, 16, 32]).view(
        3, 1, 1
    )


@pytest.fixture
def targets(worked_examples):
    return torch.tensor(worked_examples["matching"]["targets_image_class_cx_cy_w_h"])


def build_sine_logits(classes, amplitude=2):
    shapes = [(1, 3, 416 // stride, 640 // stride, 5 + classes) for stride in (8, 16, 32)]
    return [
        torch.tensor(amplitude * np.sin(0.37 * np.arange(np.prod(shape)) + level))
        .float()
        .view(shape)
        .requires_grad_()
        for level, shape in enumerate(shapes)
    ]


@pytest.mark.parametrize("index", range(5))
def test_golden_terms_and_gradients(golden, anchors, targets, index):
    case, tolerance = golden["loss"]["cases"][index], golden["loss"]["rel_tolerance"]
    targets[:, 1] *= case["classes"] > 1
    levels = build_sine_logits(case["classes"])
    settings = LossSettings(focal_gamma=case["focal_gamma"], label_smoothing=case["label_smoothing"])
    terms = YoloLoss(anchors, settings)(levels, targets[: case["targets"]])
    terms.total.backward()
    assert_allclose([term.item() for term in terms], case["box_obj_cls"], rtol=tolerance)
    assert_allclose(
        [level.grad.abs().sum() for level in levels], case["gradient_abs_sum_per_level"], rtol=tolerance
    )


def test_positive_weights(anchors, targets):
    # At logit 0 the loss of every output is ln 2, multiplied by the weight for a positive.
    settings = LossSettings(class_positive_weight=3, objectness_positive_weight=11, iou_ratio=0)
    terms = YoloLoss(anchors, settings)(build_sine_logits(2, amplitude=0), targets)
    assert terms.classes.item() == pytest.approx(0.5 * 3 * LN2 * (3 + 1) / 2)
    positive_fraction = np.array([12 / 12480, 42 / 3120, 39 / 780])
    assert terms.objectness.item() == pytest.approx(
        LN2 * np.dot([4, 1, 0.4], 1 + 10 * positive_fraction), rel=1e-5
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 0.25, 0, 0]),
        ({"sort_by_iou": True}, [0, 0.75, 0, 0]),
        ({"iou_ratio": 0.5}, [0, 0.625, 0, 0.5]),
    ],
)
def test_objectness_targets(options, expected):
    indices, iou = torch.tensor([1, 3, 1]), torch.tensor([0.75, -0.5, 0.25])
    assert build_objectness_targets(4, indices, iou, **options).tolist() == expected


def test_duplicate_indices_use_the_last_match():
    iou = torch.rand(300_000, generator=torch.Generator().manual_seed(0))
    assert torch.equal(build_objectness_targets(3, torch.arange(300_000) % 3, iou), iou[-3:])


def test_sort_by_iou_makes_the_loss_order_independent(anchors, targets):
    def compute_objectness(rows, **settings):
        return YoloLoss(anchors, LossSettings(**settings))(build_sine_logits(2), rows).objectness.item()

    assert compute_objectness(targets) != compute_objectness(targets.flip(0))
    assert compute_objectness(targets, sort_by_iou=True) == compute_objectness(
        targets.flip(0), sort_by_iou=True
    )


def test_auto_balance_updates_only_with_gradients_enabled(anchors, targets):
    loss, expected = YoloLoss(anchors, LossSettings(auto_balance=True)), np.array([4, 1, 0.4])
    for _ in range(3):
        loss(build_sine_logits(2, amplitude=0), targets)
        expected = 0.9999 * expected + 0.0001 / LN2
        expected /= expected[1]
    with torch.no_grad():
        loss(build_sine_logits(2, amplitude=0), targets)
    assert_allclose(loss.balance, expected, rtol=1e-6)


def test_weighing_by_matches_gives_the_mean_over_all_rows(anchors, targets):
    def compute_overlap(predicted, target_boxes):
        return torch.full((len(target_boxes),), {12: 0.0, 42: 0.5, 48: 1.0}[len(target_boxes)])

    loss = YoloLoss(anchors, LossSettings(box_gain=1, weigh_by_matches=True), overlap=compute_overlap)
    assert loss(build_sine_logits(2), targets).box.item() == pytest.approx((12 + 21) / 102)


def test_custom_matcher(anchors, targets):
    loss = YoloLoss(anchors, match=lambda rows, *rest: build_targets(rows[:0], *rest), overlap=compute_giou)
    assert loss(build_sine_logits(2), targets).box == 0


def test_gains_scale_as_upstream():
    scaled = LossSettings().scaled(class_count=8, image_size=320)
    assert (scaled.box_gain, scaled.objectness_gain, scaled.class_gain) == pytest.approx((0.05, 0.25, 0.05))


def test_focal_gradient_is_finite_for_saturated_logits():
    logits = torch.tensor([200.0, -200.0], requires_grad=True)
    compute_bce_loss(logits, torch.tensor([1.0, 0.0]), focal_gamma=0.5).backward()
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize(("weigh_by_matches", "levels_counted"), [(False, 3), (True, 1)])
def test_weighing_by_matches_averages_the_class_term_over_levels(weigh_by_matches, levels_counted):
    """Logits of 0 cost log 2 for each class, whatever the target."""
    levels = [torch.zeros(1, 1, side, side, 7) for side in (8, 4, 2)]
    loss = YoloLoss(torch.full((3, 1, 2), 2.0), LossSettings(weigh_by_matches=weigh_by_matches))
    terms = loss(levels, torch.tensor([[0, 1, 0.4, 0.4, 0.5, 0.5]]))
    assert terms.classes.item() == pytest.approx(0.5 * levels_counted * 0.693147)
