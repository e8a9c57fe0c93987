"""Comparing two models with a paired bootstrap: both are scored on the same resamples of the images."""

from typing import NamedTuple

import numpy as np

from yolo_edu.evaluation.match_table import MatchTable
from yolo_edu.evaluation.metrics import IOU_THRESHOLDS, RECALL_THRESHOLDS
from yolo_edu.utils.arrays import Floats, Ints

RESAMPLE_COUNT = 1000
MIN_IMAGE_COUNT = 10  # with targets. Resamples of fewer images vary too little, so the interval is too narrow
MAX_BLOCK_SIZE = 2**22  # detections × resamples in memory at once


class Comparison(NamedTuple):
    """The `metric` of the model `name` minus that of `baseline`, with its 95% confidence interval."""

    name: str
    baseline: str
    metric: str
    difference: float
    low: float
    high: float
    verdict: str  # "a gain", "a loss", "within noise" or "too few images to tell"

    def __str__(self) -> str:
        return (
            f"{self.name} against {self.baseline}: {self.metric} {self.difference:+.3f} "
            f"(95% interval {self.low:+.3f} to {self.high:+.3f}), {self.verdict}"
        )


def compare_models(tables: dict[str, MatchTable], image_count: int, seed: int = 0) -> list[Comparison]:
    """Compare each of the later `tables` with the first. All hold the same `image_count` images."""
    (baseline_name, baseline), *others = tables.items()
    probabilities = np.full(image_count, 1 / image_count)
    weights = np.random.default_rng(seed).multinomial(image_count, probabilities, RESAMPLE_COUNT).T
    labelled_indices = np.unique(baseline.targets.image_indices[baseline.is_required])
    weights = weights[:, weights[labelled_indices].any(axis=0)]  # mAP is undefined with no targets
    baseline_maps, comparisons = compute_weighted_map(baseline, weights), []
    for name, table in others:
        differences = compute_weighted_map(table, weights) - baseline_maps
        for metric, difference, samples in (
            ("mAP50", table.metrics.map50 - baseline.metrics.map50, differences[0]),
            ("mAP50-95", table.metrics.map50_95 - baseline.metrics.map50_95, differences.mean(axis=0)),
        ):
            low, high = np.quantile(samples, [0.025, 0.975]).round(6).tolist()
            verdict = "a gain" if low > 0 else "a loss" if high < 0 else "within noise"
            if len(labelled_indices) < MIN_IMAGE_COUNT:
                verdict = "too few images to tell"
            comparisons.append(Comparison(name, baseline_name, metric, difference, low, high, verdict))
    return comparisons


def compute_weighted_map(table: MatchTable, weights: Ints) -> Floats:
    """Return the mAP, (thresholds, resamples), if image i occurs `weights[i, j]` times in resample j."""
    block_count = -(-len(table.scores) * weights.shape[1] // MAX_BLOCK_SIZE)
    blocks = np.array_split(weights.astype(np.float32), np.clip(block_count, 1, weights.shape[1]), axis=1)
    ap_sums, class_counts = np.zeros((len(IOU_THRESHOLDS), weights.shape[1])), np.zeros(weights.shape[1])
    for class_id in np.flatnonzero(table.metrics.label_counts):
        target_images = table.targets.image_indices[table.is_required & (table.targets.class_ids == class_id)]
        label_counts = np.bincount(target_images, minlength=len(weights)) @ weights
        rows = np.flatnonzero(table.detections.class_ids == class_id)
        if len(true_positives := np.flatnonzero((table.target_indices[rows] >= 0).any(axis=1))):
            rows = rows[: true_positives[-1] + 1]  # later detections do not change the AP
            counts = np.array_split(label_counts.clip(min=1), len(blocks))
            ap_sums += np.hstack(
                [_compute_weighted_ap(table, rows, *block) for block in zip(blocks, counts, strict=True)]
            )
        class_counts += label_counts > 0
    return ap_sums / class_counts


def _compute_weighted_ap(table: MatchTable, rows: Ints, image_weights: Floats, label_counts: Ints) -> Floats:
    """Return the AP, (thresholds, resamples), of one class's detections `rows`, as `metrics` defines it."""
    weights = image_weights[table.detections.image_indices[rows]]  # (detections, resamples)
    all_counts, average_precisions = weights.cumsum(axis=0), []
    for target_indices, is_ignored in zip(
        table.target_indices[rows].T, table.is_ignored[rows].T, strict=True
    ):
        is_match = target_indices >= 0
        counts = (weights * ~is_ignored[:, None]).cumsum(axis=0) if is_ignored.any() else all_counts
        true_positive_counts = weights[is_match].cumsum(axis=0)
        precision = true_positive_counts / counts[is_match].clip(min=1)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        # Each true positive gives its precision to the recall thresholds that it is the first to reach.
        reached_counts = np.floor(true_positive_counts * (len(RECALL_THRESHOLDS) - 1) / label_counts) + 1
        average_precisions.append((envelope * np.diff(reached_counts, axis=0, prepend=0)).sum(axis=0))
    return np.array(average_precisions) / len(RECALL_THRESHOLDS)
