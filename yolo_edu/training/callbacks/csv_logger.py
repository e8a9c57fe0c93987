"""A run's history as CSV files: one row for each validation, and one for each step."""

import csv
import logging
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from yolo_edu.model.checkpoint import Model
from yolo_edu.structures import AnnotatedDataset, Detections, LabelledImage
from yolo_edu.training.callbacks.base import Callback
from yolo_edu.training.history import Run, StepRecord
from yolo_edu.utils.files.run_files import RESULTS_FILE_NAME, STEPS_FILE_NAME

log = logging.getLogger(__name__)

LOSS_COLUMNS = ("box_loss", "objectness_loss", "class_loss", "learning_rate")


def average_steps(steps: Sequence[StepRecord]) -> StepRecord:
    """Return the mean of each field, which is NaN if there are no `steps`."""
    if not steps:
        return StepRecord(*[math.nan] * len(StepRecord._fields))
    return StepRecord(*(math.fsum(column) / len(steps) for column in zip(*steps, strict=True)))


class CsvLogger(Callback):
    """Both files are rewritten from the history at the start, so a resumed run has each row once."""

    closing_seconds = 0.01
    output_names = (RESULTS_FILE_NAME, STEPS_FILE_NAME)
    run: Run | None = None

    def on_train_start(self, run: Run, model: Model, dataset: AnnotatedDataset) -> None:
        # No cell starts with a class's name, so a spreadsheet never takes one for a formula.
        class_columns = [f"AP50 {name}" for name in dataset.names]
        header = ["step", "seconds", *LOSS_COLUMNS, "val_images", "mAP50", "mAP50-95", *class_columns]
        self.results = CsvFile(
            run.folder / RESULTS_FILE_NAME, header, lambda index: _get_result_row(run, index)
        )
        self.steps = CsvFile(
            run.folder / STEPS_FILE_NAME, ["step", *LOSS_COLUMNS], lambda i: [i + 1, *run.steps[i]]
        )
        self.run = run
        self._write_new_rows(run)

    def on_validation_end(self, run: Run, results: list[tuple[Detections, LabelledImage]]) -> None:
        self._write_new_rows(run)

    def close(self) -> None:
        if self.run:
            self._write_new_rows(self.run)
            self.results.recover_rows(len(self.run.validations))
            self.steps.recover_rows(len(self.run.steps))

    def _write_new_rows(self, run: Run) -> None:
        self.results.write_rows(len(run.validations))
        self.steps.write_rows(len(run.steps))


class CsvFile:
    """A CSV file that is appended to. `get_row` returns the values of the row with an index."""

    def __init__(self, path: Path, header: list[str], get_row: Callable[[int], list[float]]) -> None:
        self.path, self.header, self.get_row, self.row_count = path, header, get_row, 0

    def write_rows(self, row_count: int) -> None:
        try:
            # Excel needs the byte-order mark to read UTF-8.
            with self.path.open("a" if self.row_count else "w", encoding="utf-8-sig", newline="") as file:
                if not self.row_count:
                    csv.writer(file, quoting=csv.QUOTE_ALL).writerow(self.header)
                rows = map(self.get_row, range(self.row_count, row_count))
                csv.writer(file).writerows(map(_format_cell, row) for row in rows)
            self.row_count = row_count
        except PermissionError:  # on Windows, a spreadsheet locks the file that it shows
            log.warning("%s cannot be written. If it is open elsewhere, close it to get new rows.", self.path)

    def recover_rows(self, row_count: int) -> None:
        """If a lock has kept some of `row_count` rows out of the file, write all of them to a new file."""
        if self.row_count < row_count:
            path = self.path.with_stem(f"{self.path.stem}-recovered-{os.urandom(4).hex()}")
            log.warning("Writing the complete table to %s instead.", path)
            CsvFile(path, self.header, self.get_row).write_rows(row_count)


def _get_result_row(run: Run, index: int) -> list[float]:
    step, seconds, image_count, scores = run.validations[index]
    previous_step = run.validations[index - 1].step if index else 0
    totals = [
        step,
        seconds,
        *average_steps(run.steps[previous_step:step]),
        image_count,
        scores.map50,
        scores.map50_95,
    ]
    return [*totals, *scores.average_precision[:, 0]]


def _format_cell(number: float) -> str:
    return str(number) if isinstance(number, int) else "" if math.isnan(number) else f"{number:.6g}"
