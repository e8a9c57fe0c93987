"""Epoch and time budgets, and the size of a timed validation."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from yolo_edu.datasets.boards import component_board
from yolo_edu.training.budget import TimeBudget, count_required_images
from yolo_edu.training.callbacks.live_curves import plot_run
from yolo_edu.training.run import train
from yolo_edu.training.timer import TrainingTimer


@pytest.mark.parametrize(
    ("seconds", "per_image", "expected_counts"),
    [
        (10, 0.05, [30]),
        (300, 0.001, [500] * 3),
        (300, 0.41, [30] * 3),
        (300, 4, [30]),
        (3600, 0.11, [164] * 10),
    ],
)
def test_time_budget_ends_on_time(clock, tiny_dataset, seconds, per_image, expected_counts):
    budget, progress, counts = TimeBudget(seconds, TrainingTimer(clock.now - 3).get_seconds), [], []
    budget.reserve_validation_time(30 * per_image - 1e-6)
    for epoch in range(budget.epochs):
        for value in budget.iterate_fractions(epoch):
            progress.append(value)
            clock.now += 0.1
        if budget.validates_every_epoch or epoch == budget.epochs - 1:
            counts.append(0)
            for _ in budget.select_validation_images(tiny_dataset.split("val") * 250, counts[0] or None):
                clock.now, counts[-1] = clock.now + per_image, counts[-1] + 1
    assert clock.now - 97 == pytest.approx(seconds - 0.5, rel=0.03)
    assert progress == sorted(progress) and progress[-1] > 0.98 and counts == expected_counts


@pytest.mark.parametrize(
    ("box_counts", "expected"), [([5] * 60, 30), ([5] * 7, 7), ([0, 1] * 50, 60), ([0] * 99 + [1], 100)]
)
def test_required_images_contain_30_boxes(box_counts, expected):
    flags = [np.zeros(box_count, bool) for box_count in box_counts]
    assert count_required_images([SimpleNamespace(crowd=item, difficult=item) for item in flags]) == expected


def test_short_run_validates_on_30_images_and_reports_the_count(tiny_dataset, tmp_path, caplog, capsys):
    caplog.set_level("INFO", "yolo_edu")
    images = [component_board(seed, size_hw=(64, 96)) for seed in range(10, 70)]
    dataset = replace(tiny_dataset, splits={"train": tiny_dataset.split("train"), "val": images})
    result = train(dataset, tmp_path, minutes=1e-6, device="cpu", noplots=True)
    assert result.best.image_count == 30
    assert "validating on at least 30 of 60" in caplog.text
    assert " on 30 images" in capsys.readouterr().err
    assert plot_run(result).axes[1].get_title() == "Validation on 30 images"
