"""The blocks of the backbone and neck. Each maps (batch, channels, rows, columns) to the same layout.

The attribute names `conv`, `bn`, `cv1`, `cv2`, `cv3` and `m` are the keys of the official weights.
"""

import torch
from torch import Tensor, nn


class Conv(nn.Module):
    """Convolution, BatchNorm, activation. The default padding preserves the size when `stride` is 1.

    Maps (batch, in_channels, rows, columns) to (batch, out_channels, rows / stride, columns / stride).
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int = 1,
        stride: int = 1,
        padding: int | None = None,
        groups: int = 1,
        dilation: int = 1,
        activation: nn.Module | None = None,
    ) -> None:
        super().__init__()
        if padding is None:
            padding = (dilation * (kernel - 1) + 1) // 2
        # No bias: BatchNorm would subtract it again.
        self.conv = nn.Conv2d(
            in_channels, out_channels, kernel, stride, padding, dilation, groups, bias=False
        )
        self.bn: nn.Module = nn.BatchNorm2d(out_channels, eps=0.001, momentum=0.03)
        self.act = nn.SiLU() if activation is None else activation

    def forward(self, features: Tensor) -> Tensor:
        return self.act(self.bn(self.conv(features)))


class Bottleneck(nn.Module):
    """A 1×1 Conv and a 3×3 Conv, plus the input if `residual`. Preserves (batch, channels, rows, columns)."""

    def __init__(self, channels: int, residual: bool = True) -> None:
        super().__init__()
        self.cv1 = Conv(channels, channels, 1)
        self.cv2 = Conv(channels, channels, 3)
        self.residual = residual

    def forward(self, features: Tensor) -> Tensor:
        output = self.cv2(self.cv1(features))
        return features + output if self.residual else output


class C3(nn.Module):
    """Half the channels pass through `repeats` bottlenecks and half bypass them; a third Conv merges both.

    Maps (batch, in_channels, rows, columns) to (batch, out_channels, rows, columns).
    """

    def __init__(self, in_channels: int, out_channels: int, repeats: int = 1, residual: bool = True) -> None:
        super().__init__()
        hidden_channels = out_channels // 2
        self.cv1 = Conv(in_channels, hidden_channels)
        self.cv2 = Conv(in_channels, hidden_channels)
        self.cv3 = Conv(2 * hidden_channels, out_channels)
        self.m = nn.Sequential(*(Bottleneck(hidden_channels, residual) for _ in range(repeats)))

    def forward(self, features: Tensor) -> Tensor:
        deep, shallow = self.m(self.cv1(features)), self.cv2(features)
        return self.cv3(torch.cat([deep, shallow], dim=1))


class SPPF(nn.Module):
    """Spatial pyramid pooling, fast: three chained 5×5 max-pools cover 5, 9 and 13 cells.

    Maps (batch, in_channels, rows, columns) to (batch, out_channels, rows, columns).
    """

    def __init__(self, in_channels: int, out_channels: int, kernel: int = 5) -> None:
        super().__init__()
        hidden_channels = in_channels // 2
        self.cv1 = Conv(in_channels, hidden_channels)
        self.cv2 = Conv(4 * hidden_channels, out_channels)
        self.pool = nn.MaxPool2d(kernel, stride=1, padding=kernel // 2)

    def forward(self, features: Tensor) -> Tensor:
        pyramid = [self.cv1(features)]
        for _ in range(3):
            pyramid.append(self.pool(pyramid[-1]))
        return self.cv2(torch.cat(pyramid, dim=1))


class Concat(nn.Module):
    """Concatenate feature maps of equal size along the channel dimension."""

    def forward(self, feature_maps: list[Tensor]) -> Tensor:
        return torch.cat(feature_maps, dim=1)
