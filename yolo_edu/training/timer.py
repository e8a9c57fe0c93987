"""Measuring a run's duration, without the time during which the system was suspended."""

import time
from threading import Event, Lock, Thread
from typing import Self

HEARTBEAT_SECONDS = 1.0
MIN_SUSPEND_SECONDS = 30.0


class TrainingTimer:
    """Counts seconds from `start_time`, a value of `time.monotonic`.

    Windows' monotonic clock continues during a suspend. Inside `with`, a heartbeat thread reads the clock
    every second, so a slow step leaves no long gap between two readings, and a suspend does.
    """

    def __init__(self, start_time: float) -> None:
        self.last_time, self.previous_gap = time.monotonic(), 0.0
        self.seconds = self.last_time - start_time
        self._lock, self._stopped = Lock(), Event()

    def get_seconds(self) -> float:
        """Return the elapsed time."""
        with self._lock:
            gap, self.last_time = (now := time.monotonic()) - self.last_time, now
            # Consecutive long gaps are work that blocks the heartbeat, such as a call that holds the GIL.
            if gap < max(MIN_SUSPEND_SECONDS, 5 * self.previous_gap):
                self.seconds += gap
            self.previous_gap = gap
            return self.seconds

    def add_seconds(self, seconds: float) -> None:
        """Include the time that a resumed run has already used."""
        with self._lock:
            self.seconds += seconds

    def __enter__(self) -> Self:
        Thread(target=self._run_heartbeat, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()

    def _run_heartbeat(self) -> None:
        while not self._stopped.wait(HEARTBEAT_SECONDS):
            self.get_seconds()
