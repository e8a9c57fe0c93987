"""The timer counts slow steps and excludes suspends."""

from queue import SimpleQueue
from threading import current_thread, main_thread

import pytest

from yolo_edu.training import timer
from yolo_edu.training.step import train_step
from yolo_edu.training.timer import TrainingTimer


@pytest.mark.parametrize(
    ("gaps", "expected"), [([1, 3600, 1], 2), ([1, 3600, 1, 3600, 1], 3), ([1, 40, 40, 40, 40], 121)]
)
def test_timer_excludes_only_isolated_long_gaps(clock, gaps, expected):
    get_seconds = TrainingTimer(clock.now).get_seconds
    for gap in gaps:
        clock.now += gap
        seconds = get_seconds()
    assert seconds == expected


@pytest.mark.parametrize(("step_seconds", "expected_step_count"), [(40, 15), (200, 3), (1000, 1)])
def test_slow_steps_count_and_suspends_do_not(
    train_tiny, clock, monkeypatch, step_seconds, expected_step_count
):
    readings = SimpleQueue()

    def read_time():
        now = clock.now
        if current_thread() is not main_thread():
            readings.put(now)
        return now

    def advance_time(seconds):
        clock.now += seconds
        while readings.get(timeout=60) != clock.now:  # until the heartbeat has read the new time
            pass

    def run_slow_step(*arguments):
        advance_time(3600)  # a suspend: no thread runs
        for _ in range(step_seconds // 10):
            advance_time(10)
        return train_step(*arguments)

    monkeypatch.setattr(timer.time, "monotonic", read_time)
    monkeypatch.setattr(timer, "HEARTBEAT_SECONDS", 0.001)
    result = train_tiny("classic", minutes=10, noval=True, nosave=True, started=clock.now, step=run_slow_step)
    assert (len(result.steps), result.seconds) == (expected_step_count, expected_step_count * step_seconds)
    assert len(result.validations) == 1
