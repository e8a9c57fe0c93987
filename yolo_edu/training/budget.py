"""A run's duration: a number of epochs, or a number of seconds. Each epoch ends with a validation."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from yolo_edu.structures import LabelledImage

MIN_VALIDATION_SIZE = 30  # images, and also boxes


def count_required_images(images: Sequence[LabelledImage]) -> int:
    """Return the size of the shortest prefix with `MIN_VALIDATION_SIZE` images and boxes, or of all."""
    box_count = 0
    for image_count, image in enumerate(images, 1):
        box_count += int((~image.crowd & ~image.difficult).sum())
        if min(image_count, box_count) >= MIN_VALIDATION_SIZE:
            return image_count
    return len(images)


@dataclass
class EpochBudget:
    """The number of steps is fixed, so a run is reproducible."""

    epochs: int
    steps_per_epoch: int
    get_seconds: Callable[[], float]
    validates_every_epoch = True

    def iterate_fractions(self, epoch: int) -> Iterator[float]:
        """Yield the completed fraction of the whole run, from 0 to 1, for each step of `epoch`."""
        for step in range(self.steps_per_epoch):
            self.get_seconds()  # a reading at each step keeps a blocked heartbeat from looking like a suspend
            yield (epoch + (step + 0.5) / self.steps_per_epoch) / self.epochs

    def select_validation_images(
        self, images: Sequence[LabelledImage], count: int | None
    ) -> Iterable[LabelledImage]:
        """Return all of `images`."""
        return images

    def is_exhausted(self, epochs_done: int) -> bool:
        """Return whether the run must end."""
        return epochs_done >= self.epochs


class TimeBudget:
    """Divides `seconds`, less `closing_seconds`, into validation intervals, which serve as its epochs."""

    VALIDATION_FRACTION = 0.05
    MAX_VALIDATION_FRACTION = 0.15
    validates_every_epoch = True

    def __init__(
        self, seconds: float, get_seconds: Callable[[], float], closing_seconds: float = 0.5
    ) -> None:
        self.epochs, self.get_seconds = min(math.ceil(seconds / 120), 10), get_seconds
        self.epoch_seconds = (seconds - closing_seconds) / self.epochs
        self.validation_seconds = self.VALIDATION_FRACTION * self.epoch_seconds

    def reserve_validation_time(self, seconds: float) -> None:
        """Allow `seconds` for each validation. If that is too long, validate only after the last epoch."""
        if seconds <= self.MAX_VALIDATION_FRACTION * self.epoch_seconds:
            self.validation_seconds = max(self.validation_seconds, seconds)
        else:
            self.validates_every_epoch, self.validation_seconds = False, 0.0
            self.epoch_seconds = max(self.epoch_seconds - seconds / self.epochs, self.epoch_seconds / 2)

    def iterate_fractions(self, epoch: int) -> Iterator[float]:
        """Yield the completed fraction of the run for each step that `epoch` has time for, at least once."""
        start = now = self.get_seconds()
        end = (epoch + 1) * self.epoch_seconds - self.validation_seconds
        while True:
            yield (epoch + (now - start) / max(end - start, 0.001)) / self.epochs
            if (now := self.get_seconds()) >= end:
                return

    def select_validation_images(
        self, images: Sequence[LabelledImage], count: int | None
    ) -> Iterator[LabelledImage]:
        """Yield the first `count` images. With None, the required ones and as many more as time allows."""
        start, required_count = self.get_seconds(), count or count_required_images(images)
        for image_count, image in enumerate(images[:count], 1):
            yield image
            if self.get_seconds() - start > self.validation_seconds and image_count >= required_count:
                break
        self.validation_seconds = self.get_seconds() - start  # now that it is known, training gets the rest

    def is_exhausted(self, epochs_done: int) -> bool:
        """Return whether the run must end. Slow steps can use up the time of the remaining epochs."""
        end = self.epochs * self.epoch_seconds - self.validation_seconds
        return epochs_done >= self.epochs or self.get_seconds() >= end


Budget = EpochBudget | TimeBudget
