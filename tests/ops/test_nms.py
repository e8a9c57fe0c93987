import cv2
import numpy as np
import pytest

from yolo_edu.ops.batched_nms import batched_nms
from yolo_edu.ops.boxes import xywh_to_xyxy
from yolo_edu.ops.nms import filter_by_confidence, non_max_suppression


@pytest.fixture(params=[non_max_suppression, batched_nms])
def nms(request):
    return request.param


@pytest.mark.parametrize("seed", range(20))
def test_nms_equals_opencv(nms, seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 600)
    xywh, scores, class_ids = (
        rng.uniform(5, 60, (count, 4)),
        rng.uniform(0.01, 1, count),
        rng.integers(3, size=count),
    )
    threshold = rng.uniform(0.1, 0.9)
    expected = cv2.dnn.NMSBoxesBatched(xywh.tolist(), scores.tolist(), class_ids.tolist(), 0, threshold)
    assert nms(xywh_to_xyxy(xywh), scores, class_ids, threshold).tolist() == list(expected)


def test_nms_suppresses_only_same_class_above_threshold(nms):
    boxes, scores = np.array([[0.0, 0, 2, 1], [0, 0, 1, 1]]), np.array([0.5, 0.9])  # IoU 0.5
    assert nms(boxes, scores, np.array([0, 0]), 0.49).tolist() == [1]
    assert nms(boxes, scores, np.array([0, 0]), 0.5).tolist() == [1, 0]
    assert nms(boxes, scores, np.array([0, 1]), 0.1).tolist() == [1, 0]
    assert nms(boxes, scores, np.array([0, 1]), 0.1, max_detections=1).tolist() == [1]
    assert nms(boxes[:0], scores[:0], np.zeros(0, int)).tolist() == []


def test_filter_by_confidence_multiplies_objectness_and_class_probability():
    predictions = np.array([[10, 20, 4, 6, 0.5, 0.625, 0.75], [0, 0, 1, 1, 0.5, 0.5, 0.125]])
    detections = filter_by_confidence(predictions, 0.25)
    assert (detections.boxes_xyxy.tolist(), detections.scores.tolist(), detections.class_ids.tolist()) == (
        [[8, 17, 12, 23]],
        [0.375],
        [1],
    )
    assert filter_by_confidence(predictions, 0.25, multi_label=True).scores.tolist() == [0.3125, 0.375]
    assert len(filter_by_confidence(predictions, 0.5)) == 0


def test_single_class_score_is_objectness():
    assert filter_by_confidence(np.array([[10, 20, 4, 6, 0.9, 0.1]]), 0.25).scores.tolist() == [0.9]


def test_nms_is_stable_for_equal_scores(nms):
    disjoint_boxes = np.arange(100.0)[:, None] * 2 + [0, 0, 1, 1]
    keep = nms(disjoint_boxes, np.tile([0.9, 0.5], 50), np.zeros(100, int))
    assert keep.tolist() == [*range(0, 100, 2), *range(1, 100, 2)]


def test_duplicates_do_not_displace_low_scoring_box(nms):
    duplicates = np.arange(1000.0).repeat(40)[:, None] * 2 + [0, 0, 1, 1]
    boxes, scores = np.vstack([duplicates, [-9, -9, -8, -8]]), np.append(np.full(len(duplicates), 0.9), 0.3)
    keep = nms(boxes, scores, np.zeros(len(boxes), int), max_detections=2000)
    assert keep.tolist() == [*range(0, 40_001, 40)]


@pytest.mark.parametrize("seed", range(40))
def test_batched_nms_equals_plain_nms(seed):
    """Integer boxes give IoUs exactly at the threshold, zero areas and negative corners. Scores have ties."""
    rng = np.random.default_rng(seed)
    count, dtype = rng.integers(0, 700), rng.choice([np.float32, np.float64])
    xywh = np.hstack([rng.integers(-20, 20, (count, 2)), rng.integers(0, 12, (count, 2))]).astype(dtype)
    arguments = xywh_to_xyxy(xywh), rng.random(count).round(2), rng.integers(3, size=count)
    options = rng.choice([0, 0.25, 0.45, 0.5, 0.6, 1]).item(), rng.choice([1, 130, 1000]).item()
    assert batched_nms(*arguments, *options).tolist() == non_max_suppression(*arguments, *options).tolist()
