"""An exponential moving average (EMA) of the weights, which is less noisy than the weights themselves."""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn

from yolo_edu.model.network import Yolo


class ModelEMA(nn.Module):
    """Holds the averaged copy of a network as `self.network`."""

    updates: Tensor

    def __init__(self, network: Yolo) -> None:
        super().__init__()
        self.network = deepcopy(network).eval().requires_grad_(False)
        self.register_buffer("updates", torch.tensor(0))

    def update(self, network: nn.Module) -> None:
        """Move every weight and BatchNorm statistic towards `network`'s. `decay` ramps from 0 to 0.9999."""
        self.updates += 1
        decay = 0.9999 * (1 - math.exp(-int(self.updates) / 2000))
        averages, latest_values = self.network.state_dict().values(), network.state_dict().values()
        for average, latest in zip(averages, latest_values, strict=True):
            if average.is_floating_point():
                average.lerp_(latest, 1 - decay)
