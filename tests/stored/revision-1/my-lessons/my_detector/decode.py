"""My decode. Its exercise writes this file whenever it passes."""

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


answer = my_decode
