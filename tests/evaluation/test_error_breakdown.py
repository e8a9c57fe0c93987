from pathlib import Path

import numpy as np
import pytest
from coco_reference import NAMES, generate_results

from yolo_edu.evaluation import error_breakdown
from yolo_edu.evaluation.error_breakdown import compute_error_breakdown
from yolo_edu.evaluation.match_table import build_match_table
from yolo_edu.structures import Detections, LabelledImage

TARGETS = np.array([[0.0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]])  # of classes 0, 0 and 1
FIRST, SECOND, THIRD = (TARGETS[0], 0.9, 0), (TARGETS[1], 0.5, 0), (TARGETS[2], 0.5, 1)
HALF_RECALL_GAIN = 50 / 101 / 2  # 50 recall thresholds go from precision 0 to 1, in one of two classes
FALSE_POSITIVE_GAIN = HALF_RECALL_GAIN / 3  # they go from precision 2/3 to 1


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([FIRST, SECOND, THIRD], {}),
        ([FIRST, THIRD], {"miss": HALF_RECALL_GAIN}),
        ([FIRST, SECOND], {"miss": 0.5}),
        ([FIRST, THIRD, (TARGETS[1], 0.1, 1)], {"class": HALF_RECALL_GAIN}),
        ([FIRST, THIRD, ([25, 0, 35, 10], 0.7, 0)], {"localization": HALF_RECALL_GAIN}),
        ([FIRST, THIRD, ([12, 0, 22.5, 10], 0.7, 0)], {"localization": HALF_RECALL_GAIN}),
        ([FIRST, SECOND, THIRD, ([1, 0, 11, 10], 0.7, 0)], {"duplicate": FALSE_POSITIVE_GAIN}),
        ([FIRST, SECOND, THIRD, ([60, 0, 70, 10], 0.7, 0)], {"background": FALSE_POSITIVE_GAIN}),
        ([FIRST, SECOND, THIRD, ([45, 0, 55, 10], 0.7, 0)], {"both": FALSE_POSITIVE_GAIN}),
        ([FIRST, SECOND, THIRD, (TARGETS[2], 0.7, 0)], {"class": FALSE_POSITIVE_GAIN}),
    ],
)
def test_gains_equal_hand_computed_values(rows, expected):
    image = LabelledImage(Path(), 80, 10, TARGETS, np.array([0, 0, 1]))
    detections = Detections(*map(np.array, zip(*rows, strict=True)))
    gains = compute_error_breakdown(build_match_table([(detections, image)], ["a", "b"]))
    assert gains == pytest.approx(dict.fromkeys(gains, 0) | expected)


@pytest.mark.parametrize("seed", range(10))
def test_gains_are_bounded_and_independent_of_batch_size(seed, monkeypatch):
    table = build_match_table(generate_results(seed), NAMES)
    gains = compute_error_breakdown(table)
    assert max(gains.values()) <= 1 - table.metrics.map50 + 1e-9
    monkeypatch.setattr(error_breakdown, "BATCH_BOX_COUNT", 50)
    assert compute_error_breakdown(table) == gains
