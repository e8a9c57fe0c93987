import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from yolo_edu.loss.matcher import match_anchor_ratios
from yolo_edu.model.description import describe
from yolo_edu.ops import anchors
from yolo_edu.ops.anchors import (
    choose_anchors,
    compute_anchor_fitness,
    compute_anchor_quality,
    compute_best_possible_recall,
    evolve_anchors,
    fit_anchors,
    run_kmeans,
)
from yolo_edu.utils.errors import InputError

DEFAULT_ANCHORS = np.reshape(describe().anchors, (9, 2))
size_arrays = st.lists(st.tuples(st.integers(1, 64), st.integers(1, 64)), min_size=1, max_size=9).map(
    lambda rows: np.array(rows, float)
)


def generate_thin_sizes(count, seed=0):
    return np.random.default_rng(seed).lognormal(np.log([200, 4]), 0.3, (count, 2))


def test_quality_recall_and_fitness_match_hand_computed_values():
    anchors_wh = np.array([[10.0, 10], [100, 50]])
    # equal; half as high; exactly 4 times; the width of one anchor and the height of the other; no area
    sizes_wh = np.array([[10.0, 10], [100, 25], [40, 10], [100, 10], [0, 5]])
    assert_allclose(compute_anchor_quality(sizes_wh, anchors_wh), [1, 0.5, 0.25, 0.2, 0])
    assert compute_best_possible_recall(sizes_wh, anchors_wh) == 2 / 5
    assert compute_anchor_fitness(sizes_wh, anchors_wh) == 1.5 / 5


@given(size_arrays, size_arrays)
def test_recall_equals_fraction_that_passes_ratio_test(sizes_wh, anchors_wh):
    is_match = match_anchor_ratios(torch.tensor(sizes_wh), torch.tensor(anchors_wh))
    assert compute_best_possible_recall(sizes_wh, anchors_wh) == is_match.any(dim=0).numpy().mean()


def test_kmeans_matches_hand_computed_centroids():
    points = np.array([[0.0, 0], [2, 0], [10, 0], [12, 0]])
    centroids, error = run_kmeans(points, 2, np.random.default_rng(0))
    assert (sorted(centroids.tolist()), error) == ([[1, 0], [11, 0]], 1)
    assert points[:, 0].tolist() == [0, 2, 10, 12]


def test_evolve_converges_to_single_box_size():
    evolved = evolve_anchors(np.array([[30.0, 20]]), np.array([[15.0, 50]]), np.random.default_rng(0))
    assert_allclose(evolved, [[30, 20]], rtol=0.01)


def test_fit_recovers_cluster_sizes_by_ascending_area():
    expected = np.array([[12, 8], [20, 90], [300, 40]])
    sizes_wh = np.repeat(expected, 100, axis=0) * np.random.default_rng(0).lognormal(0, 0.05, (300, 2))
    assert_allclose(fit_anchors(sizes_wh, 3), expected, rtol=0.05)


def test_fit_is_deterministic_for_a_seed():
    sizes_wh = generate_thin_sizes(50)
    assert_array_equal(fit_anchors(sizes_wh, seed=1), fit_anchors(sizes_wh, seed=1))
    assert not np.array_equal(fit_anchors(sizes_wh, seed=1), fit_anchors(sizes_wh, seed=2))


@pytest.mark.parametrize("sizes_wh", [[[30, 20]], [[30, 20]] * 20, [[30, 1], [9, 1]], [[5, 5], [500, 5]]])
def test_fit_returns_nine_anchors_for_few_or_equal_boxes(sizes_wh):
    fitted = fit_anchors(np.array(sizes_wh))
    assert fitted.shape == (9, 2) and (fitted >= 2).all()
    assert compute_best_possible_recall(np.array(sizes_wh), fitted) == 1


def test_subsample_represents_sorted_dataset(monkeypatch):
    monkeypatch.setattr(anchors, "MAX_SAMPLE_COUNT", 100)
    sizes_wh = np.repeat([[10.0, 10], [300, 300]], 500, axis=0)
    assert_allclose(fit_anchors(sizes_wh, 2), [[10, 10], [300, 300]])


def test_choose_replaces_anchors_only_if_recall_is_low_and_improves():
    typical_sizes = np.full((99, 2), 40.0)
    assert (
        choose_anchors(np.vstack([typical_sizes, generate_thin_sizes(1)]), DEFAULT_ANCHORS) is DEFAULT_ANCHORS
    )
    assert (
        choose_anchors(np.vstack([typical_sizes, np.full((9, 2), 0.1)]), DEFAULT_ANCHORS) is DEFAULT_ANCHORS
    )
    test_sizes = generate_thin_sizes(200, seed=1)
    assert compute_best_possible_recall(test_sizes, DEFAULT_ANCHORS) < 0.2
    assert (
        compute_best_possible_recall(test_sizes, choose_anchors(generate_thin_sizes(200), DEFAULT_ANCHORS))
        == 1
    )


def test_unusable_sizes_raise_input_error():
    with pytest.raises(InputError, match="no boxes"):
        choose_anchors(np.zeros((0, 2)), DEFAULT_ANCHORS)
    with pytest.raises(InputError, match="2 pixels"):
        fit_anchors(np.full((20, 2), 0.1))  # normalized sizes, passed by mistake
