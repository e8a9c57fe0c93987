"""Saving a run's checkpoints, and saving and loading the state from which it resumes."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from yolo_edu.datasets.split import SplitDataset
from yolo_edu.evaluation.metrics import DetectionMetrics
from yolo_edu.model.checkpoint import CHECKPOINT_ERRORS, Model, save_model, verify_checksums
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.training.history import Run, StepRecord, ValidationRecord
from yolo_edu.training.migration import migrate_parts
from yolo_edu.training.recipes import Recipe
from yolo_edu.training.recipes.components import TrainingComponents
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files import atomic_file

RESUME_FILE_NAME, FORMAT_VERSION = "resume.pt", 2


def save_weights(run: Run, model: Model, recipe: Recipe, *, is_last: bool) -> None:
    """After an epoch, write last.pt, best.pt if its validation is the best so far, and any periodic copy."""
    if recipe.nosave and not is_last:
        return
    names = ["last.pt"]
    if recipe.nosave or (run.validations and run.best.step == len(run.steps)):
        names.append("best.pt")
    if recipe.save_period > 0 and run.epochs_done % recipe.save_period == 0:
        names.append(f"round-{run.epochs_done}.pt")
    for name in names:
        save_model(model, run.folder / name, overwrite=True)


def save_state(run: Run, components: TrainingComponents, dataset: AnnotatedDataset) -> None:
    """Write everything that the next epoch depends on. Batches depend only on the step index."""
    contents = {
        "format_version": FORMAT_VERSION,
        "labels": _hash_labels(dataset),
        "val_indices": list(dataset.val_indices) if isinstance(dataset, SplitDataset) else None,
        "split_record": components.model.split_record,
        "parts": [part.state_dict() for part in components.get_stateful_objects()],
        "confidence": components.model.confidence,
        "rounds_done": run.epochs_done,
        "seconds": run.seconds,
        "own_parts": run.custom_parts,
        "steps": torch.tensor(run.steps, dtype=torch.float64),
        "validations": [
            (*counts, torch.tensor(scores.label_counts), torch.tensor(scores.average_precision))
            for *counts, scores in run.validations
        ],
    }
    with (
        atomic_file(run.folder / RESUME_FILE_NAME, overwrite=True) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        torch.save(contents, file)


def read_state(run_directory: Path) -> dict[str, Any]:
    """Read resume.pt. Format 1 lacks `val_indices` and `split_record`."""
    try:
        with (run_directory / RESUME_FILE_NAME).open("rb") as file:
            verify_checksums(file)
            contents: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
        version, _ = contents["format_version"], contents["labels"]
    except CHECKPOINT_ERRORS as error:
        raise InputError(
            f"{run_directory / RESUME_FILE_NAME} is corrupt. "
            f"Start a new run with --weights {run_directory / 'last.pt'}."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{run_directory / RESUME_FILE_NAME}: expected format_version {FORMAT_VERSION} or lower, got "
            f"{version}. A newer yolo-edu began the run: update yolo-edu to resume it."
        )
    return contents


def load_state(
    run_directory: Path, components: TrainingComponents, dataset: AnnotatedDataset, custom_parts: list[str]
) -> Run:
    """Restore `components` to the end of the last completed epoch, and return the run's history."""
    contents = read_state(run_directory)
    if contents["labels"] != _hash_labels(dataset):
        raise InputError(
            f"The labels have changed. Start a new run with --weights {run_directory / 'last.pt'}."
        )
    if missing := [name for name in contents["own_parts"] if name not in custom_parts]:
        raise InputError(
            f"The run began with custom {' and '.join(missing)}. Pass the same to `train` again."
        )
    try:
        if contents["rounds_done"]:  # otherwise `components` is already in the saved, initial state
            states = (
                migrate_parts(contents, components) if contents["format_version"] == 1 else contents["parts"]
            )
            for part, state in zip(components.get_stateful_objects(), states, strict=True):
                part.load_state_dict(state)
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"The network or the settings have changed since the run in {run_directory} began."
        ) from error
    components.model.confidence = contents["confidence"]
    run = Run(run_directory, contents["rounds_done"], contents["seconds"], custom_parts)
    run.steps = [StepRecord(*row) for row in contents["steps"].tolist()]
    for step, seconds, image_count, label_counts, average_precision in contents["validations"]:
        scores = DetectionMetrics(dataset.names, label_counts.numpy(), average_precision.numpy(), image_count)
        run.validations.append(ValidationRecord(step, seconds, image_count, scores))
    return run


def _hash_labels(dataset: AnnotatedDataset) -> str:
    digest = hashlib.sha256(repr(dataset.names).encode())
    for images in dataset.splits.values():
        for image in images:
            digest.update(np.column_stack([image.class_ids, image.boxes_xyxy.round(3)]).tobytes())
    return digest.hexdigest()
