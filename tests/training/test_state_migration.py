"""Migration of a format 1 resume.pt, in which a P3-only network had the full network's layout."""

import pytest
import torch
from paths import TESTS
from torch import nn

from yolo_edu.model.description import describe
from yolo_edu.model.network import Yolo
from yolo_edu.model.p3 import extract_p3_network
from yolo_edu.training.migration import migrate_state
from yolo_edu.training.muon import Muon


def build_optimizers(network):
    """Split the parameters between AdamW and Muon as format 1 did."""
    body = set(network.model[:-1].parameters())
    kernels = [parameter for parameter in network.parameters() if parameter.ndim == 4 and parameter in body]
    others = [parameter for parameter in network.parameters() if parameter.ndim < 4 or parameter not in body]
    return torch.optim.AdamW(others), Muon([kernel for kernel in kernels if kernel.requires_grad], lr=0.01)


def step_with_weights_as_gradients(network, optimizers):
    for parameter in network.parameters():
        parameter.grad = parameter.detach().clone() if parameter.requires_grad else None
    for optimizer in optimizers:
        optimizer.step()


@pytest.mark.parametrize("frozen_indices", [(), (0, 1, 2), (4, 13)])
def test_each_kernel_keeps_its_momentum_buffer(frozen_indices):
    """After one step a momentum buffer equals its gradient, so it identifies the kernel."""
    torch.manual_seed(0)
    network = Yolo(describe("n", 2))
    for index in frozen_indices:
        network.model[index].requires_grad_(False)
    p3_network = extract_p3_network(network)
    for index in (7, 8, 9, 10, 18, 20, 21, 23):
        network.model[index] = nn.Identity()
    network.head.m, network.head.anchors = network.head.m[:1], network.head.anchors[:1]
    optimizers, p3_optimizers = build_optimizers(network), build_optimizers(p3_network)
    step_with_weights_as_gradients(network, optimizers)
    step_with_weights_as_gradients(p3_network, p3_optimizers)

    parts = migrate_state({"parts": [part.state_dict() for part in (network, *optimizers)]})["parts"]

    p3_network.load_state_dict(parts[0])
    assert torch.equal(p3_network.model[7].cv1.conv.weight, network.model[13].cv1.conv.weight[:, 128:])
    for state, optimizer in zip(parts[1:], p3_optimizers, strict=True):
        assert state["param_groups"] == optimizer.state_dict()["param_groups"]
        torch.testing.assert_close(state["state"], optimizer.state_dict()["state"], atol=0, rtol=0)


@pytest.mark.parametrize("name", ["fast", "classic"])
def test_three_level_runs_are_unchanged(name):
    contents = torch.load(TESTS / "stored/format-1/runs" / name / "resume.pt", weights_only=True)
    assert migrate_state(contents) is contents
