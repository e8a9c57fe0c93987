"""Resuming an interrupted run."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from paths import TESTS
from training_steps import make_failing_step

from yolo_edu.model.blocks import SPPF
from yolo_edu.model.checkpoint import load_model
from yolo_edu.model.description import YOLOV5_YAML
from yolo_edu.ops.iou import compute_giou
from yolo_edu.training.run import train
from yolo_edu.training.step import train_step
from yolo_edu.utils.errors import InputError

CUSTOM_P3 = TESTS / "stored/format-1/finest-custom-cfg"


def test_run_by_minutes_resumes_with_remaining_time(train_tiny, tiny_dataset, clock, tmp_path):
    def add_20_seconds(step):
        def run_slow_step(*arguments):
            clock.now += 20
            return step(*arguments)

        return run_slow_step

    with pytest.raises(KeyboardInterrupt):
        train_tiny("classic", minutes=6, started=clock.now, step=add_20_seconds(make_failing_step(14)))
    clock.now = start_time = 9999.0
    resumed = train(
        tiny_dataset,
        resume=tmp_path / "run-0",
        started=start_time,
        default_callbacks=False,
        step=add_20_seconds(train_step),
    )
    assert (clock.now - start_time, resumed.seconds, len(resumed.steps)) == (120, 360, 18)


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("fast", {}),
        ("fast", {"replay": 0.5}),
        ("classic", {"image_weights": True, "multi_scale": True, "batch_size": 2}),
    ],
)
def test_resumed_run_is_bit_identical(train_tiny, tiny_dataset, tmp_path, recipe, settings, monkeypatch):
    monkeypatch.setattr("yolo_edu.training.hard_negatives.MIN_OBJECTNESS", 0)  # so that a few steps replay
    monkeypatch.setattr("yolo_edu.training.recipes.fast.REPLAY_WARMUP_STEPS", 1)
    uninterrupted = train_tiny(recipe, epochs=3, **settings)
    with pytest.raises(SystemExit):
        train_tiny(
            recipe, epochs=3, step=make_failing_step(len(uninterrupted.steps) - 1, SystemExit), **settings
        )
    with pytest.raises(InputError, match="labels have changed"):
        train(replace(tiny_dataset, names=list("abcde")), resume=tmp_path / "run-1")
    resumed = train(tiny_dataset, resume=True, project=tmp_path, default_callbacks=False)
    assert resumed.folder == tmp_path / "run-1" and resumed.steps == uninterrupted.steps
    for name in ("best.pt", "last.pt"):
        assert (resumed.folder / name).read_bytes() == (uninterrupted.folder / name).read_bytes()
    with pytest.raises(InputError, match="no unfinished run"):
        train(tiny_dataset, resume=resumed.folder)


def test_resume_requires_the_same_parts_and_settings(train_tiny, tiny_dataset, tmp_path):
    config_text, directory = YOLOV5_YAML.read_text("utf-8").replace("SPPF", "Custom"), tmp_path / "run-0"
    (cfg := tmp_path / "custom.yaml").write_text(
        config_text.replace("multiple: 1.0", "multiple: 0.1"), "utf-8"
    )
    parts = {"blocks": {"Custom": SPPF}, "overlap": compute_giou}
    with pytest.raises(KeyboardInterrupt):
        train_tiny("classic", epochs=2, cfg=cfg, step=make_failing_step(3), **parts)
    for options, message in [
        ({"blocks": {"Custom": SPPF}}, "custom overlap"),
        (parts | {"blocks": {"Custom": lambda *sizes: torch.nn.Sequential(SPPF(*sizes))}}, "have changed"),
        (parts | {"epochs": 9}, "Leave out epochs"),
    ]:
        with pytest.raises(InputError, match=message):
            train(tiny_dataset, resume=directory, **options)
    assert len(train(tiny_dataset, resume=directory, **parts).steps) == 4
    assert isinstance(load_model(directory / "best.pt", parts["blocks"]).network.model[9], SPPF)


@pytest.mark.parametrize("nosave", [False, True])
def test_resume_hint_requires_saved_state(train_tiny, caplog, nosave):
    with pytest.raises(KeyboardInterrupt):
        train_tiny("classic", nosave=nosave, step=make_failing_step(1))
    assert "last.pt" in caplog.text and ("--resume" in caplog.text) != nosave


def test_p3_only_checkpoint_with_custom_connections_keeps_its_predictions():
    images = torch.from_numpy(np.random.default_rng(0).random((1, 3, 64, 64), np.float32))
    predictions = load_model(CUSTOM_P3 / "model.pt").network.predict(images).detach()
    assert_allclose(predictions, np.load(CUSTOM_P3 / "predictions.npy"), rtol=1e-3, atol=1e-4)


def test_p3_only_checkpoint_with_custom_connections_can_be_fine_tuned(train_tiny):
    assert train_tiny(weights=str(CUSTOM_P3 / "model.pt")).validations
