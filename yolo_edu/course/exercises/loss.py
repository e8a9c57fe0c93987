"""Lesson 08's exercises: IoU, CIoU with its gradient, and the loss of one detection level."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from yolo_edu.course.checker.compare import convert_to_array
from yolo_edu.course.checker.exercise import Case, Exercise, Mistake
from yolo_edu.course.figures.loss import plot_box_pair
from yolo_edu.course.project.reference.loss import box_ciou, compute_level_loss
from yolo_edu.loss.criterion import YoloLoss, build_objectness_targets, compute_bce_loss
from yolo_edu.model.head import decode_box
from yolo_edu.ops.boxes import compute_area, cxcywh_to_xyxy, xyxy_to_xywh
from yolo_edu.ops.iou import compute_ciou, compute_diou, compute_intersection, compute_iou
from yolo_edu.utils.palette import BLUE

# IoU


def box_iou(a: Tensor, b: Tensor) -> Tensor:
    top_left, bottom_right = torch.maximum(a[:, :2], b[:, :2]), torch.minimum(a[:, 2:], b[:, 2:])
    intersection = (bottom_right - top_left).clamp(min=0).prod(dim=1)
    area_a, area_b = (a[:, 2:] - a[:, :2]).prod(dim=1), (b[:, 2:] - b[:, :2]).prod(dim=1)
    return intersection / (area_a + area_b - intersection)


def _compute_iou_without_clamp(a: Tensor, b: Tensor) -> Tensor:
    intersection = (torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2])).prod(dim=1)
    return intersection / (compute_area(a) + compute_area(b) - intersection)


def _compute_iou_with_clamped_area(a: Tensor, b: Tensor) -> Tensor:
    intersection = (
        (torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2])).prod(dim=1).clamp(min=0)
    )
    return intersection / (compute_area(a) + compute_area(b) - intersection)


def _compute_iou_with_corners_as_size(a: Tensor, b: Tensor) -> Tensor:
    intersection = compute_intersection(a, b)
    return intersection / (a[:, 2] * a[:, 3] + b[:, 2] * b[:, 3] - intersection)


def _build_pair_case(*prediction: float) -> Case:
    description = f"the prediction {prediction} and the target (2, 2, 6, 6)"
    return Case(description, (torch.tensor([prediction]).float(), torch.tensor([[2.0, 2, 6, 6]])))


def _generate_pairs_case(generator: np.random.Generator) -> Case:
    count = int(generator.integers(2, 7))
    corner, size = generator.uniform(-1, 4, (2, count, 2)), generator.uniform(1, 6, (2, count, 2))
    boxes = torch.tensor(np.concatenate([corner, corner + size], axis=-1)).float()
    return Case(f"{count} pairs of boxes at once", (boxes[0], boxes[1]))


def _plot_iou(axes: Axes, values: Tensor, a: Tensor, b: Tensor) -> None:
    plot_box_pair(axes, a[0], b[0])
    axes.set_xlabel(f"first pair: {convert_to_array(values)[0]:.3f}")


IOU = Exercise(
    title="IoU",
    difficulty="easy",
    minutes=7,
    hints=[
        "The intersection starts at the larger left and top, and ends at the smaller right and bottom.",
        "torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2]) is its width and height. "
        "Clamp both at 0, then multiply them.",
    ],
    solution=box_iou,
    references=[compute_iou],
    mistakes=[
        Mistake(
            "the intersection counted twice",
            lambda a, b: compute_intersection(a, b) / (compute_area(a) + compute_area(b)),
            "Both areas include it, so subtract it once to get the union.",
        ),
        Mistake(
            "a negative intersection",
            _compute_iou_without_clamp,
            "Disjoint boxes have no intersection: clamp at 0.",
        ),
        Mistake(
            "clamping the area and not its sides",
            _compute_iou_with_clamped_area,
            "A negative width times a negative height is positive. Clamp first, then multiply.",
        ),
        Mistake(
            "corners used as a size",
            _compute_iou_with_corners_as_size,
            "A box's width is its right minus its left.",
        ),
    ],
    worked=[
        _build_pair_case(4, 3, 8, 7),
        _build_pair_case(7, 3, 11, 7),
        _build_pair_case(7, 7, 9, 9),
        _build_pair_case(2, 2, 6, 6),
    ],
    generate=_generate_pairs_case,
    draw=_plot_iou,
    tolerance=1e-4,
)

# CIoU


def _compute_ciou_variant(a: Tensor, b: Tensor, *, epsilon: float = 1e-7, detach: bool = True) -> Tensor:
    angle_a, angle_b = (torch.atan2(*xyxy_to_xywh(boxes)[:, 2:].T) for boxes in (a, b))
    v = 4 / math.pi**2 * (angle_a - angle_b) ** 2
    alpha = v / (1 - compute_iou(a, b) + v + epsilon)
    return compute_diou(a, b) - (alpha.detach() if detach else alpha) * v


def _compute_ciou_without_height_epsilon(a: Tensor, b: Tensor) -> Tensor:
    angle_a, angle_b = (torch.atan(torch.div(*xyxy_to_xywh(boxes)[:, 2:].T)) for boxes in (a, b))
    v = 4 / math.pi**2 * (angle_a - angle_b) ** 2
    return compute_diou(a, b) - (v / (1 - compute_iou(a, b) + v + 1e-7)).detach() * v


def _compute_ciou_with_unsquared_distance(a: Tensor, b: Tensor) -> Tensor:
    penalty = compute_iou(a, b) - compute_diou(a, b)
    return box_ciou(a, b) + penalty - (penalty + 1e-12).sqrt()


class _CiouWithGradient(NamedTuple):
    CIoU: Tensor
    gradient: Tensor


def _run_with_gradient(iou_function: Callable[[Tensor, Tensor], Any], a: Tensor, b: Tensor) -> Any:
    predictions = a.clone().requires_grad_()
    values = iou_function(predictions, b)
    if values is None:
        return None
    gradient = torch.zeros_like(a)
    if isinstance(values, Tensor) and values.requires_grad:
        gradient = torch.autograd.grad(values.sum(), predictions)[0]
    return _CiouWithGradient(
        values, gradient * (a != b)
    )  # where two edges coincide, any subgradient is valid


def _plot_ciou(axes: Axes, result: _CiouWithGradient, a: Tensor, b: Tensor) -> None:
    if len(a):
        _plot_iou(axes, result.CIoU, a, b)
        corners, corner_gradients = a[0].view(2, 2), result.gradient[0].view(2, 2)
        axes.quiver(*corners.T, *corner_gradients.T, angles="xy", scale_units="xy", scale=0.12, width=0.012)
        axes.margins(0.2)
        axes.set_xlabel(f"{axes.get_xlabel()}; arrows: the gradient")


CIOU = Exercise(
    title="CIoU",
    part="ciou",
    difficulty="hard",
    minutes=15,
    hints=[
        "Compute DIoU first: for the first input it is 0.149. Both boxes are square, so v is 0.",
        "The enclosing box extends from the smaller left and top to the larger right and bottom. d² is its "
        "width squared plus its height squared, so you need no square root.",
        "Use torch.atan(width / (height + 1e-7)) for each box. "
        "Then alpha = (v / (1 - iou + v + 1e-7)).detach().",
    ],
    solution=box_ciou,
    references=[compute_ciou],
    mistakes=[
        Mistake("the loss in place of the CIoU", lambda a, b: 1 - box_ciou(a, b), "Remove the `1 -`."),
        Mistake("no aspect ratio penalty", compute_diou, "This is DIoU. Now subtract alpha * v."),
        Mistake(
            "a distance that is not squared",
            _compute_ciou_with_unsquared_distance,
            "The penalty is ρ² / d², not ρ / d.",
        ),
        Mistake(
            "a gradient through alpha",
            partial(_compute_ciou_variant, detach=False),
            "Your values are right. But alpha must be a constant in backpropagation: .detach() it.",
        ),
        Mistake(
            "0 / 0 for a perfect prediction",
            partial(_compute_ciou_variant, epsilon=0),
            "That gives NaN, not a number, which spreads to every weight. Add 1e-7 to alpha's denominator.",
        ),
        Mistake(
            "dividing by a height of 0",
            _compute_ciou_without_height_epsilon,
            "A predicted height can be 0, and the gradient is then NaN. Add 1e-7 to each height.",
        ),
    ],
    worked=[
        _build_pair_case(4, 3, 8, 7),
        _build_pair_case(3, 1, 5, 7),
        _build_pair_case(7, 3, 11, 5),
        _build_pair_case(2, 2, 6, 6),
        _build_pair_case(7, 8, 9, 8),
        Case("a level with no positive samples, so no boxes", (torch.zeros(0, 4), torch.zeros(0, 4))),
    ],
    generate=_generate_pairs_case,
    run=_run_with_gradient,
    draw=_plot_ciou,
    tolerance=1e-4,
)

# The loss of one level

_TERM_NAMES = ("box loss", "objectness loss", "class loss")
_INPUT_DEVICE = "that of logits"
Indices = tuple[Tensor, ...]


def _compute_faulty_loss(
    fault: str,
    logits: Tensor,
    indices: Indices,
    anchors_cells: Tensor,
    boxes_cells: Tensor,
    class_ids: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `compute_level_loss`, but with the mistake that `fault` names."""
    predictions = logits[indices]
    boxes = decode_box(predictions[:, :4], anchors_cells), boxes_cells
    ciou = box_ciou(*(boxes if fault == "cxcywh" else map(cxcywh_to_xyxy, boxes)))
    scores = ciou if fault == "attached" else ciou.detach()
    scores = scores if fault == "negative" else scores.clamp(min=0)
    targets = torch.zeros(logits.shape[:4], device="cpu" if fault == "cpu" else logits.device)
    targets[indices] = torch.ones_like(scores) if fault == "one" else scores
    objectness_pair = (predictions[:, 4], scores) if fault == "positives" else (logits[..., 4], targets)
    class_pair = predictions[:, 5:], one_hot(class_ids, logits.shape[-1] - 5).float()
    objectness, classes = (
        binary_cross_entropy_with_logits(inputs.sigmoid() if fault == "sigmoid" else inputs, labels)
        for inputs, labels in (objectness_pair, class_pair)
    )
    return (ciou if fault == "ciou" else 1 - ciou).mean(), objectness, classes


def _check_device(function: Callable[..., Any], logits: Tensor, indices: Indices, *others: Tensor) -> str:
    """Run `function` on the meta device, which rejects CPU tensors as a GPU does."""
    try:
        function(
            logits.to("meta"), tuple(index.to("meta") for index in indices), *(t.to("meta") for t in others)
        )
    except Exception as error:  # meta tensors have no values, so correct code can raise other errors
        if "device" in str(error) and "cpu" in str(error):
            return "always the CPU"
    return _INPUT_DEVICE


@torch.enable_grad()
def _run_level_loss(function: Callable[..., Any], logits: Tensor, indices: Indices, *others: Tensor) -> Any:
    leaf_logits = logits.clone().requires_grad_()
    terms = function(leaf_logits, indices, *others)
    if terms is None:
        return None
    if not isinstance(terms, tuple | list) or len(terms) != len(_TERM_NAMES):
        raise TypeError(f"the result must be a tuple of 3 tensors ({', '.join(_TERM_NAMES)})")
    result = dict(zip(_TERM_NAMES, terms, strict=True))
    if not len(indices[0]):
        return {"objectness loss": result["objectness loss"]}
    gradient = torch.zeros_like(logits)
    if all(isinstance(term, Tensor) and term.requires_grad for term in terms):
        gradient = torch.autograd.grad([term.sum() for term in terms], leaf_logits)[0]
    device = _check_device(function, logits, indices, *others)
    return result | {"gradient with respect to logits": gradient, "device for new tensors": device}


def _generate_level_loss_case(generator: np.random.Generator, count: int = 6) -> Case:
    shape, class_count = (2, 3, 3, 4), int(generator.integers(2, 5))
    indices = np.unravel_index(generator.choice(math.prod(shape), count, replace=False), shape)
    logits, anchors_cells, boxes_cells = (
        torch.tensor(values).float()
        for values in (
            generator.normal(0, 1.5, (*shape, 5 + class_count)),
            generator.uniform(0.5, 3, (count, 2)),
            generator.uniform((-0.5, -0.5, 0.5, 0.5), (1.5, 1.5, 4, 4), (count, 4)),
        )
    )
    class_ids = torch.tensor(generator.integers(0, class_count, count))
    return Case(
        f"logits of shape {tuple(logits.shape)} with {count} positive samples",
        (logits, tuple(map(torch.tensor, indices)), anchors_cells, boxes_cells, class_ids),
    )


def _plot_terms(axes: Axes, result: dict[str, Any], *arguments: Any) -> None:
    terms = {name: float(convert_to_array(result[name])) for name in _TERM_NAMES if name in result}
    axes.bar_label(axes.bar(list(terms), list(terms.values()), color=BLUE), fmt="%.3f")
    axes.margins(y=0.15)


_LEVEL_FAULTS = {
    "ciou": ("the CIoU in place of the loss", "The box loss is the mean of 1 - CIoU."),
    "cxcywh": ("boxes not converted to corners", "box_ciou expects xyxy. Call cxcywh_to_xyxy on both."),
    "one": ("an objectness target of 1", "A positive sample's target is the CIoU of its predicted box."),
    "negative": ("an objectness target below 0", "CIoU can be negative, so use .clamp(min=0)."),
    "positives": (
        "no loss for negative samples",
        "The objectness loss is a mean over all of logits[..., 4].",
    ),
    "sigmoid": ("the sigmoid applied twice", "binary_cross_entropy_with_logits applies it. Pass the logits."),
    "attached": (
        "an objectness target that is not detached",
        "The network could then reduce this loss by predicting worse boxes. Use .detach() on the CIoU.",
    ),
    "cpu": ("a tensor created on the CPU", "That fails on a GPU. Use torch.zeros_like(logits[..., 4])."),
}

LEVEL_LOSS = Exercise(
    title="The loss of one level",
    part="loss",
    difficulty="hard",
    minutes=20,
    hints=[
        "predictions = logits[indices] is (M, 5 + classes). Columns 0 to 3 are the box, and 5 onwards the "
        "classes.",
        "With s = predictions[:, :4].sigmoid(), the boxes are "
        "torch.cat([2 * s[:, :2] - 0.5, (2 * s[:, 2:]) ** 2 * anchors_cells], dim=1).",
        "The objectness targets have the shape of logits[..., 4]. Assign ciou.detach().clamp(min=0) at "
        "`indices`. The class targets are one_hot(class_ids, logits.shape[-1] - 5).float().",
    ],
    solution=compute_level_loss,
    references=[YoloLoss],
    mistakes=[
        Mistake(name, partial(_compute_faulty_loss, fault), advice)
        for fault, (name, advice) in _LEVEL_FAULTS.items()
    ],
    worked=[_generate_level_loss_case(np.random.default_rng(count), count) for count in (2, 8, 0)],
    generate=_generate_level_loss_case,
    generated_count=3,
    run=_run_level_loss,
    draw=_plot_terms,
    tolerance=1e-4,
)

# The objectness targets


def make_objectness_targets(
    logits: Tensor, image_index: Tensor, anchor_index: Tensor, cell_xy: Tensor, ciou_values: Tensor
) -> Tensor:
    targets = torch.zeros_like(logits[..., 4])
    column, row = cell_xy[:, 0], cell_xy[:, 1]
    targets[image_index, anchor_index, row, column] = ciou_values.detach().clamp(min=0)
    return targets


def _make_targets_from_wrong_axis(logits: Tensor, *positives: Tensor) -> Tensor:
    return make_objectness_targets(logits.movedim(2, -1), *positives)


def _make_targets_with_swapped_cell(
    logits: Tensor, image_index: Tensor, anchor_index: Tensor, cell_xy: Tensor, ciou_values: Tensor
) -> Tensor:
    return make_objectness_targets(logits, image_index, anchor_index, cell_xy.flip(1), ciou_values)


def _make_targets_in_first_image(logits: Tensor, image_index: Tensor, *others: Tensor) -> Tensor:
    return make_objectness_targets(logits, 0 * image_index, *others)


def _build_targets_variant(transform: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    """Return an answer that writes `transform(ciou_values)` at the correct indices."""

    def make_targets(
        logits: Tensor, image_index: Tensor, anchor_index: Tensor, cell_xy: Tensor, ciou_values: Tensor
    ) -> Tensor:
        return torch.zeros_like(logits[..., 4]).index_put(
            (image_index, anchor_index, *cell_xy.flip(1).T), transform(ciou_values)
        )

    return make_targets


def _run_targets(function: Callable[..., Any], *arguments: Tensor) -> Any:
    targets = function(*arguments[:-1], arguments[-1].clone().requires_grad_())
    if targets is None:
        return None
    requires_grad = isinstance(targets, Tensor) and targets.requires_grad
    return {"target": targets, "autograd graph": "attached" if requires_grad else "detached"}


def _build_targets_case(
    shape: tuple[int, int, int, int], indices: list[list[int]], ciou_values: list[float]
) -> Case:
    """Build a case in which each of `indices` is a positive's (image, anchor, row, column)."""
    image_index, anchor_index, row, column = torch.tensor(indices).T
    logits, cell_xy = torch.zeros(*shape, 7), torch.stack([column, row], dim=1)
    description = f"a level of shape {tuple(logits.shape)} with positives at cell_xy {cell_xy.tolist()}"
    return Case(description, (logits, image_index, anchor_index, cell_xy, torch.tensor(ciou_values)))


def _generate_targets_case(generator: np.random.Generator) -> Case:
    shape = (2, 3, int(generator.integers(3, 9)), int(generator.integers(3, 9)))
    indices = np.unravel_index(generator.choice(math.prod(shape), 4, replace=False), shape)
    return _build_targets_case(shape, np.transpose(indices).tolist(), generator.uniform(-0.3, 1, 4).tolist())


def _plot_objectness(axes: Axes, result: dict[str, Any], *arguments: Any) -> None:
    grids = np.hstack(list(convert_to_array(result["target"].sum(dim=1))))
    axes.imshow(grids, vmin=0, vmax=1)
    for row, column in np.argwhere(grids).tolist():
        background = {"facecolor": "white", "linewidth": 0, "pad": 1}
        axes.text(column, row, f"{grids[row, column]:.1f}", ha="center", va="center", size=8, bbox=background)
    axes.set(xlabel="images side by side, summed over anchors", xticks=[], yticks=[])


OBJECTNESS = Exercise(
    retired=True,
    title="The objectness targets",
    difficulty="medium",
    minutes=8,
    hints=[
        "Start from torch.zeros_like(logits[..., 4]): all but the positives are background.",
        "Assign to targets[image_index, anchor_index, row, column]. x is the column, and y the row.",
    ],
    solution=make_objectness_targets,
    references=[build_objectness_targets],
    mistakes=[
        Mistake(
            "the fields before the grid",
            _make_targets_from_wrong_axis,
            "The 5 + classes fields are the last axis: logits[..., 4], not logits[:, :, 4].",
        ),
        Mistake(
            "column before row",
            _make_targets_with_swapped_cell,
            "cell_xy is (x, y), but a grid is indexed [row, column].",
        ),
        Mistake(
            "the image index ignored",
            _make_targets_in_first_image,
            "Each positive has its own index in the batch.",
        ),
        Mistake(
            "a target of 1", _build_targets_variant(torch.ones_like), "A positive's target is its box's CIoU."
        ),
        Mistake(
            "a target below 0",
            _build_targets_variant(Tensor.detach),
            "CIoU can be negative, and a probability cannot.",
        ),
        Mistake(
            "a target that is not detached",
            _build_targets_variant(lambda ciou_values: ciou_values.clamp(min=0)),
            "The network could then lower this loss by predicting worse boxes. Use ciou_values.detach().",
        ),
    ],
    worked=[
        _build_targets_case((1, 3, 5, 5), [[0, 0, 1, 3], [0, 0, 1, 2], [0, 1, 2, 3]], [0.9, 0.6, 0.4]),
        _build_targets_case((2, 3, 5, 6), [[1, 2, 0, 4], [0, 0, 3, 1]], [0.7, -0.2]),
    ],
    generate=_generate_targets_case,
    run=_run_targets,
    draw=_plot_objectness,
)

# Focal loss


def focal_loss(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    p = logits.sigmoid()
    error = targets * (1 - p) + (1 - targets) * p
    weight = 0.25 * targets + 0.75 * (1 - targets)
    return weight * error**gamma * binary_cross_entropy_with_logits(logits, targets, reduction="none")


def _compute_focal_with_double_sigmoid(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    correct_bce, faulty_bce = (
        binary_cross_entropy_with_logits(inputs, targets, reduction="none")
        for inputs in (logits, logits.sigmoid())
    )
    return focal_loss(logits, targets, gamma) / correct_bce * faulty_bce


def _compute_focal_with_mean_bce(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    bce = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return focal_loss(logits, targets, gamma) / bce * compute_bce_loss(logits, targets)


def _compute_focal_with_inverted_factor(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    p = logits.sigmoid()
    return focal_loss(logits, targets, 0) * (targets * p + (1 - targets) * (1 - p)) ** gamma


def _compute_focal_without_sigmoid(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    return focal_loss(logits, targets, 0) * (targets * (1 - logits) + (1 - targets) * logits) ** gamma


def _generate_focal_case(generator: np.random.Generator) -> Case:
    logits, targets = generator.normal(0, 2, 8), generator.uniform(-1, 1, 8).clip(min=0)
    gamma = float(generator.choice([0.5, 1.5, 2]))
    arguments = torch.tensor(logits).float(), torch.tensor(targets).float(), gamma
    return Case(f"8 logits with targets between 0 and 1, and gamma {gamma}", arguments)


def _plot_losses(axes: Axes, losses: Tensor, *arguments: Any) -> None:
    axes.bar_label(axes.bar(range(len(losses)), convert_to_array(losses), color=BLUE), fmt="%.3f", size=8)
    axes.set(xlabel="prediction", ylabel="loss", xticks=range(len(losses)))


FOCAL = Exercise(
    retired=True,
    title="Focal loss",
    difficulty="medium",
    minutes=7,
    hints=[
        'binary_cross_entropy_with_logits(logits, targets, reduction="none") gives one BCE per logit.',
        "With p = logits.sigmoid(), multiply the BCE by the formula's two brackets. `targets` is y.",
    ],
    solution=focal_loss,
    references=[compute_bce_loss],
    mistakes=[
        Mistake(
            "the sigmoid applied twice",
            _compute_focal_with_double_sigmoid,
            "That function takes logits, not p.",
        ),
        Mistake(
            "logits used as probabilities",
            _compute_focal_without_sigmoid,
            "In the brackets, p is logits.sigmoid().",
        ),
        Mistake(
            "the mean returned",
            lambda logits, targets, gamma: focal_loss(logits, targets, gamma).mean(),
            "Leave the averaging to the caller, and return one loss for each logit.",
        ),
        Mistake(
            "averaging before weighting",
            _compute_focal_with_mean_bce,
            'Pass reduction="none" to keep each BCE.',
        ),
        Mistake(
            "easy examples weighted up",
            _compute_focal_with_inverted_factor,
            "The factor must be small when p is close to y.",
        ),
        Mistake(
            "no 0.25 and 0.75",
            lambda logits, targets, gamma: focal_loss(logits, targets, gamma) / (0.75 - 0.5 * targets),
            "Multiply by 0.25 * targets + 0.75 * (1 - targets) as well.",
        ),
    ],
    worked=[
        Case(
            "the logits (0, 0, -2, -2), the targets (1, 0, 1, 0) and gamma 2",
            (torch.tensor([0.0, 0, -2, -2]), torch.tensor([1.0, 0, 1, 0]), 2.0),
        )
    ],
    generate=_generate_focal_case,
    draw=_plot_losses,
    tolerance=1e-4,
)
