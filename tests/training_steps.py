"""Driving single training steps from a test."""

from itertools import count
from pathlib import Path

from yolo_edu.training.history import Run
from yolo_edu.training.step import train_step


def prepare_step(components, step_index, fraction):
    """Set `components` to `step_index`, at `fraction` of a run, and return that step's batch."""
    components.start_epoch(Run(Path(), steps=[None] * step_index), iter([fraction]))
    return next(iter(components.data_loader))


def make_failing_step(step_index, error=KeyboardInterrupt):
    """Return a `step` for `train` that raises `error` at its call number `step_index`, counted from 0."""
    indices = count()

    def run_step(*arguments):
        if next(indices) == step_index:
            raise error
        return train_step(*arguments)

    return run_step
