"""Tools for inspecting a pipeline. The `show_` functions display their figure immediately."""

from collections.abc import Sequence

import torch

from yolo_edu.course.display import show
from yolo_edu.course.figures import clinic as figures
from yolo_edu.course.layers import capture_layer_outputs
from yolo_edu.dataloader.batch import Batch, Sample, collate_samples
from yolo_edu.model.network import Yolo
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats


def show_labels(images: Sequence[LabelledImage]) -> None:
    """Show the first eight `images` with the ground-truth boxes read from their label files."""
    samples = [Sample(image.read(), image.boxes_xyxy, image.class_ids) for image in images[:8]]
    show(
        figures.plot_batch(collate_samples(samples)),
        alt=f"{len(samples)} tiles of a dataset, with their labels drawn.",
    )


def show_batch(batch: Batch) -> None:
    """Show the images and targets of `batch`, as the network and the criterion receive them."""
    alt = f"A batch of {len(batch.images)} tiles, each with the targets that carry its index."
    show(figures.plot_batch(batch), alt=alt)


def show_lr_schedule(lr_multipliers: Floats) -> None:
    """Show the learning rate of each step, as a fraction of the base learning rate."""
    alt = f"The learning rate over {len(lr_multipliers)} steps, as a fraction of the base learning rate."
    show(figures.plot_lr_schedule(lr_multipliers), alt=alt)


def compare_layer_outputs(first: Yolo, second: Yolo, images: torch.Tensor) -> dict[int, float]:
    """Return {layer index: largest absolute difference} for the layers, head excluded, that differ."""
    output_pairs = zip(
        capture_layer_outputs(first, images)[:-1], capture_layer_outputs(second, images)[:-1], strict=True
    )
    differences = [
        round((first_output - second_output).abs().max().item(), 2)
        for first_output, second_output in output_pairs
    ]
    return {index: difference for index, difference in enumerate(differences) if difference}
