"""Choosing the device and the dtype for training and inference."""

import logging
import os
from collections.abc import Iterable

import torch
from torch import nn

from yolo_edu.utils.errors import InputError

log = logging.getLogger(__name__)

CPU = torch.device("cpu")
DEVICE_VARIABLE = "YOLO_EDU_DEVICE"


def choose_device(device_name: str | None, local_rank: int = 0, world_size: int = 1) -> torch.device:
    """Parse `device_name`: cpu, mps, cuda, or GPU indices such as 0,1, one for each local process.

    It defaults to the environment variable YOLO_EDU_DEVICE, then to the first GPU that works, then to cpu.
    """
    setting_name = "device" if device_name else DEVICE_VARIABLE
    device_name = (device_name or os.environ.get(DEVICE_VARIABLE, "")).strip().lower()
    gpus = [str(index) for index in range(torch.cuda.device_count())]
    available = ["cpu", *["mps"] * torch.backends.mps.is_available(), *gpus]
    devices = {name: torch.device(f"cuda:{name}" if name in gpus else name) for name in available}
    if not device_name and world_size == 1:
        return select_working_device(device for device in devices.values() if device != CPU)
    if not device_name:  # no fallback: all processes must use one backend
        device_name = "cuda" if gpus else "cpu"
    names = gpus if device_name == "cuda" else device_name.replace("cuda:", "").replace(",", " ").split()
    if not names or not set(names) <= set(available):
        raise InputError(
            f"There is no device {device_name}. Set {setting_name} to one that this machine, with this "
            f"build of torch, has: {', '.join(available)}."
        )
    if len(names) > world_size and device_name != "cuda":
        raise InputError(f"To use several GPUs: torchrun --nproc-per-node {len(names)} -m yolo_edu train ...")
    device = devices[names[local_rank % len(names)]]
    if device != CPU and (error := probe_device(device)):
        raise InputError(f"Device {device} failed a trial convolution: {error}\nSet {setting_name}=cpu.")
    return device


def select_working_device(gpu_devices: Iterable[torch.device]) -> torch.device:
    """Return the first of `gpu_devices` that passes `probe_device`, or else the CPU. Log each failure."""
    failures = []
    for device in gpu_devices:
        if not (error := probe_device(device)):
            break
        failures.append((device, error))
    else:
        device = CPU
    for failed_device, error in failures:
        log.warning("Using %s, because %s failed a trial convolution: %s", device, failed_device, error)
    return device


def probe_device(device: torch.device) -> str | None:
    """Run a small convolution on `device`. Return the first line of its error, or None if it succeeds.

    torch also lists GPUs whose driver is too old, or whose architecture this build has no kernels for.
    """
    try:
        images = torch.ones(1, 3, 8, 8, device=device)
        nn.functional.conv2d(images, images).sum().item()  # `item` waits for asynchronous errors
    except Exception as error:  # RuntimeError, AssertionError or DeferredCudaCallError
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def select_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` has instructions for it, or else float32: emulation is slower."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
        has_bfloat16 = device.type == "cpu" and has_avx512 and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_bfloat16 else torch.float32
