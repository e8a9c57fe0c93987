"""Lesson 14's exercises: frozen layers, and remapping the class ids of proposals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import nn

from yolo_edu.course.checker.exercise import Case, Exercise, Function, Mistake, call_for_array
from yolo_edu.course.figures.own_data import plot_bursts
from yolo_edu.evaluation.evaluator import map_class_ids
from yolo_edu.utils.arrays import Floats, Ints
from yolo_edu.utils.palette import BLUE, GRAY, ORANGE, SKY

# Bursts: retired, and kept for grading earlier hand-ins


def assign_bursts(seconds: Floats, max_gap: float) -> Ints:
    starts_burst = np.diff(seconds) > max_gap
    return np.append(0, starts_burst.cumsum())


def _measure_from_burst_start(seconds: Floats, max_gap: float) -> Ints:
    burst_ids, start = [0], seconds[0]
    for time in seconds[1:]:
        burst_ids.append(burst_ids[-1] + int(time - start > max_gap))
        start = time if time - start > max_gap else start
    return np.array(burst_ids)


def _build_times_case(seconds: Sequence[int], max_gap: int) -> Case:
    return Case(f"photos taken at {list(seconds)} s, with max_gap {max_gap}", (np.array(seconds), max_gap))


def _generate_times_case(generator: np.random.Generator) -> Case:
    intervals = generator.choice([1, 2, 4, 9, 20], generator.integers(2, 9))
    return _build_times_case(intervals.cumsum().tolist(), int(generator.integers(3, 7)))


def _plot_burst_ids(axes: Axes, burst_ids: Ints, seconds: Floats, max_gap: float) -> None:
    plot_bursts(axes, seconds, burst_ids)


BURST_NUMBERS = Exercise(
    title="Find the bursts",
    difficulty="medium",
    minutes=6,
    hints=[
        "Go through the photos in order with a counter. Add 1 when the interval exceeds `max_gap`.",
        "Without a loop: np.diff(seconds) > max_gap marks each new burst, and .cumsum() counts the marks.",
    ],
    solution=assign_bursts,
    mistakes=[
        Mistake(
            "the interval measured from the burst's first photo",
            _measure_from_burst_start,
            "A burst can be any length. Compare each photo with the one just before it.",
        ),
        Mistake(
            "the first photo left out",
            lambda seconds, max_gap: assign_bursts(seconds, max_gap)[1:],
            "N photos have N − 1 intervals between them. The first photo is always in burst 0.",
        ),
        Mistake(
            "an interval counted from time 0",
            lambda seconds, max_gap: assign_bursts(np.append(0, seconds), max_gap)[1:],
            "No interval comes before the first photo, so it is in burst 0 whenever it was taken.",
        ),
        Mistake(
            "a new burst at exactly max_gap",
            lambda seconds, max_gap: assign_bursts(seconds, max_gap - 0.5),
            "A new burst starts only after an interval greater than max_gap.",
        ),
    ],
    worked=[_build_times_case([0, 3, 7, 30, 32, 60], 5), _build_times_case([10, 15, 21], 5)],
    generate=_generate_times_case,
    run=call_for_array,
    draw=_plot_burst_ids,
    retired=True,
)

# Freezing


def freeze_layers(layers: nn.Sequential, frozen_count: int) -> None:
    for layer in layers[:frozen_count]:
        for parameter in layer.parameters():
            parameter.requires_grad = False


def _set_eval_mode(layers: nn.Sequential, frozen_count: int) -> None:
    layers[:frozen_count].eval()


def _set_flag_on_module(layers: nn.Sequential, frozen_count: int) -> None:
    for layer in layers[:frozen_count]:
        layer.requires_grad = False  # type: ignore[assignment]


def _freeze_first_tensors(layers: nn.Sequential, frozen_count: int) -> None:
    for parameter in list(layers.parameters())[:frozen_count]:
        parameter.requires_grad = False


def _run_freeze(candidate: Function, layer_count: int, frozen_count: int) -> dict[str, Any]:
    """Freeze a small network, run a backward pass, and count each layer's tensors that get a gradient."""
    with torch.random.fork_rng(devices=[]):
        blocks = [
            nn.Sequential(nn.Conv2d(2, 2, 1, bias=False), nn.BatchNorm2d(2)) for _ in range(layer_count)
        ]
    candidate(layers := nn.Sequential(*blocks), frozen_count)
    eval_count = sum(not layer.training for layer in layers)
    layers(torch.ones(2, 2, 2, 2, requires_grad=True)).sum().backward()
    trainable_counts = np.array(
        [sum(parameter.grad is not None for parameter in layer.parameters()) for layer in layers]
    )
    # Eval mode in addition to freezing is valid, so it is reported only if nothing was frozen.
    return {
        "count of trainable tensors": trainable_counts,
        "layers in eval mode": eval_count * bool(trainable_counts.all()),
    }


def _build_layers_case(layer_count: int, frozen_count: int) -> Case:
    return Case(
        f"the first {frozen_count} of {layer_count} layers, with 3 tensors in each",
        (layer_count, frozen_count),
    )


def _plot_layers(axes: Axes, output: dict[str, Any], layer_count: int, frozen_count: int) -> None:
    trainable_counts = output["count of trainable tensors"]
    axes.bar(range(layer_count), trainable_counts, color=ORANGE, label="trainable")
    axes.bar(range(layer_count), 3 - trainable_counts, bottom=trainable_counts, color=SKY, label="frozen")
    axes.set(xlabel="layer", ylabel="tensors", xticks=range(layer_count), yticks=range(4), ylim=(0, 3.8))
    axes.legend(ncols=2, loc="upper center")


FREEZE = Exercise(
    title="Freeze the first layers",
    difficulty="medium",
    minutes=5,
    hints=[
        "`layers[:frozen_count]` are the layers to freeze, and `layer.parameters()` gives their tensors.",
        "Set `parameter.requires_grad = False` on each of those tensors.",
    ],
    solution=freeze_layers,
    mistakes=[
        Mistake(
            "the flag set on the layer",
            _set_flag_on_module,
            "No tensor changed. `requires_grad` belongs to each of `layer.parameters()`. Set on the layer "
            "itself, it is just a new attribute that nothing reads.",
        ),
        Mistake(
            "eval mode", _set_eval_mode, "eval() changes how BatchNorm works, and the weights still learn."
        ),
        Mistake(
            "tensors counted in place of layers", _freeze_first_tensors, "A layer holds several tensors."
        ),
        Mistake(
            "one layer too many",
            lambda layers, frozen_count: freeze_layers(layers, frozen_count + 1),
            "The first 10 layers are those numbered 0 to 9.",
        ),
    ],
    worked=[_build_layers_case(5, 2), _build_layers_case(3, 0)],
    generate=lambda generator: _build_layers_case(
        int(generator.integers(6, 9)), int(generator.integers(1, 6))
    ),
    generated_count=6,
    run=_run_freeze,
    draw=_plot_layers,
)

# Pre-labels


def remap_class_ids(class_ids: Sequence[int], model_names: list[str], dataset_names: list[str]) -> list[int]:
    names = [model_names[class_id] for class_id in class_ids]
    return [dataset_names.index(name) if name in dataset_names else -1 for name in names]


def _keep_model_ids(class_ids: Sequence[int], model_names: list[str], dataset_names: list[str]) -> list[int]:
    return [class_id if model_names[class_id] in dataset_names else -1 for class_id in class_ids]


def _drop_unknown_classes(
    class_ids: Sequence[int], model_names: list[str], dataset_names: list[str]
) -> list[int]:
    return [new_id for new_id in remap_class_ids(class_ids, model_names, dataset_names) if new_id >= 0]


_MODEL_NAMES = ["person", "bottle", "cup", "fork", "spoon", "bowl"]


def _build_ids_case(class_ids: list[int], dataset_names: list[str]) -> Case:
    detected_names = ", ".join(_MODEL_NAMES[class_id] for class_id in class_ids)
    return Case(
        f"a photo with {detected_names}, for the classes {dataset_names}",
        (class_ids, _MODEL_NAMES, dataset_names),
    )


def _generate_ids_case(generator: np.random.Generator) -> Case:
    dataset_names = generator.permutation([*_MODEL_NAMES, "saucer"])[:3].tolist()
    return _build_ids_case(
        generator.integers(0, len(_MODEL_NAMES), generator.integers(1, 6)).tolist(), dataset_names
    )


def _plot_ids(
    axes: Axes, new_ids: list[int], class_ids: list[int], names: list[str], dataset_names: list[str]
) -> None:
    """Plot each detection's class in the model's list and in the dataset's list."""
    for row, (old_id, new_id) in enumerate(zip(class_ids, new_ids, strict=True)):
        new_name = dict(enumerate(dataset_names)).get(new_id, "(no such class)")
        caption, color = ("left out", GRAY) if new_id == -1 else (f"{new_id} {new_name}", BLUE)
        axes.text(0, row, f"{old_id} {names[old_id]:7}→ {caption}", family="monospace", color=color)
    axes.set(ylim=(5, -1))
    axes.set_axis_off()


RENUMBER = Exercise(
    title="The model's ids, and yours",
    difficulty="easy",
    minutes=4,
    hints=[
        "Map through the name: model_names[class_id] is the detected class.",
        "dataset_names.index(name) is its index in your list, if `name in dataset_names`.",
    ],
    solution=remap_class_ids,
    references=[map_class_ids],
    mistakes=[
        Mistake(
            "the model's ids kept",
            _keep_model_ids,
            "An id is an index into one list. Look the name up in yours.",
        ),
        Mistake(
            "unknown classes dropped",
            _drop_unknown_classes,
            "Then the ids no longer line up with their boxes. Give -1 for each.",
        ),
        Mistake(
            "a name that is not in your list",
            lambda class_ids, model_names, dataset_names: [
                dataset_names.index(model_names[i]) for i in class_ids
            ],
            "`.index` fails for a name that is not there. Return -1 unless `name in dataset_names`.",
        ),
        Mistake(
            "your names sorted",
            lambda class_ids, model_names, dataset_names: remap_class_ids(
                class_ids, model_names, sorted(dataset_names)
            ),
            "The order of your list is what gives the ids their meaning. Leave it as it is.",
        ),
    ],
    worked=[_build_ids_case([2, 0, 4], ["spoon", "cup", "saucer"])],
    generate=_generate_ids_case,
    draw=_plot_ids,
)
