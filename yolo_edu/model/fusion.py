"""Conv-BatchNorm fusion, which makes inference faster and preserves the outputs."""

from copy import deepcopy

import torch
from torch import nn

from yolo_edu.model.blocks import Conv


@torch.no_grad()
def fuse_conv_bn(conv: nn.Conv2d, norm: nn.BatchNorm2d | nn.SyncBatchNorm) -> nn.Conv2d:
    """Return a convolution equal to `norm(conv(x))` in eval mode, where BatchNorm is a scale and a shift."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()  # (out_channels,)
    conv_bias = 0 if conv.bias is None else conv.bias
    fused = deepcopy(conv)
    fused.weight = nn.Parameter(conv.weight * scale.view(-1, 1, 1, 1))
    fused.bias = nn.Parameter((conv_bias - norm.running_mean) * scale + norm.bias)
    return fused


def fuse_model[Module: nn.Module](network: Module) -> Module:
    """Return a copy of `network` for inference, with every Conv block fused."""
    network = deepcopy(network).eval()
    for block in network.modules():
        if isinstance(block, Conv) and isinstance(block.bn, nn.BatchNorm2d | nn.SyncBatchNorm):
            block.conv, block.bn = fuse_conv_bn(block.conv, block.bn), nn.Identity()
    return network.requires_grad_(False)
