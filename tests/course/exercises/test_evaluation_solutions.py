"""Lesson 10's solutions must agree with the package's functions."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from yolo_edu.course.exercises import evaluation
from yolo_edu.evaluation import metrics
from yolo_edu.ops.nms import filter_by_confidence, non_max_suppression
from yolo_edu.structures import Detections, LabelledImage


def test_compute_scores_matches_filter_by_confidence():
    for _, (rows,) in evaluation.BEST_CLASS.build_cases():
        expected = filter_by_confidence(rows, confidence=0)
        assert_allclose(evaluation.compute_scores(rows), (expected.scores, expected.class_ids))


def test_nms_matches_non_max_suppression():
    for _, arguments in evaluation.NMS.build_cases():
        assert_array_equal(evaluation.nms(*arguments), non_max_suppression(*arguments))


def test_mark_true_positives_matches_match_detections():
    for _, (boxes, targets, threshold) in evaluation.HITS.build_cases():
        detections = Detections(boxes, np.linspace(1, 0, len(boxes)), np.zeros(len(boxes), int))
        ground_truth = LabelledImage(Path("paper"), 100, 100, targets, np.zeros(len(targets), int))
        column = np.abs(metrics.IOU_THRESHOLDS - threshold).argmin()
        assert_array_equal(
            evaluation.mark_true_positives(boxes, targets, threshold),
            metrics.match_detections(detections, ground_truth).is_true_positive[:, column],
        )


def test_compute_ap_matches_compute_average_precision():
    for _, arguments in evaluation.AVERAGE_PRECISION.build_cases():
        assert evaluation.compute_ap(*arguments) == pytest.approx(
            metrics.compute_average_precision(*arguments)
        )


def test_precision_and_recall_of_the_worked_matrix():
    _, (matrix, _) = evaluation.READ_MATRIX.worked[0]
    assert evaluation.compute_precision_recall(matrix, 0) == (8 / 16, 8 / 10)
