"""The possible diagnoses. Each cause has a measurement that no other cause changes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch

from yolo_edu.course.clinic.pipeline import RESIZE_CONFIG, Pipeline
from yolo_edu.course.display import show_markdown
from yolo_edu.course.paths import DATA
from yolo_edu.datasets.boards import DEFECTS
from yolo_edu.load import load_detector
from yolo_edu.model.blocks import Bottleneck
from yolo_edu.ops.boxes import xyxy_to_xywh

Stage = Literal["dataset", "batches", "training", "evaluation", "export", "inference"]


class Cause(NamedTuple):
    stage: Stage
    fault: str
    lesson: str  # the lesson that teaches the correct step
    symptom: str  # follows the words "With that fault,"
    measure: Callable[[Pipeline], str]  # returns the measurement as a clause of a sentence


def _describe_label_size(pipeline: Pipeline) -> str:
    boxes_xyxy = np.concatenate([image.boxes_xyxy for image in pipeline.dataset.split("train")])
    left, _, width, _ = np.median(xyxy_to_xywh(boxes_xyxy), axis=0)
    return f"the median label starts at x = {left:.0f} and is {width:.0f} px wide"


def _describe_label_files(pipeline: Pipeline) -> str:
    images, files = pipeline.dataset.split("train"), list(pipeline.directory.glob("*/labels/train/*.txt"))
    return f"{len(images)} training images have {len(files)} label files"


def _describe_colored_pixels(pipeline: Pipeline) -> str:
    images = pipeline.get_batch(0).images
    return f"{(images.amax(dim=1) > images.amin(dim=1)).sum()} pixels of the first batch have a color"


def _describe_image_indices(pipeline: Pipeline) -> str:
    expected_counts = [len(sample.class_ids) for sample in pipeline.select_samples(0)]
    image_indices = pipeline.get_batch(0).targets[:, 0].long()
    target_counts = image_indices.bincount(minlength=len(expected_counts)).numpy()
    correct_count = sum(target_counts == expected_counts)
    return f"{correct_count} of the first batch's {len(expected_counts)} images have the right target count"


def _describe_initial_objectness(pipeline: Pipeline) -> str:
    head = pipeline.build_network().head
    biases = head.get_parameter("m.0.bias").view(head.anchor_count, -1)
    return f"the new head's biases give P3 an objectness of {biases[:, 4].sigmoid().mean():.1%}"


def _describe_anchors(pipeline: Pipeline) -> str:
    width, height = pipeline.training.criterion.anchors_cells[0, 0].tolist()
    return f"the loss takes the 10×13 px anchor, at stride 8, as {width:g}×{height:g} cells"


def _describe_optimized_parameters(pipeline: Pipeline) -> str:
    network, _, optimizer, *_ = pipeline.training
    optimized_count = sum(
        parameter.numel() for group in optimizer.param_groups for parameter in group["params"]
    )
    total_count = sum(parameter.numel() for parameter in network.parameters())
    return f"the optimizer holds {optimized_count:,} of {total_count:,} parameters"


def _describe_peak_lr(pipeline: Pipeline) -> str:
    return f"the learning rate reaches {pipeline.training.lr_multipliers.max():.0%} of the base learning rate"


def _describe_leaked_images(pipeline: Pipeline) -> str:
    train_pixels = {image.read().tobytes() for image in pipeline.dataset.split("train")}
    is_leaked = [image.read().tobytes() in train_pixels for image in pipeline.dataset.split("val")]
    return f"{sum(is_leaked)} of the {len(is_leaked)} val images are also training images"


def _describe_low_scores(pipeline: Pipeline) -> str:
    """Validate the shipped model, so that the result is independent of how well `pipeline` trains."""
    detector = load_detector(DATA / "boards.pt")
    results = pipeline.validate(replace(detector, resize=RESIZE_CONFIG))
    has_low_scores = any((detections.scores < 0.1).any() for detections, _ in results)
    return f"boxes that score below 0.1 {'do' if has_low_scores else 'do not'} reach the mAP"


def _describe_residuals(pipeline: Pipeline) -> str:
    blocks = [block for block in pipeline.rebuilt_network.modules() if isinstance(block, Bottleneck)]
    residual_count = sum(block.residual for block in blocks)
    return f"{residual_count} of the exported network's {len(blocks)} bottlenecks have a residual"


def _describe_changed_tensors(pipeline: Pipeline) -> str:
    trained, rebuilt = pipeline.training.network.state_dict(), pipeline.rebuilt_network.state_dict()
    changed_count = sum(not torch.equal(trained[name], rebuilt[name]) for name in trained)
    return f"{changed_count} of the exported network's {len(trained)} tensors differ from the trained one's"


def _describe_white_pixel(pipeline: Pipeline) -> str:
    white = np.full((1, 1, 1, 3), 255, np.uint8)
    return f"a white pixel reaches the network as {pipeline.preprocess(white).max():g}"


def _describe_red_pixel(pipeline: Pipeline) -> str:
    red = np.array([[[[255, 0, 0]]]], np.uint8)
    return f"a red pixel reaches the network in channel {pipeline.preprocess(red).argmax()}"


def _describe_class_names(pipeline: Pipeline) -> str:
    return f"class 0 is {DEFECTS[0]!r} in training and {pipeline.app.names[0]!r} in the app"


def _describe_class_nms(pipeline: Pipeline) -> str:
    boxes_xyxy = np.array([[0.0, 0, 9, 9], [0, 0, 9, 9]])
    keep = pipeline.app.suppress(boxes_xyxy, np.array([0.9, 0.8]), np.array([0, 1]), 0.45, 100)
    return f"of two equal boxes with different classes, the app's NMS keeps {len(keep)}"


CAUSES = {
    "corners": Cause(
        "dataset",
        "The label files contain xyxy boxes instead of cxcywh",
        "01",
        "the labels would miss their objects, and the network would learn to miss them in the same way.",
        _describe_label_size,
    ),
    "first-dot": Cause(
        "dataset",
        "File names are truncated at their first dot",
        "01",
        "board3.0.png and board3.1.png would share one label file, and images would lose their labels.",
        _describe_label_files,
    ),
    "drawn-boxes": Cause(
        "batches",
        "Boxes are drawn into the training images",
        "03",
        "the batches would hold colored rectangles, which a network can learn to find instead of objects.",
        _describe_colored_pixels,
    ),
    "image-index": Cause(
        "batches",
        "Targets get the index of another image in the batch",
        "04",
        "the label files would be right, but a batch's boxes would be on the wrong images.",
        _describe_image_indices,
    ),
    "head-biases": Cause(
        "training",
        "The head's biases start at a constant, and not at the prior probability of an object",
        "06",
        "every prediction would start with a high objectness, so the first losses would be far too high.",
        _describe_initial_objectness,
    ),
    "anchor-units": Cause(
        "training",
        "The criterion gets anchor boxes in pixels instead of grid cells",
        "07",
        "there would be few positive samples, and the decoded boxes would be far too small.",
        _describe_anchors,
    ),
    "optimiser": Cause(
        "training",
        "The optimizer is given only some of the parameters",
        "09",
        "all three losses would start where the reference's do, and then hardly change.",
        _describe_optimized_parameters,
    ),
    "warm-up": Cause(
        "training",
        "The warm-up is longer than the run",
        "09",
        "the losses would fall much more slowly than the reference's, and the scores would stay low.",
        _describe_peak_lr,
    ),
    "leak": Cause(
        "evaluation",
        "Validation uses training images",
        "03, 04",
        "validation mAP would be much higher than the same model's mAP on new images.",
        _describe_leaked_images,
    ),
    "confidence-cut": Cause(
        "evaluation",
        "mAP is computed after a high confidence threshold",
        "10",
        "the precision-recall curves would stop early, so only the validation mAP would fall.",
        _describe_low_scores,
    ),
    "residuals": Cause(
        "export",
        "The network is rebuilt with residual connections in its neck",
        "06",
        "every weight would load correctly, but the file would compute a different function.",
        _describe_residuals,
    ),
    "batch-norm": Cause(
        "export",
        "A dummy input is run in training mode",
        "11",
        "BatchNorm's running statistics would change, and the file would be worse than the network.",
        _describe_changed_tensors,
    ),
    "pixel-range": Cause(
        "inference",
        "Pixels are not divided by 255",
        "11",
        "the file would be correct, but the app's boxes would be unrelated to the objects.",
        _describe_white_pixel,
    ),
    "bgr": Cause(
        "inference",
        "Red and blue are swapped",
        "11",
        "a model that relies on color would be worse, but these gray tiles would be unchanged.",
        _describe_red_pixel,
    ),
    "class-names": Cause(
        "inference",
        "The app has its own list of class names",
        "11",
        "the app's boxes and scores would be correct, but their class names would be wrong.",
        _describe_class_names,
    ),
    "nms-classes": Cause(
        "inference",
        "NMS ignores the class",
        "10",
        "of two overlapping objects of different classes, only one would be detected.",
        _describe_class_nms,
    ),
}


def show_causes() -> None:
    """Display `CAUSES` as a table."""
    rows = [
        f'| {cause.stage} | `"{name}"` | {cause.fault} | {cause.lesson} |' for name, cause in CAUSES.items()
    ]
    table = ["| Stage | Name | Fault | Lesson |", "|---|---|---|---|", *rows]
    show_markdown("\n".join(table))
