"""A run's log for TensorBoard. Every run uses the same tags, so `tensorboard --logdir runs` overlays them."""

import warnings
from copy import deepcopy
from pathlib import Path

import PIL.Image
import torch
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

from yolo_edu.dataloader.batch import Batch
from yolo_edu.model.checkpoint import Model
from yolo_edu.structures import AnnotatedDataset, Detections, LabelledImage
from yolo_edu.training.callbacks.base import Callback
from yolo_edu.training.callbacks.csv_logger import average_steps
from yolo_edu.training.history import Run
from yolo_edu.utils.files.run_files import EVENTS_SUFFIX

LOG_INTERVAL_STEPS = 10
HISTOGRAM_COUNT = 10  # for each layer, in a whole run
MAX_HISTOGRAM_SAMPLES = 20_000  # a layer with more weights is subsampled


class TensorBoardLogger(Callback):
    """Scalars and, with `plots`, the graph and histograms of the weights."""

    closing_seconds = 0.05

    def __init__(self, *, plots: bool = True) -> None:
        self.plots, self.histogram_step = plots, 0

    def on_train_start(self, run: Run, model: Model, dataset: AnnotatedDataset) -> None:
        self.model, self.logged_steps, self.last_interval = model, len(run.steps), 0
        # A run resumes from its last saved epoch. `purge_step` discards what it had logged after that.
        self.writer = SummaryWriter(
            str(run.folder), purge_step=len(run.steps) + 1, flush_secs=5, filename_suffix=EVENTS_SUFFIX
        )
        if self.plots and not run.steps:
            self._add_graph()
            self._add_histograms(0)

    def on_step_end(self, run: Run, batch: Batch, progress: float) -> None:
        if len(run.steps) % LOG_INTERVAL_STEPS == 0:
            self._add_losses(run)
        interval = min(int(progress * HISTOGRAM_COUNT), HISTOGRAM_COUNT - 1)
        if self.plots and interval > self.last_interval:
            self.last_interval = interval
            self._add_histograms(len(run.steps))

    def on_validation_end(self, run: Run, results: list[tuple[Detections, LabelledImage]]) -> None:
        self._add_losses(run)
        step, _, image_count, scores = run.validations[-1]
        self.writer.add_scalar("validation/image_count", image_count, step)
        self.writer.add_scalar("validation/mAP50", scores.map50, step)
        self.writer.add_scalar("validation/mAP50-95", scores.map50_95, step)
        self.writer.add_scalar("validation/confidence", self.model.confidence, step)
        self.writer.flush()

    def on_train_end(self, run: Run) -> None:
        if self.plots and self.histogram_step != len(run.steps):
            self._add_histograms(len(run.steps))

    def close(self) -> None:
        if hasattr(self, "writer"):  # a run can fail before it starts
            self.writer.close()

    def add_image_file(self, path: Path, step: int) -> None:
        """Log an image file's bytes unchanged. `add_image` would compress it again, and slowly."""
        with PIL.Image.open(path) as file:
            image = Summary.Image(width=file.width, height=file.height)
        image.encoded_image_string = path.read_bytes()
        summary = Summary(value=[Summary.Value(tag=f"pictures/{path.stem}", image=image)])
        assert self.writer.file_writer is not None
        self.writer.file_writer.add_summary(summary, step)

    def _add_losses(self, run: Run) -> None:
        if new_steps := run.steps[self.logged_steps :]:
            mean, self.logged_steps = average_steps(new_steps), len(run.steps)
            terms = {
                "total": mean.loss,
                "box": mean.box,
                "objectness": mean.objectness,
                "class": mean.classes,
            }
            for name, value in terms.items():
                self.writer.add_scalar(f"loss/{name}", value, len(run.steps))
            self.writer.add_scalar("schedule/learning_rate", mean.learning_rate, len(run.steps))

    def _add_graph(self) -> None:
        network = deepcopy(self.model.network).cpu().eval()  # a copy: tracing runs it, and switches its mode
        images = torch.zeros(
            1, 3, 2 * network.stride, 2 * network.stride
        )  # the graph is the same at any size
        with warnings.catch_warnings(action="ignore"), torch.no_grad():  # the tracer warns of fixed shapes
            self.writer.add_graph(network, images, use_strict_trace=False)

    def _add_histograms(self, step: int) -> None:
        self.histogram_step = step
        for index, layer in enumerate(self.model.network.model):
            if kernels := [parameter for parameter in layer.parameters() if parameter.ndim == 4]:
                weights = torch.cat([kernel.detach().flatten() for kernel in kernels])
                sample = weights[:: 1 + len(weights) // MAX_HISTOGRAM_SAMPLES]
                if sample.isfinite().all():  # otherwise the loop is about to raise DivergenceError
                    self.writer.add_histogram(f"weights/{index:02} {type(layer).__name__}", sample, step, 40)
