import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from yolo_edu.ops import boxes, iou

numpy_and_torch = pytest.mark.parametrize("array", [np.array, torch.tensor])
side, corner = st.floats(0.5, 500), st.floats(-500, 500)
any_box = st.tuples(corner, corner, side, side).map(lambda xywh: boxes.xywh_to_xyxy(np.array(xywh)))


@numpy_and_torch
def test_conversions_match_worked_examples(worked_examples, array):
    voc, yolo, createml = (worked_examples["formats"][name] for name in ("voc", "yolo", "createml"))
    size = dict(zip(["width", "height"], worked_examples["formats"]["image_wh"], strict=True))
    corners = array(voc["input_xyxy"])
    assert_allclose(
        boxes.normalize_boxes(boxes.xyxy_to_cxcywh(corners), **size), voc["expected_cxcywh_norm"], atol=1e-6
    )
    assert_allclose(boxes.xyxy_to_xywh(corners), voc["expected_coco_xywh"])
    assert_allclose(boxes.xywh_to_xyxy(array(voc["expected_coco_xywh"])), voc["input_xyxy"])
    pixels = boxes.denormalize_boxes(array(yolo["input_cxcywh_norm"]), **size)
    assert_allclose(boxes.cxcywh_to_xyxy(pixels), yolo["expected_xyxy"], atol=0.01)
    boxes_cxcywh = array(createml["input_cxcywh"])
    assert_allclose(boxes.normalize_boxes(boxes_cxcywh, **size), createml["expected_cxcywh_norm"], atol=1e-6)
    assert_allclose(boxes.cxcywh_to_xyxy(boxes_cxcywh), createml["expected_xyxy"], atol=0.001)


@numpy_and_torch
def test_clip_boxes_and_compute_area(array):
    clipped = boxes.clip_boxes(array([[-5.0, 2, 30, 25]]), width=20, height=10)
    assert clipped.tolist() == [[0, 2, 20, 10]]
    assert boxes.compute_area(clipped).tolist() == [160]


@numpy_and_torch
@pytest.mark.parametrize("name", ["iou", "giou", "diou", "ciou"])
def test_iou_variants_match_golden_values(golden, array, name):
    case = golden["iou"]
    a, b = (boxes.cxcywh_to_xyxy(array(case[key])) for key in ("a_cxcywh", "b_cxcywh"))
    assert_allclose(getattr(iou, f"compute_{name}")(a, b), case[name], atol=case["abs_tolerance"])


@given(any_box, any_box)
def test_iou_variants_are_symmetric_and_ordered(a, b):
    for iou_function in (iou.compute_iou, iou.compute_giou, iou.compute_diou, iou.compute_ciou):
        assert iou_function(a, b) == pytest.approx(iou_function(b, a))
        assert iou_function(a, a) == pytest.approx(1, abs=1e-5)
    assert iou.compute_ciou(a, b) <= iou.compute_diou(a, b) <= iou.compute_iou(a, b) <= 1
    assert -1 <= iou.compute_giou(a, b) <= iou.compute_iou(a, b) + 1e-9


def test_iou_variants_are_finite_for_zero_area():
    point = np.array([3.0, 3, 3, 3])
    assert np.isfinite(
        [
            iou_function(point, point)
            for iou_function in (iou.compute_iou, iou.compute_giou, iou.compute_diou, iou.compute_ciou)
        ]
    ).all()
