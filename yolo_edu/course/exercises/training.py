"""Lesson 09's exercises: the step, the parameter groups, the learning rate, the EMA and the epoch loop."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor, nn

from yolo_edu.course.checker.exercise import Case, Exercise, Mistake
from yolo_edu.course.project.reference.train import Batch, train_one_epoch, training_step
from yolo_edu.loss import LossSettings, YoloLoss
from yolo_edu.loss.criterion import LossTerms
from yolo_edu.model.blocks import C3, Conv
from yolo_edu.model.head import Detect
from yolo_edu.training.ema import ModelEMA
from yolo_edu.training.optimizers import build_classic_optimizer
from yolo_edu.training.schedulers import get_classic_lr_multiplier
from yolo_edu.training.step import train_step
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import BLUE, ORANGE, SKY

# The step


def _make_step(order: str, term: str = "total") -> Callable[..., LossTerms]:
    """Return a step that calls the methods named in `order`, and backpropagates the loss's `term`."""

    def step(network: nn.Module, batch: Batch, criterion: YoloLoss, optimizer: Any) -> LossTerms:
        terms = criterion(network(batch.images), batch.targets)
        for method_name in order.split():
            getattr(getattr(terms, term) if method_name == "backward" else optimizer, method_name)()
        return terms

    return step


class _TinyDetector(nn.Module):
    """One convolution of stride 8, and a head with one anchor and two classes."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Conv2d(3, 4, 8, stride=8)
        self.head = Detect([4], 2, torch.tensor([[[12.0, 12.0]]]), [8])

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.head([self.body(images)])


def _build_tiny_detector(seed: int) -> tuple[nn.Module, YoloLoss, Batch]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = _TinyDetector()
        batch = Batch(torch.rand(1, 3, 32, 32), torch.tensor([[0, 1, 0.4, 0.6, 0.3, 0.45]]))
    return network, YoloLoss(network.head.anchors, LossSettings(box_gain=1, balance=(1.0,))), batch


def _run_steps(step: Callable[..., Any], seed: int, step_count: int) -> dict[str, Floats]:
    """Return each step's loss, and the weights' distance from their initial values after it."""
    network, criterion, batch = _build_tiny_detector(seed)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.02)
    initial_weights = nn.utils.parameters_to_vector(network.parameters()).detach()
    losses, distances = [], []
    for _ in range(step_count):
        terms = step(network, batch, criterion, optimizer)
        if not isinstance(terms, LossTerms):
            raise TypeError(f"expected the LossTerms that `criterion` returns, got {type(terms).__name__}")
        losses.append(terms.total.item())
        distances.append(
            (nn.utils.parameters_to_vector(network.parameters()) - initial_weights).norm().item()
        )
    return {"distance moved by step": np.array(distances), "loss by step": np.array(losses)}


def _make_step_case(seed: int, step_count: int) -> Case:
    return Case(f"{step_count} steps of a tiny detector on one image", (seed, step_count))


def _plot_steps(axes: Axes, result: dict[str, Floats], *arguments: Any) -> None:
    for (name, values), marker in zip(result.items(), "os", strict=True):
        axes.plot(range(1, len(values) + 1), values, marker=marker, label=name.removesuffix(" by step"))
    axes.set(xlabel="step", ylim=(-0.05, None))
    axes.legend()


STEP = Exercise(
    title="The training step",
    difficulty="medium",
    minutes=6,
    hints=[
        "The forward pass is logits = network(batch.images), then terms = criterion(logits, batch.targets).",
        "Then call optimizer.zero_grad(), terms.total.backward() and optimizer.step(), in that order.",
    ],
    solution=training_step,
    references=[train_step],
    mistakes=[
        Mistake(
            "gradients that are never cleared",
            _make_step("backward step"),
            "backward() adds to the stored gradients, so each step repeats earlier ones. Call zero_grad().",
        ),
        Mistake(
            "weights that are never updated",
            _make_step("backward zero_grad step"),
            "step() needs fresh gradients: call backward(), then step(), with no zero_grad() between them.",
        ),
        Mistake(
            "stepping before backward",
            _make_step("step zero_grad backward"),
            "backward() needs the weights as they were in the forward pass. Call it first, and step() last.",
        ),
        Mistake(
            "learning from the boxes alone",
            _make_step("zero_grad backward step", "box"),
            "Objectness and class would never be learned. Take the gradient of terms.total.",
        ),
    ],
    worked=[_make_step_case(0, 8)],
    generate=lambda generator: _make_step_case(int(generator.integers(1000)), int(generator.integers(3, 7))),
    generated_count=4,
    run=_run_steps,
    draw=_plot_steps,
    tolerance=1e-4,
    part="step",
)

# The parameter groups

Groups = tuple[list[str], list[str], list[str]]
GROUP_NAMES = ("biases", "kernels", "scales")


def group_parameters(network: nn.Module) -> Groups:
    biases, kernels, scales = [], [], []
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            biases.append(name)
        elif parameter.ndim == 4:
            kernels.append(name)
        else:
            scales.append(name)
    return biases, kernels, scales


def _group_scales_with_kernels(network: nn.Module) -> Groups:
    biases, kernels, scales = group_parameters(network)
    return biases, kernels + scales, []


def _group_shifts_with_scales(network: nn.Module) -> Groups:
    biases, kernels, scales = group_parameters(network)
    shifts = [name for name in biases if "bn" in name]
    return [name for name in biases if name not in shifts], kernels, scales + shifts


def _group_biases_twice(network: nn.Module) -> Groups:
    biases, kernels, scales = group_parameters(network)
    return biases, kernels, scales + biases


def _group_kernels_by_name(network: nn.Module) -> Groups:
    biases, kernels, scales = group_parameters(network)
    return biases, [name for name in kernels if "conv" in name], scales


def _assign_groups(grouping_function: Callable[[nn.Module], Groups], repeats: int) -> dict[str, str]:
    """Return the group that `grouping_function` gives each parameter of a small network."""
    with torch.random.fork_rng(devices=[]):
        network = nn.Sequential(Conv(3, 4), *[C3(4, 4, repeats)] * (repeats > 0), nn.Conv2d(4, 6, 1))
    groups = dict(zip(GROUP_NAMES, grouping_function(network), strict=True))
    if not all(isinstance(name, str) for group in groups.values() for name in group):
        raise TypeError("expected three lists of parameter names (str): append each name, not its tensor")
    return {
        f"group for {name}": " and ".join(group_name for group_name in groups if name in groups[group_name])
        or "no group"
        for name, _ in network.named_parameters()
    }


def _make_groups_case(repeats: int) -> Case:
    middle = f", a C3 of depth {repeats}" if repeats else ""
    return Case(f"a Conv block{middle} and a head's plain convolution", (repeats,))


def _plot_groups(axes: Axes, groups: dict[str, str], *arguments: Any) -> None:
    columns = [*GROUP_NAMES, "no group"]
    for row, group_names in enumerate(groups.values()):
        for group_name in group_names.split(" and "):
            axes.plot(columns.index(group_name), row, "s", color=BLUE, markersize=9)
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(groups)), [key.removeprefix("group for ") for key in groups])
    axes.set(xlim=(-0.5, 3.5), ylim=(len(groups) - 0.5, -0.5), axisbelow=True)
    axes.grid()


GROUPS = Exercise(
    title="Three parameter groups",
    difficulty="easy",
    minutes=5,
    hints=[
        "Loop over network.named_parameters(), and append each name to one of three lists.",
        'Ask first whether name.endswith("bias"). Of the others, a kernel has parameter.ndim == 4.',
    ],
    solution=group_parameters,
    references=[build_classic_optimizer],
    mistakes=[
        Mistake(
            "every `weight` grouped as a kernel",
            _group_scales_with_kernels,
            "BatchNorm's scale is called `weight` too, and would decay. Tell them apart by their axes.",
        ),
        Mistake(
            "BatchNorm's shifts among the scales",
            _group_shifts_with_scales,
            "A shift is a bias, and has that name. Test for biases first.",
        ),
        Mistake(
            "biases in two groups",
            _group_biases_twice,
            "A bias has one axis, as a scale has. The scales are what is left after biases and kernels.",
        ),
        Mistake(
            "the head's kernel in no group",
            _group_kernels_by_name,
            "Its name has no `conv` in it. A parameter in no group never learns, and nothing warns you.",
        ),
    ],
    worked=[_make_groups_case(0)],
    generate=lambda generator: _make_groups_case(int(generator.integers(1, 4))),
    generated_count=3,
    run=_assign_groups,
    draw=_plot_groups,
)

# The learning rate


def compute_learning_rate(step: int, total_steps: int, warmup_steps: int, lr0: float, lrf: float) -> float:
    warmup_factor = min(1, step / warmup_steps)
    decay = lrf + (1 - lrf) * (1 - step / total_steps)
    return lr0 * warmup_factor * decay


def _compute_lr_with_unbounded_warmup(
    step: int, total_steps: int, warmup_steps: int, lr0: float, lrf: float
) -> float:
    return compute_learning_rate(step, total_steps, warmup_steps, lr0, lrf) * max(1, step / warmup_steps)


def _compute_lr_without_warmup_decay(
    step: int, total_steps: int, warmup_steps: int, lr0: float, lrf: float
) -> float:
    return compute_learning_rate(step, total_steps, warmup_steps, lr0, 1 if step < warmup_steps else lrf)


def _compute_schedule(lr_function: Callable[..., float], total_steps: int, *settings: float) -> Floats:
    return np.array([lr_function(step, total_steps, *settings) for step in range(total_steps + 1)], float)


def _make_rate_case(total_steps: int, warmup_steps: int, lr0: float, lrf: float) -> Case:
    description = f"steps 0 to {total_steps}, with warmup_steps={warmup_steps}, lr0={lr0} and lrf={lrf}"
    return Case(description, (total_steps, warmup_steps, lr0, lrf))


def _generate_rate_case(generator: np.random.Generator) -> Case:
    total_steps, warmup_steps, lr0, lrf = generator.integers([20, 1, 1, 1], [200, 100, 9, 50]).tolist()
    return _make_rate_case(total_steps, warmup_steps, lr0 / 100, lrf / 100)


def _plot_rates(axes: Axes, learning_rates: Floats, *arguments: Any) -> None:
    axes.plot(learning_rates, ".-", color=BLUE)
    axes.set(xlabel="step", ylabel="learning rate", ylim=(0, None))


RATE = Exercise(
    title="Warm-up and decay",
    difficulty="easy",
    minutes=5,
    hints=[
        "Compute two factors, each between 0 and 1, and multiply lr0 by both.",
        "The warm-up factor is step / warmup_steps, but at most 1. The decay goes from 1 to lrf.",
    ],
    solution=compute_learning_rate,
    references=[get_classic_lr_multiplier],
    mistakes=[
        Mistake(
            "a warm-up that never ends",
            _compute_lr_with_unbounded_warmup,
            "Limit the warm-up factor to 1, with min().",
        ),
        Mistake(
            "no decay during the warm-up",
            _compute_lr_without_warmup_decay,
            "The learning rate then jumps when the warm-up ends. Both factors apply at every step.",
        ),
        Mistake(
            "lrf used as the final learning rate",
            lambda step, total_steps, warmup, lr0, lrf: compute_learning_rate(
                step, total_steps, warmup, lr0, lrf / lr0
            ),
            "lrf is a fraction: the final learning rate is lr0 × lrf.",
        ),
        Mistake(
            "a decay to zero",
            lambda step, total_steps, warmup, lr0, lrf: compute_learning_rate(
                step, total_steps, warmup, lr0, 0
            ),
            "The decay should end at lrf.",
        ),
    ],
    worked=[_make_rate_case(10, 2, 0.01, 0.1)],
    generate=_generate_rate_case,
    run=_compute_schedule,
    draw=_plot_rates,
    tolerance=1e-8,
)

# The EMA


def update_ema(average: float, latest: float, update_count: int) -> float:
    decay = 0.9999 * (1 - math.exp(-update_count / 2000))
    return decay * average + (1 - decay) * latest


def _update_with_decay(
    get_decay: Callable[[int], float], average: float, latest: float, update_count: int
) -> float:
    return get_decay(update_count) * average + (1 - get_decay(update_count)) * latest


def _compute_ema_history(update: Callable[..., float], weights: Floats) -> Floats:
    """Return the EMA after each call of `update`. Its initial value is `weights[0]`."""
    averages = [float(weights[0])]
    for update_count, latest in enumerate(weights[1:].tolist(), start=1):
        averages.append(update(averages[-1], latest, update_count))
    return np.array(averages, float)


def _make_average_case(generator: np.random.Generator, count: int = 200) -> Case:
    weights = 3 - 2 * np.exp(-np.arange(count + 1) / 300) + generator.normal(0, 0.2, count + 1)
    return Case(f"a noisy weight, followed for {count:,} updates", (weights,))


def _plot_average(axes: Axes, averages: Floats, weights: Floats) -> None:
    axes.plot(weights, color=SKY, linewidth=0.5, label="weight")
    axes.plot(averages, color=ORANGE, linewidth=1, label="EMA")
    axes.set_xlabel("update")
    axes.legend(loc="lower right")


AVERAGE = Exercise(
    title="The EMA update",
    difficulty="easy",
    minutes=4,
    hints=[
        "First compute the decay k, from `update_count`. The exponential is math.exp.",
        "Multiply the old average by k, and the latest weight by 1 − k.",
    ],
    solution=update_ema,
    references=[ModelEMA],
    mistakes=[
        Mistake(
            "the average and the weight swapped",
            lambda average, latest, update_count: update_ema(latest, average, update_count),
            "The decay, which grows towards 0.9999, multiplies the old average.",
        ),
        Mistake(
            "a constant decay of 0.9999",
            partial(_update_with_decay, lambda update_count: 0.9999),
            "The random first weights would then outweigh everything learned for about 7,000 updates.",
        ),
        Mistake(
            "a decay that shrinks",
            partial(_update_with_decay, lambda update_count: 0.9999 * math.exp(-update_count / 2000)),
            "The decay must start near 0 and grow, so it needs 1 − exp(...).",
        ),
    ],
    worked=[_make_average_case(np.random.default_rng(1), 8000)],
    generate=_make_average_case,
    generated_count=4,
    run=_compute_ema_history,
    draw=_plot_average,
)

# The epoch loop


def _make_epoch(*, fault: str) -> Callable[..., float]:
    """Return a `train_one_epoch` that has the named `fault`."""

    def run_epoch(
        model: Any, criterion: Any, loader: Any, optimizer: Any, scheduler: Any, device: Any
    ) -> float:
        losses = []
        model.train(fault == "mode")
        for images, targets in loader:
            batch = Batch(images.to(device), targets if fault == "device" else targets.to(device))
            batch = Batch(images, targets) if fault == "discard" else batch
            losses.append(training_step(model, batch, criterion, optimizer).total.item())
            if fault != "scheduler":
                scheduler.step()
        return losses[-1] if fault == "last" else sum(losses) / len(losses)

    return run_epoch


def _run_epoch(epoch_function: Callable[..., Any], seed: int, batch_count: int) -> dict[str, Any]:
    """Run one epoch of a tiny detector that is in evaluation mode, and record each step."""
    network, criterion, batch = _build_tiny_detector(seed)
    optimizer = torch.optim.SGD(network.eval().parameters(), lr=0.02)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 10)
    learning_rates, used_tensors = [], []
    optimizer.register_step_post_hook(lambda *_: learning_rates.append(optimizer.param_groups[0]["lr"]))
    network.register_forward_pre_hook(lambda _, inputs: used_tensors.extend(inputs))

    def compute_loss(logits: list[Tensor], targets: Tensor) -> LossTerms:
        used_tensors.append(targets)
        return criterion(logits, targets)

    loader = [(batch.images * (1 - index / 10), batch.targets.clone()) for index in range(batch_count)]
    for tensor in itertools.chain(*loader):  # `to` returns a copy, as it does between two devices
        tensor.to = partial(tensor.to, copy=True)  # type: ignore[method-assign]
    mean_loss = epoch_function(network, compute_loss, loader, optimizer, scheduler, "cpu")
    if not isinstance(mean_loss, float):
        raise TypeError(f"expected a float, got {type(mean_loss).__name__}: use `.item()` on each loss")
    return {
        "number of optimizer steps": len(learning_rates),
        "learning rate by step": np.array(learning_rates),
        "number of tensors not moved to the device": sum("to" in vars(tensor) for tensor in used_tensors),
        "model's mode": "training" if network.training else "evaluation",
        "mean loss": mean_loss,
    }


def _plot_epoch(axes: Axes, result: dict[str, Any], *arguments: Any) -> None:
    _plot_rates(axes, result["learning rate by step"])
    axes.set_xlabel(f"step (mean loss {result['mean loss']:.3f})")


def _make_epoch_case(seed: int, batch_count: int) -> Case:
    return Case(f"a tiny detector and a loader of {batch_count} batches", (seed, batch_count))


EPOCH = Exercise(
    title="The epoch loop",
    difficulty="medium",
    minutes=8,
    hints=[
        "Write `for images, targets in loader:`, and build Batch(images.to(device), targets.to(device)).",
        "Call training_step, then scheduler.step(). Collect each terms.total.item(), and return the mean.",
    ],
    solution=train_one_epoch,
    mistakes=[
        Mistake(
            "a scheduler that does not step after each batch",
            _make_epoch(fault="scheduler"),
            "The learning rate changes only when you call scheduler.step(). Call it inside the loop.",
        ),
        Mistake(
            "a tensor that is not moved",
            _make_epoch(fault="device"),
            "On a GPU the model, the images and the targets must be on one device. Move both tensors.",
        ),
        Mistake(
            "the results of .to(device) not used",
            _make_epoch(fault="discard"),
            "A tensor's .to(device) returns a new tensor. Put the two new tensors in the Batch.",
        ),
        Mistake(
            "a call of model.train()",
            _make_epoch(fault="mode"),
            "Many loops have it, but here the caller sets the mode, to freeze BatchNorm at the end of a run.",
        ),
        Mistake(
            "the last batch's loss",
            _make_epoch(fault="last"),
            "One batch's loss is noisy. Return the mean over all the batches.",
        ),
    ],
    worked=[_make_epoch_case(0, 5)],
    generate=lambda generator: _make_epoch_case(int(generator.integers(1000)), int(generator.integers(2, 7))),
    generated_count=3,
    run=_run_epoch,
    draw=_plot_epoch,
    tolerance=1e-4,
    part="epoch",
)
