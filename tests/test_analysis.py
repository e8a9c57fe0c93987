from pathlib import Path

import numpy as np
import pytest
from coco_reference import NAMES, generate_results, run_pycocotools
from numpy.testing import assert_allclose

from yolo_edu import analysis
from yolo_edu.structures import Detections, LabelledImage


def make_box(index, shift=0):
    return [20.0 * index + shift, 0, 20 * index + 10 + shift, 10]


def make_result(target_class_ids, detections, **flags):
    """`target_class_ids` has one entry for each target. `detections` are (box, score, class id)."""
    boxes = np.array([make_box(index) for index in range(len(target_class_ids))]).reshape(-1, 4)
    ground_truth = LabelledImage(Path(), 640, 64, boxes, np.array(target_class_ids, int), **flags)
    boxes, scores, class_ids = zip(*detections, strict=True) if detections else ([], [], [])
    return Detections(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(class_ids, int)), ground_truth


@pytest.mark.parametrize("seed", range(20))
def test_precision_curves_equal_pycocotools(seed):
    results = generate_results(seed)
    expected = run_pycocotools(results).eval["precision"][0, :, :, 0, -1].T
    assert_allclose(
        np.nan_to_num(analysis.compute_precision_curves(results, NAMES), nan=-1), expected, atol=1e-6
    )


@pytest.mark.parametrize("seed", range(1, 20))
def test_confusion_matrix_and_confidence_curve_equal_pycocotools(seed):
    results = generate_results(seed)
    filtered_results = [
        (analysis.filter_like_detect(detections, 0.5), ground_truth) for detections, ground_truth in results
    ]
    true_positive_counts, detection_counts, target_counts = np.zeros((3, len(NAMES)), int)
    for entry in run_pycocotools(filtered_results).evalImgs:
        if entry and entry["aRng"] == [0, 1e10]:
            is_counted, class_id = ~entry["dtIgnore"][0].astype(bool), entry["category_id"]
            true_positive_counts[class_id] += (entry["dtMatches"][0][is_counted] > 0).sum()
            detection_counts[class_id] += is_counted.sum()
            target_counts[class_id] += (entry["gtIgnore"] == 0).sum()

    matrix = analysis.compute_confusion_matrix([analysis.outcome(*pair, 0.5) for pair in results], len(NAMES))
    assert matrix.diagonal().tolist() == [*true_positive_counts, 0]
    assert matrix.sum(axis=0)[:-1].tolist() == detection_counts.tolist()
    assert matrix.sum(axis=1)[:-1].tolist() == target_counts.tolist()
    curve, threshold_index = (
        analysis.compute_confidence_curve(results, NAMES),
        analysis.CONFIDENCE_THRESHOLDS.tolist().index(0.5),
    )
    assert curve.recall[threshold_index] == pytest.approx(true_positive_counts.sum() / target_counts.sum())
    assert curve.f1[threshold_index] == pytest.approx(
        2 * true_positive_counts.sum() / (target_counts.sum() + detection_counts.sum())
    )


def test_each_error_type_matches_hand_computed_matrix():
    detections, ground_truth = make_result(
        [0, 0, 1, 1, 0],
        [
            (make_box(0), 0.9, 0),  # a true positive
            (make_box(0), 0.6, 1),  # the same box's second class, which detect does not show
            (make_box(0, 3), 0.5, 0),  # IoU 0.54 with the first, so detect suppresses it
            (make_box(1), 0.8, 1),  # the wrong class
            (make_box(2), 0.2, 1),  # below the threshold, so its target is a false negative
            (make_box(3, 4), 0.7, 1),  # IoU 0.43: a false positive and a false negative
            (make_box(4), 0.7, 0),  # on a difficult object
        ],
        difficult=np.arange(5) == 4,
    )
    outcome = analysis.outcome(detections, ground_truth, 0.25)
    assert analysis.compute_confusion_matrix([outcome], 2).tolist() == [[1, 1, 0], [0, 0, 2], [0, 1, 0]]
    assert outcome.error_count == 4

    perfect, false_negatives, false_positive = (
        analysis.outcome(*pair, 0.25)
        for pair in (
            make_result([0], [(make_box(0), 0.9, 0)]),
            make_result([0, 1], []),
            make_result([], [(make_box(0), 0.9, 0)]),
        )
    )
    assert [
        item.error_count for item in analysis.worst([false_positive, perfect, outcome, false_negatives])
    ] == [4, 2, 1]


def find_threshold(true_positive_score, false_positive_score, image_count):
    return analysis.find_best_confidence(
        [make_result([0], [(make_box(0), true_positive_score, 0), (make_box(1), false_positive_score, 0)])]
        * image_count,
        ["a"],
    )


def test_best_confidence_separates_true_from_false_positives_with_margin():
    assert find_threshold(0.9, 0.6, image_count=100) == 0.65
    assert find_threshold(0.205, 0.02, image_count=100) == 0.15


def test_best_confidence_is_default_without_enough_evidence():
    assert find_threshold(0.95, 0.9, image_count=2) == 0.25
    assert find_threshold(0.9, 0.02, image_count=100) == 0.25
    assert find_threshold(0.01, 0.01, image_count=100) == 0.25
    assert analysis.find_best_confidence([], ["a"]) == 0.25
