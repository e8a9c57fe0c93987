from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from coco_reference import NAMES, generate_results, run_pycocotools
from numpy.testing import assert_allclose, assert_array_equal

from yolo_edu.evaluation import metrics, vectorized
from yolo_edu.structures import Detections, LabelledImage
from yolo_edu.utils.errors import InputError


@pytest.fixture(params=[metrics.compute_map, vectorized.compute_map_vectorized])
def compute_map(request):
    return request.param


@pytest.mark.parametrize("seed", range(60))
def test_map_equals_pycocotools(seed, monkeypatch):
    monkeypatch.setattr(vectorized, "BATCH_BOX_COUNT", [1, 100, 20_000][seed % 3])
    results = generate_results(seed)
    reference = run_pycocotools(results)
    expected_by_class = reference.eval["precision"][:, :, :, 0, -1].mean(axis=1).T
    for actual in metrics.compute_map(results, NAMES), vectorized.compute_map_vectorized(results, NAMES):
        assert_allclose([actual.map50_95, actual.map50], reference.stats[:2], atol=1e-6)
        assert_allclose(np.nan_to_num(actual.average_precision, nan=-1), expected_by_class, atol=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_vectorized_matching_equals_plain_matching(seed):
    """With difficult targets, which pycocotools lacks, and duplicate targets, whose IoUs tie."""
    rng, results = np.random.default_rng(seed), []
    for detections, image in generate_results(seed):
        indices = np.repeat(np.arange(len(image.class_ids)), rng.integers(1, 3, len(image.class_ids)))
        image = replace(
            image,
            boxes_xyxy=image.boxes_xyxy[indices],
            class_ids=image.class_ids[indices],
            crowd=image.crowd[indices],
            difficult=rng.random(len(indices)) < 0.3,
        )
        expected = metrics.match_detections(detections, image)
        actual = vectorized.match_detections_vectorized(detections, image)
        assert_array_equal(actual.target_indices, expected.target_indices)
        assert_array_equal(actual.is_ignored, expected.is_ignored)
        results.append((detections, image))
    assert_array_equal(
        vectorized.compute_map_vectorized(results, NAMES).average_precision,
        metrics.compute_map(results, NAMES).average_precision,
    )


def make_results(detection_boxes, difficult=(False, False)):
    """One image with two targets, and `detection_boxes` by descending score."""
    targets = np.array([[0.0, 0, 10, 10], [20, 20, 30, 30]])
    image = LabelledImage(Path(), 64, 64, targets, np.zeros(2, int), np.array(difficult))
    boxes = np.array(detection_boxes, float).reshape(-1, 4)
    return [(Detections(boxes, -np.arange(len(boxes)), np.zeros(len(boxes), int)), image)]


def test_map_matches_hand_computed_values(compute_map):
    assert compute_map(make_results([[0, 0, 10, 10], [20, 20, 30, 30]]), NAMES).map50_95 == 1
    assert compute_map(make_results([[0, 0, 10, 10]]), NAMES).map50 == pytest.approx(51 / 101)
    assert compute_map(make_results([]), NAMES).map50 == 0
    assert np.isnan(compute_map([], NAMES).map50)


@pytest.mark.parametrize(
    ("extra_boxes", "expected_map50"),
    [([], 1), ([[0, 0, 10, 10]] * 2, 1), ([[0, 0, 3, 3]], 0.5)],
    ids=["undetected", "detected twice", "small box inside is a false positive"],
)
def test_difficult_target_is_ignored(compute_map, extra_boxes, expected_map50):
    results = make_results([*extra_boxes, [20, 20, 30, 30]], difficult=(True, False))
    assert compute_map(results, NAMES).map50 == expected_map50


def test_iou_tie_matches_last_target(compute_map):
    image = LabelledImage(Path(), 64, 64, np.array([[0.0, 0, 10, 10], [4, 0, 14, 10]]), np.zeros(2, int))
    boxes = np.array([[2.0, 0, 12, 10], [0, 0, 10, 10]])
    results = [(Detections(boxes, np.array([0.9, 0.8]), np.zeros(2, int)), image)]
    assert compute_map(results, NAMES).map50 == 1
    assert run_pycocotools(results).stats[1] == pytest.approx(1)


def test_iou_of_exactly_one_half_is_true_positive(compute_map):
    for box in [0, 0, 5, 10], [5, 0, 10, 10], [0, 0, 10, 5], [-10, 0, 10, 10]:
        assert compute_map(make_results([box, [20, 20, 30, 30]]), NAMES).map50 == 1


def generate_dense_results(count, max_shift=0):
    boxes = np.arange(float(count))[:, None] * [20, 0, 20, 0] + [0, 0, 10, 10]
    rng, class_ids = np.random.default_rng(0), np.zeros(count, int)
    shifted_boxes = boxes + rng.uniform(-max_shift, max_shift, boxes.shape)
    detections = Detections(shifted_boxes, rng.random(count), class_ids)
    return [(detections, LabelledImage(Path(), 20 * count, 10, boxes, class_ids))]


def test_all_detections_count_if_targets_exceed_coco_limit(compute_map):
    assert compute_map(generate_dense_results(101), NAMES).map50_95 == 1
    results = generate_dense_results(150, max_shift=2)
    expected = run_pycocotools(results, max_detections=150).eval["precision"][:, :, 0, 0, -1]
    assert_allclose(compute_map(results, NAMES).average_precision[0], expected.mean(axis=1), atol=1e-6)


def test_vectorized_map_handles_20000_targets_in_one_image():
    assert vectorized.compute_map_vectorized(generate_dense_results(20_000), NAMES).map50_95 == 1


def test_class_id_without_name_raises_input_error(compute_map):
    ((detections, image),) = generate_dense_results(2)
    detections.class_ids[0] = len(NAMES)
    with pytest.raises(InputError, match="from 0 to 3, got 4"):
        compute_map([(detections, image)], NAMES)
