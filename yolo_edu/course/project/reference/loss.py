"""Positive-sample matching and the loss. A target is an image index, a class id, then normalized cxcywh."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from .boxes import compute_iou, cxcywh_to_xyxy
from .model import STRIDES

BOX_GAIN, OBJECTNESS_GAIN, CLASS_GAIN = 0.15, 0.35, 0.15
BALANCE = (4.0, 1.0, 0.4)  # each level's weight in the objectness term


class LossTerms(NamedTuple):
    box: Tensor
    objectness: Tensor
    classes: Tensor

    @property
    def total(self) -> Tensor:
        return self.box + self.objectness + self.classes


def build_targets(targets: Any, anchors_pixels: Any, stride: int, columns: int, rows: int) -> list[Any]:
    """Return one level's positive samples: (image index, anchor index, column, row, x offset, y offset)."""
    positives = []
    for image_index, _, x, y, width, height in (targets * [1, 1, columns, rows, columns, rows]).tolist():
        column, row = int(x), int(y)
        cells = [(column, row)]  # the center's own cell, and the nearer neighbor on each axis
        if x % 1 != 0.5 and 0 <= (neighbor := column + (1 if x % 1 > 0.5 else -1)) < columns:
            cells.append((neighbor, row))
        if y % 1 != 0.5 and 0 <= (neighbor := row + (1 if y % 1 > 0.5 else -1)) < rows:
            cells.append((column, neighbor))
        for anchor_index, (anchor_width, anchor_height) in enumerate((anchors_pixels / stride).tolist()):
            if 1 / 4 < width / anchor_width < 4 and 1 / 4 < height / anchor_height < 4:
                positives += [(image_index, anchor_index, i, j, x - i, y - j) for i, j in cells]
    return positives


def box_ciou(a: Tensor, b: Tensor) -> Tensor:
    """Return the complete IoU of each pair of xyxy boxes (N, 4)."""
    iou = compute_iou(a, b)
    center_offset = (a[:, :2] + a[:, 2:]) / 2 - (b[:, :2] + b[:, 2:]) / 2
    enclosing_size = torch.maximum(a[:, 2:], b[:, 2:]) - torch.minimum(a[:, :2], b[:, :2])
    distance_penalty = (center_offset**2).sum(dim=1) / ((enclosing_size**2).sum(dim=1) + 1e-7)
    angle_a, angle_b = (torch.atan((c[:, 2] - c[:, 0]) / (c[:, 3] - c[:, 1] + 1e-7)) for c in (a, b))
    v = 4 / torch.pi**2 * (angle_a - angle_b) ** 2
    alpha = (v / (1 - iou + v + 1e-7)).detach()
    return iou - distance_penalty - alpha * v


def compute_level_loss(
    logits: Tensor, indices: tuple[Tensor, ...], anchors_cells: Tensor, boxes_cells: Tensor, class_ids: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the mean box, objectness and class losses. `logits[indices]` are the M positive samples."""
    predictions, class_count = logits[indices], logits.shape[-1] - 5
    doubled = 2 * predictions[:, :4].sigmoid()
    predicted_boxes = torch.cat([doubled[:, :2] - 0.5, doubled[:, 2:] ** 2 * anchors_cells], dim=1)
    ciou = box_ciou(cxcywh_to_xyxy(predicted_boxes), cxcywh_to_xyxy(boxes_cells))
    objectness_targets = torch.zeros_like(logits[..., 4])
    objectness_targets[indices] = ciou.detach().clamp(min=0)
    objectness = binary_cross_entropy_with_logits(logits[..., 4], objectness_targets)
    classes = binary_cross_entropy_with_logits(predictions[:, 5:], one_hot(class_ids, class_count).float())
    return (1 - ciou).mean(), objectness, classes


def compute_loss(levels: list[Tensor], targets: Tensor, anchors_cells: Tensor) -> LossTerms:
    """Sum the levels' losses. Unlike in YOLOv5, box and class terms are weighted by their positive count."""
    # `build_targets` copies column 0 to its result, so a row number there identifies each positive's target.
    numbered = np.column_stack([range(len(targets)), targets[:, 1:].cpu().numpy()]).astype(float)
    box, objectness, classes, total = targets.new_tensor([0, 0, 0, 1e-9])
    for logits, anchors, stride, balance in zip(levels, anchors_cells, STRIDES, BALANCE, strict=True):
        rows, columns = logits.shape[2:4]
        samples = build_targets(numbered, anchors.cpu().numpy() * stride, stride, columns, rows)
        positives = targets.new_tensor(np.reshape(list(samples), (-1, 6)))
        matched, (anchor_index, column, row) = targets[positives[:, 0].long()], positives[:, 1:4].long().T
        boxes_cells = torch.cat([positives[:, 4:], matched[:, 4:] * targets.new_tensor([columns, rows])], 1)
        indices = matched[:, 0].long(), anchor_index, row, column
        losses = compute_level_loss(logits, indices, anchors[anchor_index], boxes_cells, matched[:, 1].long())
        objectness = objectness + balance * losses[1]
        if count := len(positives):  # the mean of no values is NaN
            box, classes, total = box + count * losses[0], classes + count * losses[2], total + count
    return LossTerms(BOX_GAIN * box / total, OBJECTNESS_GAIN * objectness, CLASS_GAIN * classes / total)
