"""The plots in a run's directory: its labels and batches, its curves, and the errors of best.pt."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from yolo_edu import analysis
from yolo_edu.dataloader.batch import Batch
from yolo_edu.evaluation import predict
from yolo_edu.images import Image, write_image
from yolo_edu.model.checkpoint import Model, load_model
from yolo_edu.ops.boxes import cxcywh_to_xyxy
from yolo_edu.plots import evaluation, labels
from yolo_edu.plots.contact_sheet import build_contact_sheet
from yolo_edu.structures import AnnotatedDataset, Detections, LabelledImage
from yolo_edu.training.callbacks.base import Callback
from yolo_edu.training.callbacks.live_curves import plot_run
from yolo_edu.training.history import Run
from yolo_edu.training.recipes import load_recipe
from yolo_edu.utils.files.run_files import PLOT_FILE_NAMES, SETTINGS_FILE_NAME


class PlotWriter(Callback):
    """`on_save` is called with each image file's path, and the step at which it was written."""

    closing_seconds = 1.0
    output_names = PLOT_FILE_NAMES

    def __init__(self, on_save: Callable[[Path, int], None] = lambda path, step: None) -> None:
        self.on_save = on_save

    def on_train_start(self, run: Run, model: Model, dataset: AnnotatedDataset) -> None:
        self.model, self.names = model, dataset.names
        recipe = load_recipe(run.folder / SETTINGS_FILE_NAME)
        self.last_is_best = recipe.nosave  # then best.pt holds the last epoch's weights
        self.last_batch: Batch | None = None
        if not run.steps:
            self._save_plot(run, "label-counts.png", labels.plot_class_counts(dataset))
            self._save_plot(run, "label-centres.png", labels.plot_box_centres(dataset))
            # A tiled image is larger than the input, and its boxes keep their size.
            resized_hw = cache(model.resize.compute_resized_hw)
            sides = [max(resized_hw((image.height, image.width))) for image in dataset.split("train")]
            self._save_plot(run, "label-sizes.png", labels.plot_box_sizes(dataset, int(np.median(sides))))
        if run.validations:  # resumed, and perhaps no later epoch will improve on best.pt
            best = load_model(run.folder / "best.pt", model.network.blocks)
            best.network.decode = model.network.decode
            best.network.to(model.network.head.anchors.device)
            images = dataset.split("val")[: run.best.image_count]
            self.results = list(predict(best.detector(scale=best.resize.scale), images, self.names))
            self.confidence = best.confidence

    def on_step_end(self, run: Run, batch: Batch, progress: float) -> None:
        self.last_batch = batch
        if len(run.steps) == 1:
            self._save_plot(run, "batch-first.png", draw_batch(batch, self.names))

    def on_validation_end(self, run: Run, results: list[tuple[Detections, LabelledImage]]) -> None:
        if self.last_is_best or run.best.step == len(run.steps):
            self.results, self.confidence = results, self.model.confidence

    def on_train_end(self, run: Run) -> None:
        results, names, confidence = self.results, self.names, self.confidence
        outcomes = [analysis.outcome(detections, image, confidence) for detections, image in results]
        precision_curves = analysis.compute_precision_curves(results, names)
        confidence_curve = analysis.compute_confidence_curve(results, names)
        matrix = analysis.compute_confusion_matrix(outcomes, len(names))
        worst_outcomes = analysis.worst(outcomes)
        save_plot = partial(self._save_plot, run)
        save_plot("curves.png", plot_run(run))
        save_plot("precision-recall.png", evaluation.plot_precision_curves(precision_curves, names))
        save_plot("confidence.png", evaluation.plot_confidence_curve(confidence_curve, confidence))
        save_plot("confusion-matrix.png", evaluation.plot_confusion_matrix(matrix, names, confidence))
        save_plot("worst-predictions.png", evaluation.plot_mistakes(worst_outcomes, names))
        if self.last_batch:
            save_plot("batch-last.png", draw_batch(self.last_batch, names))

    def _save_plot(self, run: Run, name: str, image: Figure | Image) -> None:
        if isinstance(image, Figure):  # `savefig` would lay it out twice
            with warnings.catch_warnings():
                warnings.filterwarnings(
                    "ignore", "Glyph"
                )  # once for each character that no installed font has
                (canvas := FigureCanvasAgg(image)).draw()
            image = np.asarray(canvas.buffer_rgba())
        write_image(run.folder / name, image)
        self.on_save(run.folder / name, len(run.steps))


def draw_batch(batch: Batch, names: list[str], count: int = 12) -> Image:
    """Draw the first `count` images of `batch` with their targets, from the tensors that the network got."""
    pixels = (batch.images[:count].cpu().permute(0, 2, 3, 1) * 255).round().byte().numpy()
    targets, (height, width) = batch.targets.cpu().numpy(), pixels.shape[1:3]
    boxes_xyxy, class_ids = cxcywh_to_xyxy(targets[:, 2:]) * ([width, height] * 2), targets[:, 1].astype(int)
    images = []
    for index, image in enumerate(pixels):
        rows = targets[:, 0] == index
        images.append(LabelledImage(Path(), width, height, boxes_xyxy[rows], class_ids[rows], pixels=image))
    return build_contact_sheet(images, names, side=256)
