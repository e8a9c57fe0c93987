"""A run's progress. The loop advances it; the scheduler and the data loader read it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from yolo_edu.evaluation.metrics import DetectionMetrics


@dataclass
class TrainingProgress:
    """Schedules depend on `fraction`, not on a total step count, so that a run can be limited by time."""

    step: int = 0  # the index of the next step
    fraction: float = 0.0  # of the whole run, from 0 to 1, at that step
    metrics: DetectionMetrics | None = None  # of the latest validation
    later_fractions: Iterator[float] = field(default_factory=lambda: iter(()))  # one for each step left

    def advance(self) -> bool:
        """Move to the epoch's next step. Return False if there is none."""
        if (fraction := next(self.later_fractions, None)) is None:
            return False
        self.step, self.fraction = self.step + 1, fraction
        return True
