import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from training_steps import prepare_step

from yolo_edu.training.distributed import DistributedContext
from yolo_edu.training.history import Run
from yolo_edu.training.loop import train_one_epoch
from yolo_edu.training.recipes import load_recipe, override_recipe
from yolo_edu.training.recipes.classic import compute_image_weights
from yolo_edu.training.run import build_components


def build_classic(dataset, **settings):
    recipe = override_recipe(
        load_recipe("classic"), {"imgsz": 64, "batch_size": 4, "epochs": 1000} | settings
    )
    return build_components(dataset, recipe, DistributedContext())


def test_optimizer_has_three_parameter_groups(tiny_dataset):
    groups = build_classic(tiny_dataset, batch_size=24).optimizer.param_groups
    assert [len(group["params"]) for group in groups] == [60, 60, 57]  # 57 Convs and 3 predictors
    assert [group["weight_decay"] for group in groups] == pytest.approx([0, 0.0005 * 72 / 64, 0])
    assert groups[0]["nesterov"]


@pytest.mark.parametrize(
    ("step", "settings", "learning_rates", "momentum", "batches"),
    [
        (0, {}, [0.1, 0, 0], 0.8, 1),
        (60, {}, [0.0458218, 0.0058218, 0.0058218], 0.8822, 10),  # epoch 30, and a warm-up factor of 0.6
        (1000, {}, [0.00505] * 3, 0.937, 16),
        (500, {"cos_lr": True}, [0.0085502] * 3, 0.937, 16),
        (100, {"warmup_epochs": 100}, [0.0547525, 0.0047525, 0.0047525], 0.8685, 8),
        (16, {"epochs": 10}, [0.00208] * 3, 0.937, 16),  # a short run still gets past its warm-up
    ],
)
def test_warm_up_and_schedule(tiny_dataset, step, settings, learning_rates, momentum, batches):
    components = build_classic(tiny_dataset, **settings)  # two batches an epoch
    prepare_step(components, step, step / 2 / settings.get("epochs", 1000))
    assert_allclose([group["lr"] for group in components.optimizer.param_groups], learning_rates, atol=1e-7)
    assert components.optimizer.param_groups[0]["momentum"] == pytest.approx(momentum)
    assert components.optimizer.accumulation_steps == batches and components.sum_loss


def test_gradients_accumulate_and_are_clipped_before_ema_update(tiny_dataset):
    components = build_classic(tiny_dataset, momentum=0, lr0=1, lrf=1)
    prepare_step(components, 1000, 0.5)
    bias = components.network.head.m[0].bias
    before = bias[0].item()
    for _ in range(16):
        assert bias[0].item() == before
        components.optimizer.zero_grad()
        bias[0].backward()
        components.optimizer.step()
    components.ema.update(components.network)
    assert bias[0].item() == pytest.approx(before - 10)  # 16, clipped
    decay = 0.9999 * (1 - math.exp(-1 / 2000))
    assert components.model.network.head.m[0].bias[0].item() == pytest.approx(
        before - 10 * (1 - decay), abs=1e-5
    )


def test_ema_is_updated_only_with_the_weights(tiny_dataset):
    components = build_classic(tiny_dataset, batch_size=2, warmup_epochs=0)  # four batches an epoch
    run = Run(Path(), steps=[None] * 200)
    components.start_epoch(run, iter([0.5] * 4))
    train_one_epoch(
        components.network, components.data_loader, components.criterion, components.optimizer,
        components.scheduler, components.ema, progress=components.progress, run=run,
        context=DistributedContext(),
    )  # fmt: skip
    assert (len(run.steps), components.ema.updates) == (204, 1)


def test_autoanchor(tiny_dataset):
    thin = [
        replace(image, boxes_xyxy=image.boxes_xyxy * 0 + [0, 0, 90, 3.3])
        for image in tiny_dataset.split("train")
    ]
    dataset = replace(tiny_dataset, splits={"train": thin})
    assert_allclose(build_classic(dataset).model.network.head.anchors[0, 0] * 8, [60, 2.2], rtol=0.05)
    assert (build_classic(dataset, noautoanchor=True).model.network.head.anchors[0, 0] * 8).tolist() == [
        10,
        13,
    ]


def test_image_weights_favor_rare_and_low_ap_classes(tiny_dataset):
    images = [
        replace(tiny_dataset.split("train")[0], class_ids=np.array(ids, int))
        for ids in ([0, 0, 0], [0, 1], [2], [])
    ]
    assert_allclose(compute_image_weights(images, np.array([0, 0.5, 1])), [0.75, 0.5, 0, 0], atol=1e-9)


def test_multi_scale(tiny_dataset):
    components = build_classic(tiny_dataset, imgsz=128, multi_scale=True)
    assert {prepare_step(components, step, 0).images.shape[-1] for step in range(40)} == {
        64,
        96,
        128,
        160,
        192,
    }
