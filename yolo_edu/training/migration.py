"""Migration of older unfinished runs: their settings, and P3-only networks in the full network's layout."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from yolo_edu.model.network import Yolo
from yolo_edu.model.p3 import FULL_LAYER_INDICES, P3_YAML, has_topology
from yolo_edu.training.recipes import FastRecipe, Recipe, load_recipe, override_recipe
from yolo_edu.training.recipes.components import TrainingComponents
from yolo_edu.utils.files.run_files import SETTINGS_FILE_NAME
from yolo_edu.utils.text import load_yaml

NEUTRAL_SETTINGS = {"replay": 0, "distant": 0, "cls_factor": 1}
BUFFER_NAMES = ("running_mean", "running_var", "num_batches_tracked", "anchors")
CONCAT_KERNEL_KEYS = ("model.13.cv1.conv.weight", "model.13.cv2.conv.weight")  # half their input was zero


def load_run_settings(run_directory: Path) -> Recipe:
    """Read a run's settings. A setting that did not exist when the run began gets its neutral value."""
    recipe = load_recipe(path := run_directory / SETTINGS_FILE_NAME)
    stored = load_yaml(path, dict[str, Any])
    missing = {key: value for key, value in NEUTRAL_SETTINGS.items() if key not in stored}
    return override_recipe(recipe, missing) if isinstance(recipe, FastRecipe) else recipe


def migrate_parts(contents: dict[str, Any], components: TrainingComponents) -> list[dict[str, Any]]:
    """Return the `parts` of a format 1 resume.pt as the `state_dict`s that `components` takes."""
    network, (state, *_) = components.network, contents["parts"]
    if has_topology(network.description, P3_YAML):
        return migrate_state(contents)["parts"]
    if len(network.head.strides) > 1 or state.keys() == network.state_dict().keys():
        return contents["parts"]
    # A custom architecture gains parameters, so its optimizers restart with empty momentum buffers.
    optimizer_states = [optimizer.state_dict() for optimizer in components.optimizer.optimizers]
    return [_restore_skipped_layers(state, network), *optimizer_states]


def _restore_skipped_layers(state: dict[str, Tensor], network: Yolo) -> dict[str, Tensor]:
    """Add the layers that `state` lacks with a BatchNorm scale of 0, so that their output is still zero."""
    old_head, new_head = (f"model.{[*keys][-1].split('.')[1]}." for keys in (state, network.state_dict()))
    initial_state = {
        key: torch.zeros_like(tensor) if key.endswith(("bn.weight", "bn.bias")) else tensor
        for key, tensor in network.state_dict().items()
    }
    return initial_state | {key.replace(old_head, new_head): tensor for key, tensor in state.items()}


def migrate_state(contents: dict[str, Any]) -> dict[str, Any]:
    """Convert the `parts` of a `finest_only` run to yolov5-p3.yaml's layout. Other runs are unchanged."""
    state, *optimizer_states = contents["parts"]
    layer_indices = {key.split(".")[1] for key in state if key.startswith("model.")}
    if layer_indices != {str(index) for index in FULL_LAYER_INDICES if index not in (15, 16)}:
        return contents  # layers 15 and 16 have no weights

    sliced_state = dict(state)
    if all(key in state for key in CONCAT_KERNEL_KEYS):
        backbone_channels = len(state["model.6.cv3.conv.weight"])
        sliced_state |= {key: state[key][:, -backbone_channels:] for key in CONCAT_KERNEL_KEYS}
    p3_state = {}
    for key, tensor in sliced_state.items():
        prefix, index, name = key.split(".", 2)
        p3_state[f"{prefix}.{FULL_LAYER_INDICES.index(int(index))}.{name}"] = tensor

    adamw_state, *muon_states = optimizer_states  # AdamW's parameters keep their order and shapes
    kernel_keys = _find_trainable_kernels(state, adamw_state)
    muon_states = [_regroup_muon_state(muon, kernel_keys, state, sliced_state) for muon in muon_states]
    return contents | {"parts": [p3_state, adamw_state, *muon_states]}


def _find_trainable_kernels(state: dict[str, Tensor], adamw_state: dict[str, Any]) -> list[str]:
    """Return the keys of Muon's parameters. A layer was frozen if AdamW has no state for its BatchNorm."""
    parameter_keys = [key for key in state if not key.endswith(BUFFER_NAMES)]
    kernel_keys = [key for key in parameter_keys if state[key].ndim == 4 and not key.startswith("model.24.")]
    adamw_keys = [key for key in parameter_keys if key not in kernel_keys]
    trainable_layers = {adamw_keys[index].split(".")[1] for index in adamw_state["state"]}
    return [key for key in kernel_keys if key.split(".")[1] in trainable_layers]


def _group_by_shape(keys: list[str], state: dict[str, Tensor]) -> list[list[str]]:
    groups = defaultdict(list)
    for key in keys:
        groups[state[key].shape].append(key)
    return list(groups.values())


def _regroup_muon_state(
    muon_state: dict[str, Any], keys: list[str], old_state: dict[str, Tensor], new_state: dict[str, Tensor]
) -> dict[str, Any]:
    """Muon has a group for each kernel shape, and stacks its velocities under the group's first parameter."""
    velocities: dict[str, Tensor] = {}
    for group, group_keys in zip(muon_state["param_groups"], _group_by_shape(keys, old_state), strict=True):
        velocities |= dict(zip(group_keys, muon_state["state"][group["params"][0]]["velocity"], strict=True))

    groups, group_states, start = [], {}, 0
    for group_keys in _group_by_shape(keys, new_state):
        column_count = new_state[group_keys[0]][0].numel()  # only 1×1 kernels were sliced
        stacked = torch.stack([velocities[key][:, -column_count:] for key in group_keys])
        groups.append(muon_state["param_groups"][0] | {"params": list(range(start, start + len(group_keys)))})
        group_states[start] = {"velocity": stacked}
        start += len(group_keys)
    return {"state": group_states, "param_groups": groups}
