"""Conversion between YOLOv5 and its P3-only architecture, yolov5-p3.yaml, which suits small objects."""

from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor

from yolo_edu.model.description import YOLOV5_YAML, ModelConfig, describe
from yolo_edu.model.network import Yolo

P3_YAML = Path(__file__).with_name("yolov5-p3.yaml")
# For each layer of yolov5-p3.yaml, the index of the same layer in yolov5.yaml.
FULL_LAYER_INDICES: tuple[int, ...] = (0, 1, 2, 3, 4, 5, 6, 13, 14, 15, 16, 17, 24)


def has_topology(config: ModelConfig, yaml_path: Path) -> bool:
    """Return whether `config` has the same layer inputs as `yaml_path`. Widths may differ."""
    return config.layer_inputs == describe(yaml_path).layer_inputs


def _get_full_key(p3_key: str, indices: tuple[int, ...] = FULL_LAYER_INDICES) -> str:
    """Convert a key of the P3-only layers' `state_dict` to that of the full layers': 7.cv1 to 13.cv1."""
    index, name = p3_key.split(".", 1)
    return f"{indices[int(index)]}.{name}"


def _slice_trailing(tensor: Tensor, shape: torch.Size) -> Tensor:
    """Return a view of the last `shape` entries. In layer 13's input, those are the backbone's channels."""
    return tensor[tuple(slice(-size, None) for size in shape)]


def extract_p3_network(network: Yolo) -> Yolo:
    """Return a P3-only copy of `network`, or `network` itself if it has one detection level.

    The copy's logits equal the P3 logits that `network` gives when the output of its layer 10 is zero. A
    network with other connections than yolov5.yaml loses only the layers after its first level.
    """
    config = network.description
    if len(network.head.strides) == 1:
        return network
    if has_topology(config, YOLOV5_YAML):
        indices, sources = FULL_LAYER_INDICES, [layer.source for layer in describe(P3_YAML).layers]
    else:
        p3_index = config.layer_inputs[-1][0]
        indices = (*range(p3_index + 1), len(config.layers) - 1)
        sources = [*(layer.source for layer in config.layers[: p3_index + 1]), [p3_index]]
    layers = [replace(config.layers[i], source=source) for i, source in zip(indices, sources, strict=True)]
    backbone_count = sum(index < len(config.backbone) for index in indices)
    backbone, head = layers[:backbone_count], layers[backbone_count:]
    p3_config = replace(config, anchors=config.anchors[:1], backbone=backbone, head=head)
    with torch.random.fork_rng(devices=[]):  # the initial weights must not advance the caller's generator
        p3_network = Yolo(p3_config, network.blocks, network.decode)

    full_state = network.model.state_dict()
    full_state[f"{indices[-1]}.anchors"] = network.head.anchors[:1]
    state = {
        key: _slice_trailing(full_state[_get_full_key(key, indices)], tensor.shape).clone()
        for key, tensor in p3_network.model.state_dict().items()
    }
    p3_network.model.load_state_dict(state, assign=True)  # preserves the device and the memory format
    for key, parameter in p3_network.model.named_parameters():
        parameter.requires_grad_(network.model.get_parameter(_get_full_key(key, indices)).requires_grad)
    return p3_network.train(network.training)


def expand_p3_config(config: ModelConfig) -> ModelConfig:
    """Add the standard P4 and P5 levels to a P3-only `config`. Return any other `config` unchanged."""
    standard = describe(YOLOV5_YAML)
    if not has_topology(config, P3_YAML) or len(config.anchors[0]) != len(standard.anchors[0]):
        return config
    layers = standard.layers
    for index, p3_layer in zip(FULL_LAYER_INDICES, config.layers, strict=True):
        layers[index] = replace(p3_layer, source=layers[index].source)
    return replace(
        config, anchors=config.anchors + standard.anchors[1:], backbone=layers[:10], head=layers[10:]
    )


def expand_p3_state(p3_state: dict[str, Tensor], full_state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Convert the P3-only layers' `state_dict` to the keys and shapes of `full_state`.

    Layer 13's weights for its additional input channels are zero, so the P3 logits are unchanged.
    """
    state = {_get_full_key(key): tensor for key, tensor in p3_state.items()}
    for key in state.keys() & full_state.keys():
        shape, full_shape = state[key].shape, full_state[key].shape
        if key.startswith("13.") and shape[:1] == full_shape[:1] and shape[1:2] < full_shape[1:2]:
            zeros = state[key].new_zeros(shape[0], full_shape[1] - shape[1], *shape[2:])
            state[key] = torch.cat([zeros, state[key]], dim=1)
    return state


def has_zeroed_levels(network: Yolo) -> bool:
    """Return whether `network` is P3-only as in older checkpoints: full size, with zeros for P4 and P5."""
    if not has_topology(network.description, YOLOV5_YAML):
        return False
    keys = "10.bn.weight", "10.bn.bias", "24.m.1.weight", "24.m.2.weight"
    state = network.model.state_dict()
    return all(key in state and not state[key].any() for key in keys)
