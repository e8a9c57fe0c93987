"""Anchor metrics, and fitting anchors to a dataset (YOLOv5's AutoAnchor).

`sizes_wh` is (N, 2) and `anchors_wh` is (K, 2): widths and heights in input pixels.
"""

import numpy as np

from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.errors import InputError

RATIO_LIMIT = 4.0  # the ratio test of `build_targets`; YOLOv5's `anchor_t`
MIN_RECALL = 0.98
MIN_SIDE = 2.0  # pixels
MAX_SAMPLE_COUNT = 5000  # larger datasets are subsampled
KMEANS_RUN_COUNT = 30


def compute_anchor_quality(sizes_wh: Floats, anchors_wh: Floats) -> Floats:
    """Return (N,): each box's worse side ratio to its best anchor, from 0 to 1 (equal sizes)."""
    sizes, anchors = sizes_wh.T.copy(), anchors_wh[..., None]  # NumPy is fastest along a long last axis
    ratios = np.minimum(sizes, anchors) / np.maximum(sizes, anchors)  # (K, 2, N)
    return ratios.min(axis=1).max(axis=0)


def compute_best_possible_recall(sizes_wh: Floats, anchors_wh: Floats) -> float:
    """Return the fraction of the boxes that pass the ratio test with at least one anchor."""
    if not len(sizes_wh):
        raise InputError("Expected at least one box in `sizes_wh`, got no boxes. Use a labelled dataset.")
    return float((compute_anchor_quality(sizes_wh, anchors_wh) > 1 / RATIO_LIMIT).mean())


def compute_anchor_fitness(sizes_wh: Floats, anchors_wh: Floats) -> float:
    """Return the mean anchor quality, in which a box that matches no anchor counts as 0."""
    qualities = compute_anchor_quality(sizes_wh, anchors_wh)
    return float((qualities * (qualities > 1 / RATIO_LIMIT)).mean())


def run_kmeans(points: Floats, count: int, generator: np.random.Generator) -> tuple[Floats, float]:
    """Return `count` centroids for `points`, (N, 2), and the mean distance to the nearest centroid."""
    centroids = generator.choice(points, count, replace=len(points) < count)
    error = np.inf
    while True:
        distances = np.hypot(points[:, 0] - centroids[:, :1], points[:, 1] - centroids[:, 1:])  # (count, N)
        previous_error, error = error, float(distances.min(axis=0).mean())
        if previous_error - error < 1e-4:
            return centroids, error
        assignments = distances.argmin(axis=0)
        for index in np.unique(assignments):
            centroids[index] = points[assignments == index].mean(axis=0)


def evolve_anchors(
    sizes_wh: Floats, anchors_wh: Floats, generator: np.random.Generator, generation_count: int = 1000
) -> Floats:
    """Mutate the anchors `generation_count` times, and keep each mutation that increases the fitness.

    `sizes_wh` is (N, 2), and `anchors_wh` and the result are (K, 2), all in input pixels.
    """
    best_fitness = compute_anchor_fitness(sizes_wh, anchors_wh)
    for _ in range(generation_count):
        mask = generator.random(anchors_wh.shape) < 0.9
        noise = 0.1 * generator.random() * generator.standard_normal(anchors_wh.shape)
        candidate = (anchors_wh * (1 + mask * noise).clip(0.3, 3)).clip(min=MIN_SIDE)
        if (fitness := compute_anchor_fitness(sizes_wh, candidate)) > best_fitness:
            anchors_wh, best_fitness = candidate, fitness
    return anchors_wh


def fit_anchors(sizes_wh: Floats, count: int = 9, *, seed: int = 0) -> Floats:
    """Return `count` anchors by ascending area: the best k-means run, refined by `evolve_anchors`."""
    generator = np.random.default_rng(seed)
    sizes_wh = generator.permutation(sizes_wh[sizes_wh.max(axis=1) >= MIN_SIDE])[:MAX_SAMPLE_COUNT]
    if not len(sizes_wh):
        raise InputError(
            f"Expected a box with a side of {MIN_SIDE:g} pixels or more in `sizes_wh`, got none. "
            "Pass sizes in pixels, not normalized ones."
        )
    std = sizes_wh.std(axis=0).clip(min=1e-6)  # whitening gives widths and heights equal weight
    runs = [run_kmeans(sizes_wh / std, count, generator) for _ in range(KMEANS_RUN_COUNT)]
    centroids, _ = min(runs, key=lambda run: run[1])
    anchors_wh = evolve_anchors(sizes_wh, (centroids * std).clip(min=MIN_SIDE), generator)
    return anchors_wh[anchors_wh.prod(axis=1).argsort()]


def choose_anchors(sizes_wh: Floats, anchors_wh: Floats, *, seed: int = 0) -> Floats:
    """Return `anchors_wh`, or fitted anchors if its recall is at most `MIN_RECALL` and they raise it."""
    recall = compute_best_possible_recall(sizes_wh, anchors_wh)
    if recall > MIN_RECALL:
        return anchors_wh
    fitted_wh = fit_anchors(sizes_wh, len(anchors_wh), seed=seed)
    return fitted_wh if compute_best_possible_recall(sizes_wh, fitted_wh) > recall else anchors_wh
