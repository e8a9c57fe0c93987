"""Capture a network's intermediate outputs with forward hooks."""

from contextlib import ExitStack
from typing import Any

import torch

from yolo_edu.model.network import Yolo


@torch.no_grad()
def capture_layer_outputs(network: Yolo, images: torch.Tensor) -> list[Any]:
    """Return each layer's output for `images`. The last is the head's list of logits."""
    outputs: list[Any] = []
    with ExitStack() as hooks:
        for layer in network.model:
            hooks.enter_context(layer.register_forward_hook(lambda _, inputs, output: outputs.append(output)))
        network(images)
    return outputs
