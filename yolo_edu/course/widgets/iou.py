"""The IoU widget: the four IoU regression losses of a predicted box, and their gradients."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from torch import Tensor

from yolo_edu.course.widgets.interactive import (
    InteractiveWidget,
    create_slider,
    format_paragraphs,
    format_table,
)
from yolo_edu.ops.boxes import cxcywh_to_xyxy
from yolo_edu.ops.iou import compute_ciou, compute_diou, compute_giou, compute_iou
from yolo_edu.plots.style import plot_box, subplots
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import BLUE, GRAY, SKY, VERMILION

IouFunction = Callable[[Tensor, Tensor], Tensor]

IOU_FUNCTIONS: dict[str, IouFunction] = {
    "IoU": compute_iou,
    "GIoU": compute_giou,
    "DIoU": compute_diou,
    "CIoU": compute_ciou,
}
TARGET_CXCYWH = torch.tensor([8, 6, 4, 4], dtype=torch.float64)
WIDTH, HEIGHT = 16, 12
GRADIENT_TOLERANCE = 1e-6  # smaller gradients are rounding errors


def show_iou_widget() -> None:
    """Show each IoU loss and its gradient for a movable predicted box and a fixed target box."""
    build_iou_widget().show()


def build_iou_widget() -> InteractiveWidget:
    figure, (box_panels, loss_panels) = subplots(
        2, len(IOU_FUNCTIONS), size=(9, 4.1), sharex=True, sharey="row", height_ratios=(3, 2)
    )
    for box_axes, loss_axes in zip(box_panels, loss_panels, strict=True):
        plot_box(
            box_axes, cxcywh_to_xyxy(TARGET_CXCYWH).tolist(), color=SKY, fill=True, alpha=0.6, linewidth=0
        )
        box_axes.set(
            xlim=(0, WIDTH), ylim=(HEIGHT, 0), aspect="equal", yticks=range(0, HEIGHT + 1, 4), title="loss"
        )
        box_axes.spines[:].set(visible=True, color=GRAY)
        loss_axes.set(ylim=(0, 2), xticks=range(0, WIDTH + 1, 4), xlabel="predicted center x")
    box_panels[0].set_ylabel("y")
    loss_panels[0].set_ylabel("loss")
    legend_handles = [
        Patch(color=SKY, alpha=0.6, label="target"),
        Line2D([], [], color=VERMILION, label="prediction"),
        Line2D([], [], color="black", linewidth=1, linestyle="--", label="after one gradient descent step"),
        Line2D([], [], color=BLUE, label="loss by center x"),
    ]
    figure.legend(handles=legend_handles, loc="outside lower center", ncols=len(legend_handles))
    controls = {
        "x": create_slider("Predicted center x", 13, 1, WIDTH - 1, 0.25),
        "y": create_slider("Predicted center y", 3.5, 1, HEIGHT - 1, 0.25),
        "width": create_slider("Predicted width", 3, 1, 10, 0.25),
        "height": create_slider("Predicted height", 5, 1, 10, 0.25),
    }
    alt = (
        "A prediction apart from its target. The IoU loss is flat there; GIoU, DIoU and CIoU pull it closer."
    )
    return InteractiveWidget("iou", figure, partial(draw_frame, box_panels, loss_panels), controls, alt=alt)


def compute_loss(iou_function: IouFunction, predictions_cxcywh: Tensor) -> Tensor:
    return 1 - iou_function(cxcywh_to_xyxy(predictions_cxcywh), cxcywh_to_xyxy(TARGET_CXCYWH))


def draw_frame(
    box_panels: Sequence[Axes], loss_panels: Sequence[Axes], x: float, y: float, width: float, height: float
) -> str:
    prediction = torch.tensor([x, y, width, height], dtype=torch.float64, requires_grad=True)
    shifted = prediction.detach().repeat(8 * WIDTH + 1, 1)
    shifted[:, 0] = torch.linspace(0, WIDTH, len(shifted))
    rows = []
    for box_axes, loss_axes, (name, iou_function) in zip(
        box_panels, loss_panels, IOU_FUNCTIONS.items(), strict=True
    ):
        with torch.enable_grad():  # even if the learner has disabled autograd
            loss = compute_loss(iou_function, prediction)
            gradient = torch.autograd.grad(loss, prediction)[0].numpy()
        gradient[abs(gradient) < GRADIENT_TOLERANCE] = 0
        box_axes.set_title(f"1 − {name} = {loss.item():.3f}")
        plot_gradient_step(box_axes, prediction.detach().numpy(), gradient)
        loss_axes.plot(shifted[:, 0], compute_loss(iou_function, shifted), color=BLUE)
        loss_axes.plot(x, loss.item(), "o", color=VERMILION, clip_on=False)
        derivatives = (
            f"{derivative:+.4f}".replace("-", "−") if derivative else "0" for derivative in gradient
        )
        rows.append((f"1 − {name}", f"{loss.item():.3f}", *derivatives, describe_step(gradient)))
    header = "Loss", "Value", "∂/∂x", "∂/∂y", "∂/∂width", "∂/∂height", "The prediction would"
    return format_table(header, rows) + format_paragraphs(
        "The target is {2:g}×{3:g}, with its center at ({0:g}, {1:g}). ".format(*TARGET_CXCYWH.tolist())
        + "The four partial derivatives are the gradient. Each step drawn goes against it, with length 1."
    )


def plot_gradient_step(axes: Axes, prediction_cxcywh: Floats, gradient: Floats) -> None:
    """Plot the prediction, the box after a unit step against `gradient`, and the direction of its center."""
    plot_box(axes, cxcywh_to_xyxy(prediction_cxcywh), color=VERMILION)
    if not gradient.any():
        axes.text(0.4, HEIGHT - 0.5, "no gradient", weight="bold")
        return
    updated = prediction_cxcywh - gradient / np.linalg.norm(gradient)
    plot_box(axes, cxcywh_to_xyxy(updated), color="black", linewidth=1, linestyle="--")
    if gradient[:2].any():
        direction = -2.5 * gradient[:2] / np.linalg.norm(gradient[:2])
        axes.arrow(
            *prediction_cxcywh[:2],
            *direction,
            width=0.08,
            head_width=0.55,
            color="black",
            length_includes_head=True,
        )


def describe_step(gradient: Floats) -> str:
    """Describe how a step against `gradient` (x, y, width, height) changes the box."""
    actions = (
        ("move left", "move right"),
        ("move up", "move down"),
        ("narrow", "widen"),
        ("shorten", "grow taller"),
    )
    moves = [
        decrease if derivative > 0 else increase
        for derivative, (decrease, increase) in zip(gradient, actions, strict=True)
        if derivative
    ]
    return ", ".join(moves) or "not change"
