"""My ciou. Its exercise writes this file whenever it passes."""

import math
import torch


EPS = 1e-07


def box_iou(a, b):
    both = (torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2])).clamp(min=0).prod(1)
    return both / ((a[:, 2:] - a[:, :2]).prod(1) + (b[:, 2:] - b[:, :2]).prod(1) - both + EPS)


def box_ciou(a, b):
    overlap = box_iou(a, b)
    around = torch.maximum(a[:, 2:], b[:, 2:]) - torch.minimum(a[:, :2], b[:, :2])
    apart = (a[:, :2] + a[:, 2:] - b[:, :2] - b[:, 2:]) / 2
    angles = [torch.atan((c[:, 2] - c[:, 0]) / (c[:, 3] - c[:, 1] + EPS)) for c in (a, b)]
    v = 4 / math.pi**2 * (angles[0] - angles[1]) ** 2
    alpha = (v / (1 - overlap + v + EPS)).detach()
    return overlap - (apart**2).sum(1) / ((around**2).sum(1) + EPS) - alpha * v


answer = box_ciou
