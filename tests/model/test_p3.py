"""The P3-only architecture, and conversion to and from the full one."""

import logging

import pytest
import torch
from msgspec.structs import replace
from paths import TESTS
from torch.testing import assert_close

from yolo_edu.model.blocks import C3
from yolo_edu.model.checkpoint import Model, load_model, save_model
from yolo_edu.model.description import describe
from yolo_edu.model.network import Yolo
from yolo_edu.model.p3 import P3_YAML, extract_p3_network
from yolo_edu.ops.tiling import ResizeConfig
from yolo_edu.training.recipes.loading import load_recipe, override_recipe
from yolo_edu.training.transfer import build_network, transfer_weights

NAMES = list("abcdef")
IMAGES = torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def seed_generator():
    torch.manual_seed(0)


@pytest.fixture
def p3_path(tmp_path):
    network = Yolo(describe(P3_YAML, len(NAMES)))
    network.head.anchors.mul_(1.5)
    save_model(Model(network, NAMES, ResizeConfig()), tmp_path / "p3.pt")
    return tmp_path / "p3.pt"


def test_extraction_gives_the_yaml_architecture():
    network = extract_p3_network(Yolo(describe("n", 6)))
    assert network.description == describe(P3_YAML, 6)
    assert network.summary((64, 64)).total_params == 397_761


@pytest.mark.parametrize(("size", "activation"), [("n", "nn.SiLU()"), ("s", "nn.LeakyReLU(0.1)")])
def test_extraction_preserves_p3_logits_without_layer_10(size, activation):
    network = Yolo(replace(describe(size, 2), activation=activation))
    network.model[10].register_forward_hook(lambda _, inputs, output: 0 * output)
    (logits,) = extract_p3_network(network)(IMAGES)
    assert_close(logits, network(IMAGES)[0], atol=1e-4, rtol=0)


def test_extraction_preserves_components_flags_and_random_state():
    class CustomC3(C3):
        pass

    network = Yolo(describe(), {"C3": CustomC3}, decode=max).eval().to(memory_format=torch.channels_last)
    network.model[13].requires_grad_(False)
    random_state = torch.get_rng_state()
    p3_network = extract_p3_network(network)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert isinstance(p3_network.model[7], CustomC3) and p3_network.decode is max and not p3_network.training
    frozen_layers = {
        key.split(".")[1] for key, value in p3_network.named_parameters() if not value.requires_grad
    }
    assert frozen_layers == {"7"}
    assert p3_network.model[1].conv.weight.is_contiguous(memory_format=torch.channels_last)
    assert extract_p3_network(p3_network) is p3_network


def test_another_topology_keeps_the_layers_up_to_its_first_level():
    config = describe()
    head = [*config.head[:-1], replace(config.head[-1], source=[17, 20])]
    network = Yolo(replace(config, head=head, anchors=config.anchors[:2])).eval()
    p3_network = extract_p3_network(network)
    assert len(p3_network.model) == 19  # layers 0 to 17, and the head
    assert_close(p3_network(IMAGES), network(IMAGES)[:1])


def test_checkpoint_with_zeroed_levels_loads_as_p3_only():
    network = load_model(TESTS / "stored/format-1/finest-level/model.pt").network
    assert (len(network.model), network.head.strides, network.training) == (13, (8,), False)


def test_fine_tuning_adds_levels_and_preserves_p3_outputs(p3_path, caplog):
    with caplog.at_level(logging.INFO, logger="yolo_edu"):
        network = build_network(override_recipe(load_recipe(), {"weights": str(p3_path)}), NAMES)
    p3_network = load_model(p3_path).network.train()
    assert network.description == describe("n", 6)
    p3_predictions = p3_network.predict(IMAGES)
    assert_close(network.predict(IMAGES)[:, : p3_predictions.shape[1]], p3_predictions, atol=1e-2, rtol=1e-4)
    assert network(IMAGES)[2][..., 4].sigmoid().mean() > 0.01  # P5 starts at its prior
    # Layers 0-6, 13, 14 and 17 have 4 + 5 + 7 + 9 + 5 + 1 + 5 = 36 Conv blocks, of 6 tensors each.
    assert "Transferred 216 of the backbone's and neck's 342 tensors" in caplog.text
    assert "layers 7, 8, 9, 10, 18, 20, 21, 23," in caplog.text and "1 of 3 detection levels" in caplog.text

    # finest_only=true extracts the P3-only network again.
    assert_close(extract_p3_network(network).predict(IMAGES), p3_predictions)


def test_full_weights_transfer_to_the_p3_architecture():
    pretrained, network = Model(Yolo(describe("n", 6)), NAMES, ResizeConfig()), Yolo(describe(P3_YAML, 6))
    assert "216 of the backbone's and neck's 216 tensors" in transfer_weights(pretrained, network, NAMES)
    assert torch.equal(network.model[11].cv3.conv.weight, pretrained.network.model[17].cv3.conv.weight)
    assert torch.equal(network.head.m[0].weight, pretrained.network.head.m[0].weight)
