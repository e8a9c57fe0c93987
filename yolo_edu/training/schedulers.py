"""Each recipe's learning-rate scheduler. They depend on `TrainingProgress` alone, so they have no state."""

import math
from dataclasses import dataclass
from typing import Protocol

from torch import nn

from yolo_edu.training.optimizers import NOMINAL_BATCH_SIZE, OptimizerWrapper
from yolo_edu.training.progress import TrainingProgress
from yolo_edu.training.recipes import ClassicRecipe, FastRecipe


class Scheduler(Protocol):
    def step(self) -> None:
        """Set the learning rates, and any other scheduled hyperparameter, for the next optimizer step."""


def get_classic_lr_multiplier(fraction: float, recipe: ClassicRecipe) -> float:
    """Decay from 1 to `recipe.lrf`, linearly or along half a cosine, as `fraction` goes from 0 to 1."""
    decay = (1 + math.cos(math.pi * fraction)) / 2 if recipe.cos_lr else 1 - fraction
    return recipe.lrf + (1 - recipe.lrf) * decay


@dataclass
class ClassicScheduler:
    """YOLOv5's schedule. Warm-up also ramps the momentum and the gradient accumulation."""

    optimizer: OptimizerWrapper
    progress: TrainingProgress
    recipe: ClassicRecipe
    steps_per_epoch: int

    def step(self) -> None:
        recipe, step, fraction = self.recipe, self.progress.step, self.progress.fraction
        epoch, batch_index = divmod(step, self.steps_per_epoch)
        decay_fraction = epoch / recipe.epochs if recipe.epochs else fraction
        lr = recipe.lr0 * get_classic_lr_multiplier(decay_fraction, recipe)

        # The warm-up factor goes from 0 to 1. It reaches 1 by three quarters of even a short run.
        warmup_steps = max(100, round(recipe.warmup_epochs * self.steps_per_epoch))
        warmup = min(1, max(step / warmup_steps, 2 * fraction - 0.5))
        for group, start_lr in zip(self.optimizer.param_groups, (recipe.warmup_bias_lr, 0, 0), strict=True):
            group["lr"] = start_lr + warmup * (lr - start_lr)
            if "momentum" in group:
                momentum_range = recipe.momentum - recipe.warmup_momentum
                group["momentum"] = recipe.warmup_momentum + warmup * momentum_range

        accumulation_steps = max(1, round(1 + warmup * (NOMINAL_BATCH_SIZE / recipe.batch_size - 1)))
        is_last_batch = batch_index == self.steps_per_epoch - 1  # no gradient carries into the next epoch
        self.optimizer.accumulation_steps = 1 if is_last_batch else accumulation_steps


def get_fast_lr_multiplier(fraction: float, recipe: FastRecipe) -> float:
    """Warm up from 0 to 1, hold, then decay linearly to 0, as `fraction` of the run goes from 0 to 1."""
    return max(0.0, min(fraction / recipe.warmup_until, 1.0, (1 - fraction) / (1 - recipe.decay_from)))


@dataclass
class FastScheduler:
    """The fast recipe's schedule. It also freezes BatchNorm's statistics near the end."""

    optimizer: OptimizerWrapper
    progress: TrainingProgress
    recipe: FastRecipe
    network: nn.Module

    def step(self) -> None:
        multiplier = get_fast_lr_multiplier(self.progress.fraction, self.recipe)
        for optimizer in self.optimizer.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = multiplier * optimizer.defaults["lr"]
        self.schedule_batch_norm()

    def schedule_batch_norm(self) -> None:
        """Switch BatchNorm from batch statistics to the running ones that inference uses, near the end."""
        step, fraction = self.progress.step, self.progress.fraction
        is_frozen = fraction >= (self.recipe.finish_from + 1) / 2 and step >= 100
        for module in self.network.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.training = not is_frozen
                module.momentum = max(0.03, 2 / (step + 2))  # high at first: replaces the initial statistics
