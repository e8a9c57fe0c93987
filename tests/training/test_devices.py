"""Training on each device that this machine has, and in two processes."""

import subprocess
import sys

import pytest
import torch

from yolo_edu.course.paths import DATA
from yolo_edu.formats import write_dataset
from yolo_edu.model.checkpoint import load_model
from yolo_edu.model.device import choose_device, probe_device
from yolo_edu.training.callbacks.base import Callback
from yolo_edu.training.run import train
from yolo_edu.training.step import train_step
from yolo_edu.utils.errors import InputError

CLASSIC = {"recipe": "classic", "epochs": 2, "imgsz": 64, "batch_size": 4}
RANK_SCRIPT = """
import os, sys, torch
from yolo_edu.training.run import train
from yolo_edu.training.step import train_step

def step(network, batch, *rest):
    terms = train_step(network, batch, *rest)
    record = list(network.parameters()), batch.images, network.module.model[0].bn.running_mean
    torch.save(record, f"../rank-{os.environ['RANK']}.pt")
    return terms

os.mkdir(os.environ["RANK"]), os.chdir(os.environ["RANK"])
train(data="../data", step=step, noplots=True, **{"device": "cpu"} | eval(sys.argv[1]))
"""


def require_hardware(value, present):
    return pytest.param(value, marks=pytest.mark.skipif(not present, reason="needs other hardware"))


GPUS = [require_hardware(name, probe_device(torch.device(name)) is None) for name in ("cuda", "mps")]
OLD_DRIVER_ERROR = "The NVIDIA driver on your system is too old (found version 11040)."
OLD_GPU_ERROR = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def mock_gpus(monkeypatch):
    """Make torch list GPUs. `errors` maps a device's name to the error that using it raises."""
    create_ones = torch.ones

    def mock_gpus(cuda_count=0, has_mps=False, errors=None):
        def create_ones_on_cpu(*shape, device):
            if message := (errors or {}).get(str(device)):
                raise RuntimeError(f"{message}\nCompile with TORCH_USE_CUDA_DSA.")
            return create_ones(*shape)

        monkeypatch.delenv("YOLO_EDU_DEVICE", raising=False)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda_count)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
        monkeypatch.setattr(torch, "ones", create_ones_on_cpu)

    return mock_gpus


def test_choose_device_parses_device_names(mock_gpus):
    mock_gpus(has_mps=True)
    assert (choose_device(None).type, choose_device("cpu").type) == ("mps", "cpu")
    with pytest.raises(InputError, match="no device 0"):
        choose_device("0")
    mock_gpus(cuda_count=4)
    arguments = [(None,), (None, 3, 4), ("2",), ("1,3", 1, 2), ("CUDA",)]
    assert [choose_device(*item).index for item in arguments] == [0, 3, 2, 3, 0]
    with pytest.raises(InputError, match="torchrun"):
        choose_device("0,1")


@pytest.mark.parametrize(
    ("gpus", "errors", "expected"),
    [
        ({"cuda_count": 1}, {"cuda:0": OLD_DRIVER_ERROR}, "cpu"),
        ({"cuda_count": 2}, {"cuda:0": OLD_GPU_ERROR}, "cuda:1"),
        ({"has_mps": True}, {"mps": "MPS backend out of memory"}, "cpu"),
    ],
)
def test_default_device_skips_a_failing_gpu_and_logs_the_error(mock_gpus, caplog, gpus, errors, expected):
    mock_gpus(**gpus, errors=errors)
    [(failed_name, error)] = errors.items()
    assert str(choose_device(None)) == expected
    assert caplog.messages == [f"Using {expected}, because {failed_name} failed a trial convolution: {error}"]


@pytest.mark.parametrize("arguments", [("cuda",), (None, 0, 2)])
def test_failing_gpu_raises_if_requested_or_distributed(mock_gpus, arguments):
    mock_gpus(cuda_count=2, errors={"cuda:0": OLD_GPU_ERROR})
    with pytest.raises(InputError, match=r"cuda:0 failed.*no kernel image.*\n.*=cpu"):
        choose_device(*arguments)


def test_environment_variable_sets_the_default_device(mock_gpus, monkeypatch):
    mock_gpus(cuda_count=2)
    for value, expected in {"cpu": "cpu", " CPU ": "cpu", "cuda:1": "cuda:1", "": "cuda:0"}.items():
        monkeypatch.setenv("YOLO_EDU_DEVICE", value)
        assert (str(choose_device(None)), str(choose_device("0"))) == (expected, "cuda:0")
    monkeypatch.setenv("YOLO_EDU_DEVICE", "mps")
    with pytest.raises(InputError, match=r"no device mps. Set YOLO_EDU_DEVICE .* cpu, 0, 1"):
        choose_device(None)


@pytest.mark.parametrize("recipe", ["fast", "classic"])
@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_checkpoint_from_each_device_loads_on_cpu(train_tiny, recipe, device):
    def step(network, batch, *rest):
        device_types.update({batch.images.device.type, next(network.parameters()).device.type})
        return train_step(network, batch, *rest)

    device_types = set()
    network = load_model(train_tiny(recipe, device=device, step=step).folder / "best.pt").network
    assert device_types == {device} and network.predict(torch.rand(1, 3, 64, 64)).isfinite().all()


@pytest.mark.parametrize("recipe", ["fast", "classic"])
@pytest.mark.parametrize("device", GPUS)
def test_gpu_run_resumes(train_tiny, tiny_dataset, tmp_path, recipe, device):
    class InterruptLastEpoch(Callback):
        def on_step_end(self, run, batch, progress):
            if run.epochs_done == 2:
                raise KeyboardInterrupt

    uninterrupted = train_tiny(recipe, epochs=3, device=device)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(recipe, epochs=3, device=device, callbacks=[InterruptLastEpoch()])
    resumed = train(tiny_dataset, resume=tmp_path / "run-1", default_callbacks=False)
    losses = [step.loss for step in uninterrupted.steps]
    assert [step.loss for step in resumed.steps] == pytest.approx(losses, rel=0.05)  # sums vary in order


@pytest.mark.parametrize("recipe", ["fast", "classic"])
@pytest.mark.parametrize("device", GPUS)
def test_gpu_fine_tuning_keeps_frozen_layers(train_tiny, recipe, device):
    tuned = train_tiny(recipe, epochs=2, device=device, weights=DATA / "boards.pt", freeze=[10])
    before, after = (
        load_model(path).network.model for path in (DATA / "boards.pt", tuned.folder / "last.pt")
    )
    for layers, is_frozen in ((slice(10), True), (slice(10, -1), False)):
        pairs = zip(before[layers].parameters(), after[layers].parameters(), strict=True)
        assert all(torch.allclose(old, new, atol=1e-6) for old, new in pairs) == is_frozen


@pytest.mark.parametrize("device", GPUS)
def test_gpu_trains_size_s_with_multi_scale(train_tiny, device):
    def step(network, batch, *rest):
        sides.add(batch.images.shape[-1])
        return train_step(network, batch, *rest)

    sides = set()
    trained = train_tiny("classic", epochs=4, device=device, cfg="s", imgsz=128, multi_scale=True, step=step)
    network = load_model(trained.folder / "best.pt").network
    assert len(sides) > 1 and sum(map(torch.numel, network.parameters())) > 7e6


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.parametrize(
    "settings",
    [
        {"minutes": 0.06},
        CLASSIC,
        require_hardware(CLASSIC | {"device": "0,1", "sync_bn": True}, torch.cuda.device_count() > 1),
    ],
)
def test_two_processes_share_weights_and_only_main_writes(tiny_dataset, tmp_path, monkeypatch, settings):
    write_dataset(tiny_dataset, tmp_path / "data")
    (tmp_path / "ranks.py").write_text(RANK_SCRIPT)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    subprocess.run([*torchrun, "ranks.py", repr(settings)], cwd=tmp_path, check=True, timeout=300)
    first, second = (torch.load(tmp_path / f"rank-{rank}.pt", "cpu") for rank in "01")
    weights, images, statistics = zip(first, second, strict=True)
    assert all(map(torch.equal, *weights, strict=True)) and not torch.equal(*images)
    assert torch.equal(*statistics) == settings.get("sync_bn", False)
    assert (tmp_path / "0/runs/train-1/best.pt").is_file() and not list((tmp_path / "1").iterdir())
