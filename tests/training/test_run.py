"""`train`: option validation, stopping, interrupts and divergence."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
from training_steps import make_failing_step

from yolo_edu.model.checkpoint import load_model
from yolo_edu.training.callbacks.base import Callback
from yolo_edu.training.run import train
from yolo_edu.training.step import train_step
from yolo_edu.utils.errors import InputError


def test_stop_request_ends_the_run_with_a_validation(train_tiny):
    class StopCallback(Callback):
        def on_step_end(self, run, batch, progress):
            run.stop_requested = True

    result = train_tiny("classic", epochs=3, noval=True, callbacks=[StopCallback()])
    assert (len(result.steps), len(result.validations)) == (1, 1) and (result.folder / "best.pt").exists()


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, InputError])
def test_interrupt_saves_weights(train_tiny, tmp_path, error):
    with pytest.raises(error):
        train_tiny(epochs=9, step=make_failing_step(1, error))
    assert load_model(tmp_path / "run-0" / "last.pt").network.model[0].bn.num_batches_tracked == 1


def test_nan_loss_reports_the_step_and_keeps_finite_weights(train_tiny, tmp_path):
    calls = count()

    def step(network, *rest):
        if next(calls) == 3:
            network.model[0].conv.weight.detach().fill_(torch.nan)
        return train_step(network, *rest)

    with pytest.raises(InputError, match=r"at step 4\. Loss is nan \(box=nan.*learning rate"):
        train_tiny("classic", epochs=3, step=step)
    assert load_model(tmp_path / "run-0" / "last.pt").network.model[0].conv.weight.isfinite().all()


def test_test_split_is_never_read_and_val_comes_from_train(tiny_dataset, tmp_path):
    missing = replace(tiny_dataset.split("val")[0], pixels=None)
    dataset = replace(tiny_dataset, splits={"train": tiny_dataset.split("train"), "test": [missing]})
    run = train(dataset, tmp_path, epochs=1, default_callbacks=False)
    assert run.best.image_count == 2  # below 20 images, a quarter of them
    assert str(run.best.scores).endswith("all classes, in 2 images")


@pytest.mark.parametrize(
    "options",
    [
        {"minutes": 1, "epochs": 1},
        {"minutes": 0},
        {"minutes": np.nan},
        {"cfg": "xl"},
        {"weights": "no.pt"},
        {"sync_bn": True},
        {"recipe": "classic", "imgsz": 32},
    ],
)
def test_invalid_options_write_no_files(tiny_dataset, tmp_path, options):
    with pytest.raises(InputError):
        train(tiny_dataset, tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())


def test_output_directory_cannot_be_a_file(tiny_dataset, tmp_path):
    (tmp_path / "run").touch()
    with pytest.raises(InputError, match="is a file"):
        train(tiny_dataset, tmp_path / "run")
