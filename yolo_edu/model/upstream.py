"""Reading upstream YOLOv5's checkpoints without upstream's code.

They are pickles of whole Python objects, and a pickle may call whatever it names. So every class or function
that one names is replaced with a stub that only stores attributes, from which the tensors are extracted.
"""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from yolo_edu.model.description import ModelConfig


class PickleStub:
    """Replaces a pickled class or function: ignores its arguments and stores its state."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.state = state


def build_pickle_stubs(names: list[str]) -> list[Any]:
    """Return the (class, name) pairs that `torch.serialization.safe_globals` takes."""
    return [(PickleStub, name) for name in names]


def convert_upstream_checkpoint(contents: dict[str, Any]) -> dict[str, Any]:
    """Convert the `contents` of an upstream checkpoint to the keys of a yolo-edu checkpoint."""
    network = contents.get("ema") or contents["model"]
    names = network.state["names"]  # a list up to v6, a dictionary by class id since
    config = network.state["yaml"]
    return {
        "description": {key: config[key] for key in ModelConfig.__struct_fields__ if key in config},
        "names": [str(names[class_id]) for class_id in range(len(names))],
        "resize": {"input_hw": (640, 640)},
        "weights": dict(_iterate_tensors(network)),
    }


def _iterate_tensors(module: Any, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    """Yield the items of the `state_dict` of the module that the stub `module` replaces."""
    for name, tensor in (module.state["_parameters"] | module.state["_buffers"]).items():
        if tensor is not None:
            yield prefix + name, tensor
    for name, child in module.state["_modules"].items():
        yield from _iterate_tensors(child, f"{prefix}{name}.")
