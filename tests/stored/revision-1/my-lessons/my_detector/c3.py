"""My c3. Its exercise writes this file whenever it passes."""

from yolo_edu.model.blocks import Conv
import torch
import torch.nn as nn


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


answer = MyC3
