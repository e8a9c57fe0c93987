"""Validation during a run: mAP on the val split, and the confidence threshold that goes with the weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from yolo_edu.analysis import find_best_confidence
from yolo_edu.evaluation import predict
from yolo_edu.evaluation.vectorized import compute_map_vectorized
from yolo_edu.model.checkpoint import Model
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.training.budget import Budget
from yolo_edu.training.callbacks.base import Callback
from yolo_edu.training.history import Run, ValidationRecord
from yolo_edu.training.recipes.components import TrainingComponents
from yolo_edu.training.step import DivergenceError


def validate_model(
    run: Run,
    components: TrainingComponents,
    dataset: AnnotatedDataset,
    budget: Budget,
    callbacks: Sequence[Callback],
    model: Model | None = None,
) -> None:
    """Evaluate `model`, or else `components.model`, on the val split, and append to `run.validations`."""
    for name, tensor in components.network.state_dict().items():
        if not tensor.isfinite().all():
            raise DivergenceError(
                f"{name} is not finite after step {len(run.steps)}. Lower the learning rate or the gains."
            )
    model, image_count = (
        model or components.model,
        run.validations[0].image_count if run.validations else None,
    )
    images = budget.select_validation_images(dataset.split("val"), image_count)
    results = list(predict(model.detector(scale=model.resize.scale), images, dataset.names))
    model.confidence = components.model.confidence = find_best_confidence(results, dataset.names)
    metrics = replace(compute_map_vectorized(results, dataset.names), image_count=len(results))
    run.validations.append(ValidationRecord(len(run.steps), budget.get_seconds(), len(results), metrics))
    for callback in callbacks:
        callback.on_validation_end(run, results)


def measure_validation_seconds(
    model: Model, dataset: AnnotatedDataset, image_count: int, get_seconds: Callable[[], float]
) -> float:
    """Estimate the time to validate `image_count` images from the faster of two, as the first warms up."""
    detector, durations = model.detector(scale=model.resize.scale), []
    for image in dataset.split("val")[:2]:
        start = get_seconds()
        list(predict(detector, [image], dataset.names))
        durations.append(get_seconds() - start)
    return image_count * min(durations)
