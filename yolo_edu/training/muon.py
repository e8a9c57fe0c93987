"""Muon, an optimizer for convolution kernels.

A kernel's gradient, seen as a matrix, is dominated by a few directions. Muon orthogonalizes it, so that each
step also makes progress in the others. torch.optim.Muon takes only 2-D parameters, and always uses bfloat16.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


def orthogonalize(matrices: Tensor, steps: int = 4) -> Tensor:
    """Push the singular values of (count, rows, columns) matrices towards 1, by Newton–Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:  # the transpose gives the same result from smaller products
        return orthogonalize(matrices.mT, steps).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(steps):
        gram = matrices @ matrices.mT
        # Each singular value s becomes 3.4445 s − 4.775 s³ + 2.0315 s⁵ (Jordan et al., 2024).
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


class Muon(torch.optim.Optimizer):
    """SGD with Nesterov momentum, whose step for each kernel is orthogonalized in `dtype`."""

    def __init__(
        self,
        kernels: Iterable[nn.Parameter],
        lr: float,
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        by_shape = defaultdict(list)  # kernels of one shape are stacked, and stepped together
        for kernel in kernels:
            by_shape[kernel.shape].append(kernel)
        groups = [{"params": same_shape} for same_shape in by_shape.values()]
        super().__init__(groups, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            kernels, lr, momentum = group["params"], group["lr"], group["momentum"]
            gradients = torch.stack([_flatten_kernel(kernel.grad) for kernel in kernels])
            state = self.state[kernels[0]]
            # "velocity" is the momentum buffer.
            state["velocity"] = gradients.add(state.get("velocity", 0), alpha=momentum)
            updates = orthogonalize(gradients.add_(state["velocity"], alpha=momentum).to(self.dtype))
            aspect_ratio = max(1, updates.shape[1] / updates.shape[2])
            for kernel, update in zip(kernels, updates, strict=True):
                weights = kernel.permute(0, 2, 3, 1).mul_(1 - lr * group["weight_decay"])
                weights.sub_(update.reshape(weights.shape), alpha=lr * aspect_ratio**0.5)


def _flatten_kernel(kernel: Tensor) -> Tensor:
    """Return (out_channels, the rest). The columns are in channels-last order, so nothing is copied."""
    return kernel.permute(0, 2, 3, 1).flatten(1)
