from itertools import count
from types import SimpleNamespace

import pytest

from yolo_edu.datasets.boards import COMPONENTS, component_board
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.training import timer
from yolo_edu.training.run import train


@pytest.fixture
def clock(monkeypatch):
    """Replace the timer's clock with one that advances only when a test sets `clock.now`."""
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(timer, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture(scope="session")
def tiny_dataset():
    """Ten color boards of 96×64 pixels."""
    boards = [component_board(seed, size_hw=(64, 96)) for seed in range(10)]
    return AnnotatedDataset(COMPONENTS, {"train": boards[:8], "val": boards[8:]}, "all")


@pytest.fixture
def train_tiny(tiny_dataset, tmp_path):
    """Train on `tiny_dataset` without the default callbacks, into run-0, run-1... of `tmp_path`."""
    run_indices = count()

    def train_tiny(recipe="fast", **settings):
        sizes = {"imgsz": 64, "batch_size": 4} if recipe == "classic" else {}
        duration = {} if "minutes" in settings else {"epochs": 1}
        settings = {"device": "cpu", "default_callbacks": False, **duration, **sizes} | settings
        return train(tiny_dataset, tmp_path / f"run-{next(run_indices)}", recipe=recipe, **settings)

    return train_tiny
