"""The interface through which the training loop reports what happens."""

from yolo_edu.dataloader.batch import Batch
from yolo_edu.model.checkpoint import Model
from yolo_edu.structures import AnnotatedDataset, Detections, LabelledImage
from yolo_edu.training.history import Run


class Callback:
    """Override the hooks that you need. A callback must not modify the model."""

    closing_seconds = 0.0  # the duration of `on_train_end`, which a run by minutes reserves
    output_names: tuple[str, ...] = ()  # files that it writes in `run.folder`; a user's are never replaced

    def on_train_start(self, run: Run, model: Model, dataset: AnnotatedDataset) -> None:
        """Called before the first step, of a resumed run too."""

    def on_step_end(self, run: Run, batch: Batch, progress: float) -> None:
        """Called after each step. `progress` is the completed fraction of the run, from 0 to 1."""

    def on_validation_end(self, run: Run, results: list[tuple[Detections, LabelledImage]]) -> None:
        """Called after each validation, with each image's detections and ground truth."""

    def on_train_end(self, run: Run) -> None:
        """Called after the last epoch."""

    def close(self) -> None:
        """Called when the run ends, after an exception too."""
