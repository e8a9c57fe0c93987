"""Running a detector over labelled images and computing its mAP, with classes matched by name."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from yolo_edu.detector import Detector
from yolo_edu.evaluation.metrics import MAX_DETECTIONS_PER_CLASS, DetectionMetrics
from yolo_edu.evaluation.vectorized import compute_map_vectorized
from yolo_edu.structures import Detections, LabelledImage
from yolo_edu.utils.arrays import Ints
from yolo_edu.utils.errors import InputError

# The precision-recall curve extends to low scores, so evaluation keeps more boxes than detection does.
EVAL_CONFIDENCE_THRESHOLD = 0.001
EVAL_IOU_THRESHOLD = 0.6

logger = logging.getLogger(__name__)


def predict(
    detector: Detector, images: Iterable[LabelledImage], names: list[str]
) -> Iterator[tuple[Detections, LabelledImage]]:
    """Yield (detections, image) for each of `images`, with class ids that index the dataset's `names`."""
    dataset_class_ids = map_class_ids(_resolve_model_names(detector, names), names)
    if (dataset_class_ids < 0).all():
        raise InputError(
            f"The model ({_format_names(detector.names)}) and the dataset ({_format_names(names)}) share no "
            "class name. Rename the dataset's classes, or use a model that was trained on them."
        )

    def predict_image(detector: Detector, image: LabelledImage) -> tuple[Detections, LabelledImage]:
        max_detections = 3 * max(MAX_DETECTIONS_PER_CLASS, len(image.class_ids))
        detections = detector.find(
            image.read(), EVAL_CONFIDENCE_THRESHOLD, EVAL_IOU_THRESHOLD, max_detections, multi_label=True
        )
        detections = replace(detections, class_ids=dataset_class_ids[detections.class_ids])
        return detections[detections.class_ids >= 0], image

    return detector.map(predict_image, images)


def evaluate(detector: Detector, images: Iterable[LabelledImage], names: list[str]) -> DetectionMetrics:
    """Return the mAP of `detector` on `images`, whose class ids index `names`."""
    image_counter = count()  # `images` may be a generator
    results = (result for result, _ in zip(predict(detector, images, names), image_counter, strict=False))
    metrics = replace(compute_map_vectorized(results, names), image_count=next(image_counter))
    validate_labels(detector, metrics)
    return metrics


def validate_labels(detector: Detector, metrics: DetectionMetrics) -> None:
    """Raise `InputError` if `metrics` counts no targets, and log the classes that `detector` lacks."""
    labelled_names = [metrics.names[class_id] for class_id in np.flatnonzero(metrics.label_counts)]
    if not labelled_names:
        raise InputError("The images have no boxes, so mAP is undefined. Evaluate a labelled split.")
    model_names = _resolve_model_names(detector, metrics.names)
    if unknown_names := [name for name in labelled_names if name not in model_names]:
        logger.warning("The model has no class named %s; each has an AP of 0.", _format_names(unknown_names))


def map_class_ids(names: Sequence[str], other_names: Sequence[str]) -> Ints:
    """For each of `names`, its index in `other_names`, or −1 if it is absent."""
    class_ids = {name: class_id for class_id, name in enumerate(other_names)}
    return np.array([class_ids.get(name, -1) for name in names], int)


def _resolve_model_names(detector: Detector, names: list[str]) -> list[str]:
    """Return the detector's class names, or `names` if it has only "0", "1"..., as some ONNX files do."""
    is_unnamed = detector.names == [str(class_id) for class_id in range(len(names))]
    return names if is_unnamed and set(names).isdisjoint(detector.names) else detector.names


def _format_names(names: list[str]) -> str:
    return ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
