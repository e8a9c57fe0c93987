"""Distributed data-parallel training: the processes that torchrun starts, each with its own device."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed, nn

from yolo_edu.model.device import CPU, choose_device, select_dtype
from yolo_edu.utils.errors import InputError


@dataclass(frozen=True)
class DistributedContext:
    """This process's device, dtype and rank. The default is a single process on the CPU."""

    device: torch.device = CPU
    dtype: torch.dtype = torch.float32
    rank: int = 0
    world_size: int = 1

    def __str__(self) -> str:
        processes = f", in {self.world_size} processes" * (self.world_size > 1)
        return f"{self.device.type} in {str(self.dtype).removeprefix('torch.')}{processes}"

    @property
    def is_main(self) -> bool:
        """Whether this is the process that measures time, validates and writes files."""
        return self.rank == 0

    def broadcast[Value](self, value: Value) -> Value:
        """Return the main process's `value`, in every process."""
        objects: list[Any] = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(objects)
        return objects[0]

    def broadcast_each(self, values: Iterable[float]) -> Iterator[float]:
        """Yield the main process's `values` in every process, so that all take the same steps."""
        iterator = iter(values if self.is_main else ())
        while (value := self.broadcast(next(iterator, None))) is not None:
            yield value

    def synchronize_batch_norm(self, network: nn.Module) -> None:
        """Make `network`'s BatchNorm layers compute their statistics over all the processes."""
        if self.world_size == 1 or self.device.type != "cuda":
            raise InputError(f"sync_bn needs several GPUs under torchrun, got {self}. Remove sync_bn.")
        nn.SyncBatchNorm.convert_sync_batchnorm(network)

    def move_to_device(self, network: nn.Module) -> None:
        """Move `network` to the device in channels-last layout, in which convolutions are fastest."""
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def wrap_model(self, network: nn.Module) -> nn.Module:
        """Return `network`, wrapped so that its gradients are averaged over the processes."""
        return nn.parallel.DistributedDataParallel(network) if self.world_size > 1 else network


@contextmanager
def open_distributed_context(device_name: str | None = None) -> Iterator[DistributedContext]:
    """Choose the device, as `choose_device` does. Under torchrun, also join the process group."""
    world_size, rank = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
    device = choose_device(device_name, int(os.environ.get("LOCAL_RANK", 0)), world_size)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if world_size > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" and os.name != "nt" else "gloo")
    try:
        yield DistributedContext(device, select_dtype(device), rank, world_size)
    finally:
        if world_size > 1:
            distributed.destroy_process_group()
