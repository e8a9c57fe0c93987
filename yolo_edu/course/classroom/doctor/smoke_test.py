"""Smoke tests: a few training steps, and an ONNX export that must detect defects."""

import os
import shutil
import statistics
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from yolo_edu.course.classroom.doctor.diagnostic import Diagnostic
from yolo_edu.course.paths import DATA

STEP_COUNT = 30
LONGEST_CELL_STEP_COUNT = 600  # lesson 10's training, with its validations, costs as much as this many


def check_device() -> Diagnostic:
    from yolo_edu.model.device import DEVICE_VARIABLE
    from yolo_edu.training.distributed import open_distributed_context

    with open_distributed_context() as context:
        summary = f"training runs on {context}"
    if os.environ.get(DEVICE_VARIABLE):
        return Diagnostic("ok", f"{summary}, as {DEVICE_VARIABLE} specifies")
    if context.device.type == "cpu" and shutil.which("nvidia-smi"):
        fix = "The course needs no GPU. To use it, update its driver and run `python run.py --cuda doctor`."
        return Diagnostic("note", f"{summary}, although there is an NVIDIA driver", fix)
    return Diagnostic("ok", summary)


def check_training() -> Diagnostic:
    """Train on one batch for `STEP_COUNT` steps. The loss must decrease; the step time gives an estimate."""
    from yolo_edu.datasets.boards import generate_boards
    from yolo_edu.training.distributed import open_distributed_context
    from yolo_edu.training.history import Run
    from yolo_edu.training.recipes import load_recipe
    from yolo_edu.training.run import build_components
    from yolo_edu.training.step import train_step

    losses, timestamps = [], []
    with open_distributed_context() as context:
        components = build_components(generate_boards(10), load_recipe("fast"), context)
        components.start_epoch(Run(Path()), iter([0.3]))  # 30% into a run, so the warm-up is over
        batch = next(iter(components.data_loader)).to(context.device)
        for _ in range(STEP_COUNT):
            terms = train_step(
                components.network, batch, components.criterion, components.optimizer, context.dtype
            )
            losses.append(terms.total.item())
            timestamps.append(time.perf_counter())
    if not losses[-1] < losses[0]:
        fix = "Set the environment variable YOLO_EDU_DEVICE=cpu. If that passes, update the GPU's driver."
        return Diagnostic(
            "FAIL", f"expected the loss to decrease from {losses[0]:.2f}, got {losses[-1]:.2f}", fix
        )
    step_seconds = statistics.median(end - start for start, end in pairwise(timestamps))
    seconds = max(10, round(LONGEST_CELL_STEP_COUNT * step_seconds, -1))
    summary = f"the loss decreases; the longest training cell will take about {seconds:.0f} seconds"
    if seconds > 180:
        return Diagnostic(
            "note", summary, "Plug the laptop in, leave power-saving mode, and close other programs."
        )
    return Diagnostic("ok", summary)


def check_inference() -> Diagnostic:
    """Export the shipped model to ONNX, and run it on one generated board."""
    from yolo_edu.datasets.boards import defect_board
    from yolo_edu.export import export_onnx
    from yolo_edu.load import load_detector
    from yolo_edu.model.checkpoint import load_model

    with TemporaryDirectory() as directory:
        export_onnx(load_model(DATA / "boards.pt"), path := Path(directory, "boards.onnx"))
        detector = load_detector(path)
    board = defect_board(1)
    pixels, start_time = board.read(), time.perf_counter()
    detection_count = len(detector.find(pixels).scores)
    milliseconds = 1000 * (time.perf_counter() - start_time)
    summary = f"{detection_count} boxes for {len(board.class_ids)} defects, in {milliseconds:.0f} ms"
    return (
        Diagnostic("ok", summary)
        if detection_count
        else Diagnostic("FAIL", summary, "Get a fresh copy of data/boards.pt.")
    )
