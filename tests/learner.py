"""Typical learner code for each part of the detector. The last definition is the answer."""

ANSWERS = {
    "letterbox": """
import numpy as np
from yolo_edu.ops.letterbox import LetterboxTransform, resize_image

def compute_resized_hw(height, width, size):
    r = min(size / height, size / width)
    return round(height * r), round(width * r)

def my_letterbox(image, size):
    h, w = compute_resized_hw(*image.shape[:2], size)
    top, left = (size - h) // 2, (size - w) // 2
    canvas = np.full((size, size, 3), 114, np.uint8)
    canvas[top:top + h, left:left + w] = resize_image(image, (h, w))
    return canvas, LetterboxTransform(image.shape[:2], (h, w), (size, size), top, left)
""",
    "c3": """
import torch
from torch import nn
from yolo_edu.model.blocks import Conv

class MyBottleneck(nn.Module):
    def __init__(self, channels, residual=True):
        super().__init__()
        self.cv1, self.cv2, self.add = Conv(channels, channels, 1), Conv(channels, channels, 3), residual

    def forward(self, x):
        return self.cv2(self.cv1(x)) + (x if self.add else 0)

class MyC3(nn.Module):
    def __init__(self, in_channels, out_channels, repeats=1, residual=True):
        super().__init__()
        half = out_channels // 2
        self.cv1, self.cv2 = Conv(in_channels, half, 1), Conv(in_channels, half, 1)
        self.cv3 = Conv(2 * half, out_channels, 1)
        self.m = nn.Sequential(*[MyBottleneck(half, residual) for _ in range(repeats)])

    def forward(self, x):
        return self.cv3(torch.cat([self.m(self.cv1(x)), self.cv2(x)], 1))
""",
    "decode": """
import torch

def my_decode(levels, anchors_cells, strides):
    out = []
    for logits, anchors, stride in zip(levels, anchors_cells, strides):
        p = logits.sigmoid()
        x = (2 * p[..., 0] - 0.5 + torch.arange(p.shape[3])) * stride
        y = (2 * p[..., 1] - 0.5 + torch.arange(p.shape[2])[:, None]) * stride
        wh = (2 * p[..., 2:4]) ** 2 * anchors[:, None, None] * stride
        rows = torch.cat([x[..., None], y[..., None], wh, p[..., 4:]], -1)
        out.append(rows.reshape(len(p), -1, p.shape[-1]))
    return torch.cat(out, 1)
""",
    "matching": """
def select_cells(x, y, columns, rows):
    c, r = int(x), int(y)
    near = [(c + (1 if x - c > 0.5 else -1), r), (c, r + (1 if y - r > 0.5 else -1))]
    near = [cell for cell, lean in zip(near, (x - c, y - r)) if lean != 0.5]
    return [(c, r)] + [(i, j) for i, j in near if 0 <= i < columns and 0 <= j < rows]

def find_positives(targets, anchors_pixels, stride, columns, rows):
    matches = []
    for image, _, x, y, w, h in targets:
        x, y, w, h = x * columns, y * rows, w * columns, h * rows
        for a, (aw, ah) in enumerate(anchors_pixels / stride):
            if max(w / aw, aw / w, h / ah, ah / h) < 4:
                cells = select_cells(x, y, columns, rows)
                matches += [(int(image), a, c, r, x - c, y - r) for c, r in cells]
    return matches
""",
    "ciou": """
import math
import torch

EPS = 1e-7

def box_iou(a, b):
    overlap_wh = torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2])
    intersection = overlap_wh.clamp(min=0).prod(1)
    union = (a[:, 2:] - a[:, :2]).prod(1) + (b[:, 2:] - b[:, :2]).prod(1) - intersection
    return intersection / (union + EPS)

def box_ciou(a, b):
    overlap = box_iou(a, b)
    enclosing_wh = torch.maximum(a[:, 2:], b[:, 2:]) - torch.minimum(a[:, :2], b[:, :2])
    offset_xy = (a[:, :2] + a[:, 2:] - b[:, :2] - b[:, 2:]) / 2
    angles = [torch.atan((c[:, 2] - c[:, 0]) / (c[:, 3] - c[:, 1] + EPS)) for c in (a, b)]
    v = 4 / math.pi**2 * (angles[0] - angles[1]) ** 2
    alpha = (v / (1 - overlap + v + EPS)).detach()
    return overlap - (offset_xy**2).sum(1) / ((enclosing_wh**2).sum(1) + EPS) - alpha * v
""",
    "step": """
def training_step(network, batch, loss, optimizer):
    terms = loss(network(batch.images), batch.targets)
    optimizer.zero_grad()
    terms.total.backward()
    optimizer.step()
    return terms
""",
    "nms": """
import numpy as np
from yolo_edu.ops.iou import compute_iou

def nms(boxes_xyxy, scores, class_ids, iou_threshold):
    order, keep = np.argsort(-scores, kind="stable"), []
    while len(order):
        best, order = order[0], order[1:]
        keep.append(best)
        overlaps = compute_iou(boxes_xyxy[best], boxes_xyxy[order]) > iou_threshold
        order = order[~overlaps | (class_ids[order] != class_ids[best])]
    return keep
""",
}
