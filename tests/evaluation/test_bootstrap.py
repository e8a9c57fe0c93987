from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from coco_reference import NAMES, generate_results, run_pycocotools
from numpy.testing import assert_allclose

from yolo_edu.evaluation import bootstrap
from yolo_edu.evaluation.match_table import build_match_table
from yolo_edu.structures import Detections, LabelledImage


@pytest.mark.parametrize("seed", range(8))
def test_weighted_map_equals_pycocotools_on_repeated_images(seed, monkeypatch):
    monkeypatch.setattr(bootstrap, "MAX_BLOCK_SIZE", [1, 2**22][seed % 2])
    rng = np.random.default_rng(seed)
    results = [
        (replace(found, scores=rng.random(len(found))), image) for found, image in generate_results(seed)
    ]
    weights = rng.integers(3, size=(len(results), 2))
    weights[0] += 1  # the first image has a target
    table = build_match_table(results, NAMES)
    assert table.metrics.map50_95 == pytest.approx(run_pycocotools(results).stats[0], abs=1e-6)
    for counts, actual in zip(weights.T, bootstrap.compute_weighted_map(table, weights).T, strict=True):
        resample = [results[index] for index in np.repeat(np.arange(len(results)), counts)]
        # COCO's floating-point recall thresholds round a few exact ties the other way.
        assert_allclose([actual.mean(), actual[0]], run_pycocotools(resample).stats[:2], atol=0.002)


def simulate_model(rng, recall, image_count):
    """Each image has three targets, and the model detects each with probability `recall`."""
    boxes = np.array([[0.0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]])
    image = LabelledImage(Path(), 64, 64, boxes, np.zeros(3, int))
    results = [
        (Detections(boxes, rng.random(3), image.class_ids)[rng.random(3) < recall], image)
        for _ in range(image_count)
    ]
    return build_match_table(results, ["a"])


def get_verdict(seed, recalls, image_count=20):
    rng = np.random.default_rng(seed)
    tables = {
        name: simulate_model(rng, recall, image_count) for name, recall in zip("ab", recalls, strict=True)
    }
    return bootstrap.compare_models(tables, image_count)[0].verdict


def test_equally_good_models_are_rarely_told_apart():
    assert sum(get_verdict(seed, (0.7, 0.7)) != "within noise" for seed in range(40)) <= 5  # 2 are expected


def test_large_differences_are_detected_given_enough_images():
    assert [get_verdict(0, (0.5, 0.9)), get_verdict(0, (0.9, 0.5))] == ["a gain", "a loss"]
    assert get_verdict(0, (0, 1), image_count=3) == "too few images to tell"


def test_model_against_itself_has_an_empty_interval():
    table = simulate_model(np.random.default_rng(0), 0.7, 20)
    for comparison in bootstrap.compare_models({"a": table, "b": table}, 20):
        assert comparison[3:] == (0, 0, 0, "within noise")
