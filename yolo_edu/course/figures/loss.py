"""Lesson 08's figures."""

from collections.abc import Callable, Mapping, Sequence

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from yolo_edu.course.figures.batches import convert_to_sample
from yolo_edu.course.figures.common.diagrams import plot_outlined_node
from yolo_edu.course.figures.common.scenes import plot_ground_truth, plot_outlines
from yolo_edu.dataloader.batch import Batch
from yolo_edu.ops.boxes import xyxy_to_cxcywh
from yolo_edu.plots.style import plot_box, plot_boxes, plot_image, subplots
from yolo_edu.structures import Detections
from yolo_edu.utils.palette import BLUE, GRAY, GREEN, ORANGE, PURPLE, VERMILION

IouFunction = Callable[[Tensor, Tensor], Tensor]
TERM_COLORS = {"box": BLUE, "objectness": VERMILION, "class": GREEN}


def plot_box_pair(axes: Axes, prediction_xyxy: Tensor, target_xyxy: Tensor, title: str = "") -> None:
    """Plot a filled target box and an outlined predicted box, with y pointing down."""
    plot_ground_truth(axes, [target_xyxy.tolist()], label="target")
    plot_box(axes, prediction_xyxy.tolist(), color=VERMILION, label="prediction")
    axes.autoscale()
    axes.yaxis.set_inverted(True)
    axes.set(title=title, aspect="equal")


def plot_predictions(predictions_xyxy: Mapping[str, Tensor], target_xyxy: Tensor) -> Figure:
    """Plot each of `predictions_xyxy` with the same target, at the same scale."""
    figure, axes_row = subplots(1, len(predictions_xyxy), size=(9, 2.2), sharex=True, sharey=True)
    for axes, (title, prediction) in zip(axes_row, predictions_xyxy.items(), strict=True):
        plot_box_pair(axes, prediction, target_xyxy, title)
    axes_row[0].set(xlim=(0, 16), ylim=(9, 0), xticks=range(0, 17, 4), yticks=range(0, 9, 4))
    figure.legend(*axes_row[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def plot_iou_variants(prediction_xyxy: Tensor, target_xyxy: Tensor, thin_xyxy: Tensor) -> Figure:
    """Plot what each IoU variant measures. `thin_xyxy` has the target's center but not its shape."""
    figure, axes_row = subplots(1, 4, size=(9, 2.9), sharex=True, sharey=True)
    iou_axes, giou_axes, diou_axes, ciou_axes = axes_row
    pair = torch.stack([prediction_xyxy, target_xyxy])
    minimums, maximums = pair.amin(dim=0).tolist(), pair.amax(dim=0).tolist()
    enclosing = [*minimums[:2], *maximums[2:]]

    plot_box_pair(iou_axes, prediction_xyxy, target_xyxy, "IoU\nthe intersection")
    plot_box(iou_axes, [*maximums[:2], *minimums[2:]], color="black", hatch="///", linewidth=0)

    plot_box(giou_axes, enclosing, color="black", hatch="///", linewidth=1)
    plot_outlines(giou_axes, pair.tolist(), color="white", fill=True, linewidth=0)
    plot_box_pair(giou_axes, prediction_xyxy, target_xyxy, "GIoU\nthe empty area")

    plot_box_pair(diou_axes, prediction_xyxy, target_xyxy, "DIoU\nthe center distance")
    plot_box(diou_axes, enclosing, color="black", linewidth=1)
    diou_axes.plot(enclosing[::2], enclosing[:0:-2], ":", color="black", linewidth=1.2)
    centers = xyxy_to_cxcywh(pair)[:, :2]
    diou_axes.plot(*centers.T, "o-", color="black", markersize=4)
    diou_axes.annotate("ρ", centers.mean(dim=0).tolist(), (-2, -15), textcoords="offset points", size=12)
    diou_axes.annotate("d", enclosing[2:0:-1], (-30, -13), textcoords="offset points", size=12)

    plot_box_pair(ciou_axes, thin_xyxy, target_xyxy, "CIoU\nthe diagonals' angles too")
    for box, color in ((target_xyxy, BLUE), (thin_xyxy, VERMILION)):
        ciou_axes.plot(box[::2], box[1::2], "--", color=color)
    ciou_axes.set(xlim=(0, 9), ylim=(8, 0), xticks=range(0, 9, 2), yticks=range(0, 9, 2))
    return figure


def plot_trajectories(trajectories_xyxy: Mapping[str, Tensor], target_xyxy: Tensor) -> Figure:
    """Plot a predicted box's trajectory, of shape (steps, 4), under gradient descent on each loss."""
    figure, axes_row = subplots(1, len(trajectories_xyxy), size=(9, 2.6), sharex=True, sharey=True)
    for axes, (name, trajectory) in zip(axes_row, trajectories_xyxy.items(), strict=True):
        plot_outlines(axes, trajectory[:: len(trajectory) // 12].tolist(), color=GRAY, linewidth=0.7)
        plot_box_pair(axes, trajectory[-1], target_xyxy, f"1 − {name}")
    return figure


def plot_objectness_targets(boxes_xyxy: Tensor, target_xyxy: Tensor, ciou_values: Tensor) -> Figure:
    """Plot three positives of one object, and their objectness targets: constant 1, or their CIoU."""
    figure, (box_axes, *bar_panels) = subplots(1, 3, size=(9, 2.9))
    letters, colors = list("ABC"), [ORANGE, GREEN, PURPLE]
    plot_ground_truth(box_axes, [target_xyxy.tolist()])
    for box, letter, color in zip(boxes_xyxy.tolist(), letters, colors, strict=True):
        plot_box(box_axes, box, letter, color)
    box_axes.set(
        title="three positive samples",
        xlim=(1, 7.3),
        ylim=(7, 0.7),
        aspect="equal",
        xticks=[],
        yticks=[],
    )
    targets = {"target 1: equal scores": torch.ones(3), "target CIoU: B is highest": ciou_values}
    for axes, (title, target) in zip(bar_panels, targets.items(), strict=True):
        axes.bar_label(axes.bar(letters, target, color=colors), fmt="%.2f")
        axes.set(title=title, ylabel="objectness", ylim=(0, 1.15))
    return figure


def plot_level_weights(prediction_counts: Tensor, balance: Tensor) -> Figure:
    """Plot each level's prediction count, and one prediction's weight without and with `balance`."""
    figure, axes_row = subplots(1, 3, size=(9, 2.8))
    panels = {
        "predictions in the level": prediction_counts,
        "weight of one prediction": prediction_counts[0] / prediction_counts,
        "with the balance 4, 1, 0.4": balance / prediction_counts / (balance[0] / prediction_counts[0]),
    }
    for axes, (title, values) in zip(axes_row, panels.items(), strict=True):
        axes.bar_label(axes.bar(["P3", "P4", "P5"], values, color=BLUE), fmt="{:,g}")
        axes.set(title=title, yticks=[])
        axes.margins(y=0.15)
        axes.spines["left"].set_visible(False)
    axes_row[2].set_ylim(axes_row[1].get_ylim())
    return figure


def plot_loss_diagram() -> Figure:
    """Plot which outputs feed each loss term, what the term is averaged over, and its gain."""
    figure, axes = subplots(size=(9, 3.2))
    columns = {
        "box": ("x, y, width, height", "1 − CIoU with the target\nmean over positive samples", "× 0.05"),
        "objectness": (
            "objectness",
            "BCE, target CIoU or 0\nmean over all predictions",
            "× 1 × the balance (4, 1 or 0.4)",
        ),
        "class": ("one logit per class", "BCE, one-hot target\nmean over positive samples, classes", "× 0.5"),
    }

    for x, (term, texts) in enumerate(columns.items()):
        axes.plot([x, x, x, 1], [0, 2, 2.5, 3], color=TERM_COLORS[term])
        for y, text in enumerate(texts):
            plot_outlined_node(axes, x, y, text, TERM_COLORS[term], size=10)
    plot_outlined_node(axes, 1, 3, "total loss: the sum of three terms over three levels", "black", size=10)
    axes.set(xlim=(-0.5, 2.5), ylim=(3.3, -0.3), title="one prediction's logits")
    axes.set_axis_off()
    return figure


def plot_loss_history(terms: Tensor) -> Figure:
    """Plot the box, objectness and class losses by step. `terms` is (steps, 3)."""
    figure, axes_row = subplots(1, 3, size=(9, 2.5))
    for axes, (name, color), values in zip(axes_row, TERM_COLORS.items(), terms.T, strict=True):
        axes.plot(values, color=color)
        axes.set(title=name, xlabel="step", ylim=(0, None))
    return figure


def plot_targets_and_detections(
    batch: Batch, detections_by_image: Sequence[Detections], names: Sequence[str]
) -> Figure:
    """Plot each image of `batch` twice: with its targets, and with its detections."""
    figure, axes_row = subplots(1, 2 * len(detections_by_image), size=(9, 2.7))
    for index, detections in enumerate(detections_by_image):
        image, boxes, class_ids = convert_to_sample(batch.images, batch.targets, index)
        target_axes, detection_axes = axes_row[2 * index : 2 * index + 2]
        plot_image(target_axes, image, "ground truth")
        plot_boxes(target_axes, boxes, class_ids, names)
        plot_image(detection_axes, image, "detections")
        plot_boxes(detection_axes, detections.boxes_xyxy, detections.class_ids, scores=detections.scores)
    return figure
