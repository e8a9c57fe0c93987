"""Loading a model of any format. Backends are imported lazily, so ONNX never imports torch."""

import os
import re
from pathlib import Path
from typing import Protocol, runtime_checkable

from yolo_edu.detector import Detector
from yolo_edu.inference import Provider
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.keywords import reject_module_calls, suggest_keywords

__all__ = ["load_detector"]

reject_module_calls(__name__)


@runtime_checkable
class TrainingRun(Protocol):
    """The attribute of `training.Run` that loading needs. Importing that class would import torch."""

    folder: Path


ModelSource = Path | str | TrainingRun


def resolve_model_path(source: ModelSource) -> Path:
    """Return the model file of `source`: a file, a run or its directory, or yolov5n to yolov5x."""
    if not isinstance(source, str | os.PathLike | TrainingRun):
        raise InputError(
            f"Expected a model's path, a run or yolov5n to yolov5x, got {type(source).__name__}."
        )
    path = Path(source.folder if isinstance(source, TrainingRun) else source)
    if path.is_dir() and (path / "best.pt").is_file():
        return path / "best.pt"
    if path.is_file():
        return path
    if re.fullmatch(r"yolov5[nsmlx](\.pt)?", str(path)):
        from yolo_edu.model.pretrained import resolve_weights

        return resolve_weights(str(path))
    raise InputError(
        f"There is no model file at {path / 'best.pt' if path.is_dir() else path}. "
        "Pass a .pt, .onnx or .pt2 file, a run directory, or yolov5n to yolov5x."
    )


@suggest_keywords
def load_detector(
    path: ModelSource | Detector,
    provider: Provider = "cpu",
    *,
    device: str | int | None = None,
    scale: float | None = None,
) -> Detector:
    """Return a detector for a model.

    Args:
        path: a .pt, .onnx or .pt2 file, a run or its directory, yolov5n to yolov5x, or a `Detector`.
        provider: the execution provider for an ONNX file.
        device: cpu, mps, cuda or a GPU's number. By default, a .pt file uses a working GPU, as in training.
        scale: resize every image by this factor and tile it, instead of following the model's resize rule.
    """
    device = None if device is None else str(device).lower()
    if isinstance(path, Detector):
        if device or provider != "cpu":
            raise InputError("A loaded detector cannot change its `device` or `provider`. Pass its file.")
        return path.override_scale(scale)
    return _load_file(resolve_model_path(path), provider, device).override_scale(scale)


def _load_file(path: Path, provider: Provider, device: str | None) -> Detector:
    if (suffix := path.suffix.lower()) not in (".pt", ".onnx", ".pt2"):
        raise InputError(f"{path} is not a model: its suffix must be .pt, .onnx or .pt2, got {suffix!r}.")
    if suffix == ".onnx" and provider == "cpu" and device in ("cuda", "cuda:0", "0"):
        provider = "cuda"
    elif suffix != ".pt" and device not in (None, "cuda" if provider == "cuda" else "cpu"):
        raise InputError(f"{path.name} cannot run on device {device}. Omit `device`, or pass a .pt file.")
    if suffix == ".onnx":
        from yolo_edu.load.onnx import load_onnx

        return load_onnx(path, provider)
    if provider != "cpu":
        raise InputError(
            f"The {provider} provider runs only ONNX files, got {path.name}. Run `yolo-edu export`."
        )
    if suffix == ".pt2":
        from yolo_edu.load.pt2 import load_pt2

        return load_pt2(path)
    from yolo_edu.model.checkpoint import load_model
    from yolo_edu.model.device import choose_device

    return load_model(path).detector(device=choose_device(device))
