"""Lesson 16's exercises: three sanity checks for any PyTorch project."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import nn

from yolo_edu.course.checker.exercise import Case, Exercise, Function, Mistake
from yolo_edu.images import Image
from yolo_edu.plots.style import plot_image
from yolo_edu.utils.palette import BLUE, GRAY, VERMILION


def _build_small_network(channel_count: int) -> nn.Module:
    """Return a network with the parameters conv.weight, conv.bias, norm.weight and norm.bias."""
    return nn.Sequential(OrderedDict(conv=nn.Conv2d(3, channel_count, 3), norm=nn.BatchNorm2d(channel_count)))


# Optimized parameters


def compute_optimized_fraction(network: nn.Module, optimizer: torch.optim.Optimizer) -> float:
    optimized_count = sum(
        parameter.numel() for group in optimizer.param_groups for parameter in group["params"]
    )
    return optimized_count / sum(parameter.numel() for parameter in network.parameters())


def _count_tensors(network: nn.Module, optimizer: torch.optim.Optimizer) -> float:
    return sum(len(group["params"]) for group in optimizer.param_groups) / len(list(network.parameters()))


def _count_first_group(network: nn.Module, optimizer: torch.optim.Optimizer) -> float:
    optimized_count = sum(parameter.numel() for parameter in optimizer.param_groups[0]["params"])
    return optimized_count / sum(parameter.numel() for parameter in network.parameters())


def _count_trainable(network: nn.Module, optimizer: torch.optim.Optimizer) -> float:
    sizes = [(parameter.numel(), parameter.requires_grad) for parameter in network.parameters()]
    return sum(size for size, requires_grad in sizes if requires_grad) / sum(size for size, _ in sizes)


def _run_fraction(candidate: Function, channel_count: int, groups: Sequence[Sequence[str]]) -> Any:
    network = _build_small_network(channel_count)
    param_groups = [{"params": [network.get_parameter(name) for name in group]} for group in groups]
    return candidate(network, torch.optim.SGD(param_groups))


def _build_fraction_case(channel_count: int, *groups: Sequence[str]) -> Case:
    group_names = ", ".join(f"[{', '.join(group)}]" for group in groups)
    return Case(
        f"a 3×3 convolution from 3 to {channel_count} channels and its BatchNorm, in groups {group_names}",
        (channel_count, groups),
    )


def _generate_fraction_case(generator: np.random.Generator) -> Case:
    names = generator.permutation(["conv.weight", "conv.bias", "norm.weight", "norm.bias"]).tolist()
    return _build_fraction_case(
        int(generator.integers(2, 9)), *([name] for name in names[: generator.integers(1, 5)])
    )


def _plot_fraction(axes: Axes, fraction: float, *arguments: Any) -> None:
    axes.barh(0, 1, color=GRAY, alpha=0.4)
    axes.barh(0, fraction, color=BLUE)
    axes.set(xlabel=f"the optimizer holds {fraction:.1%}", yticks=[], ylim=(-1.5, 1.5))


SHARE_HELD = Exercise(
    title="Count the optimized parameters",
    difficulty="easy",
    minutes=4,
    hints=[
        'Loop over `optimizer.param_groups`, and over each `group["params"]`. Add up `.numel()`.',
        "Divide by the same sum over `network.parameters()`.",
    ],
    solution=compute_optimized_fraction,
    mistakes=[
        Mistake(
            "counting tensors",
            _count_tensors,
            "A kernel has far more elements than a bias. Count the elements, with `.numel()`.",
        ),
        Mistake(
            "only the first group", _count_first_group, "An optimizer can have many groups. Add them all up."
        ),
        Mistake(
            "counting the trainable parameters",
            _count_trainable,
            "`requires_grad` says that a parameter gets a gradient, not that the optimizer updates it.",
        ),
    ],
    worked=[
        _build_fraction_case(2, ["conv.bias", "norm.bias"]),
        _build_fraction_case(2, ["conv.bias", "norm.bias"], ["conv.weight"], ["norm.weight"]),
    ],
    generate=_generate_fraction_case,
    run=_run_fraction,
    draw=_plot_fraction,
)

# Data leakage


def find_leaked_images(train: Sequence[Image], val: Sequence[Image]) -> list[bool]:
    seen = {(image.shape, image.tobytes()) for image in train}
    return [(image.shape, image.tobytes()) in seen for image in val]


def _compare_by_index(train: Sequence[Image], val: Sequence[Image]) -> list[bool]:
    return [index < len(train) and np.array_equal(train[index], image) for index, image in enumerate(val)]


def _compare_by_key(key: Callable[[Image], object]) -> Function:
    return lambda train, val: [key(image) in map(key, train) for image in val]


def _generate_splits_case(generator: np.random.Generator) -> Case:
    """Some val images are copies of training images, and some have the same values in another order."""
    train = list(generator.integers(0, 256, (4, 3, 3, 3), np.uint8))
    permuted_images = [generator.permutation(image.ravel()).reshape(image.shape) for image in train[:2]]
    val = [image.copy() for image in train[: generator.integers(1, 3)]] + permuted_images
    shuffled = [val[index] for index in generator.permutation(len(val))]
    return Case(f"{len(train)} training images and {len(val)} val images", (train, shuffled))


def _plot_splits(axes: Axes, seen: Sequence[bool], train: Sequence[Image], val: Sequence[Image]) -> None:
    canvas = np.full((9, 4 * len(train), 3), 255, np.uint8)
    for top, images in ((0, train), (5, val)):
        for index, image in enumerate(images):
            canvas[top : top + 3, 4 * index : 4 * index + 3] = image
        axes.text(-0.3, top + 1.5, "val" if top else "train", ha="right", va="center")
    plot_image(axes, canvas)
    for index, is_leaked in enumerate(seen):
        caption, color = ("leaked", VERMILION) if is_leaked else ("new", BLUE)
        axes.text(4 * index + 1.5, 8.3, caption, color=color, ha="center", va="top")


SEEN_BEFORE = Exercise(
    title="Detect data leakage",
    difficulty="easy",
    minutes=4,
    hints=[
        "`np.array_equal(a, b)` compares two whole images. Try each val image against every training image.",
        "For large datasets, put each training image's shape and `.tobytes()` into a set.",
    ],
    solution=find_leaked_images,
    mistakes=[
        Mistake(
            "comparing object identity",
            _compare_by_key(id),
            "A file that is read twice gives two arrays. Compare their pixels, and not with `is`.",
        ),
        Mistake("comparing by position", _compare_by_index, "A copy can be anywhere in the other split."),
        Mistake(
            "comparing sums or means",
            _compare_by_key(lambda image: image.sum()),
            "Different images can have the same sum. Compare every pixel.",
        ),
    ],
    worked=[_generate_splits_case(np.random.default_rng(3))],
    generate=_generate_splits_case,
    draw=_plot_splits,
)

# Changed tensors

Action = Callable[[nn.Module], object]


def find_changed_tensors(network: nn.Module, action: Action) -> dict[str, bool]:
    before = deepcopy(network.state_dict())
    action(network)
    return {name: not torch.equal(before[name], tensor) for name, tensor in network.state_dict().items()}


def _compare_without_copy(network: nn.Module, action: Action) -> dict[str, bool]:
    before = network.state_dict()
    action(network)
    return {name: not torch.equal(before[name], tensor) for name, tensor in network.state_dict().items()}


def _compare_parameters_only(network: nn.Module, action: Action) -> dict[str, bool]:
    changed = find_changed_tensors(network, action)
    return {name: changed[name] for name, _ in network.named_parameters()}


def _find_unchanged_tensors(network: nn.Module, action: Action) -> dict[str, bool]:
    return {name: not changed for name, changed in find_changed_tensors(network, action).items()}


def _run_action(candidate: Function, training: bool, updated_name: str | None) -> Any:
    @torch.no_grad()
    def action(network: nn.Module) -> None:
        network(torch.linspace(0, 1, 75).view(1, 3, 5, 5))
        if updated_name:
            network.get_parameter(updated_name).add_(0.1)

    return candidate(_build_small_network(2).train(training), action)


def _build_action_case(training: bool, updated_name: str | None) -> Case:
    description = f"a forward pass in {'training' if training else 'eval'} mode"
    return Case(
        description + (f" and a step that updates {updated_name}" if updated_name else ""),
        (training, updated_name),
    )


def _generate_action_case(generator: np.random.Generator) -> Case:
    updated_name = [None, "conv.weight", "conv.bias", "norm.weight", "norm.bias"][generator.integers(5)]
    return _build_action_case(bool(generator.integers(2)), updated_name)


def _plot_changes(axes: Axes, changed: dict[str, bool], *arguments: Any) -> None:
    for row, (name, is_changed) in enumerate(changed.items()):
        text, color = (f"{name}: changed", VERMILION) if is_changed else (f"{name}: the same", BLUE)
        axes.text(0.1, row + 0.5, text, color=color, va="center")
    axes.set(ylim=(7, 0))
    axes.set_axis_off()


CHANGED_BY = Exercise(
    title="Find the changed tensors",
    difficulty="medium",
    minutes=6,
    hints=[
        "Copy `network.state_dict()`, call `action(network)`, and compare with `torch.equal`.",
        "A `state_dict` shares the network's memory. To copy a tensor, `.clone()` it.",
    ],
    solution=find_changed_tensors,
    mistakes=[
        Mistake(
            "no copy",
            _compare_without_copy,
            "A `state_dict` shares the network's memory, so your 'before' changed too. Clone each tensor.",
        ),
        Mistake(
            "only the parameters",
            _compare_parameters_only,
            "BatchNorm's running statistics are in the `state_dict`, but not among the `parameters()`.",
        ),
        Mistake(
            "inverted result",
            _find_unchanged_tensors,
            "`torch.equal` is True for a tensor that did not change.",
        ),
    ],
    worked=[
        _build_action_case(True, None),
        _build_action_case(False, None),
        _build_action_case(False, "conv.bias"),
    ],
    generate=_generate_action_case,
    generated_count=8,
    run=_run_action,
    draw=_plot_changes,
)
