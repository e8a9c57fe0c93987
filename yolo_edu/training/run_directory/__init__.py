"""A run's output directory: choosing it, and starting or resuming a run in it without losing a file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from yolo_edu.dataloader.batch import Batch
from yolo_edu.training.callbacks.base import Callback
from yolo_edu.training.history import Run
from yolo_edu.training.recipes import Recipe, dump_recipe, override_recipe
from yolo_edu.training.resume import RESUME_FILE_NAME
from yolo_edu.training.run_directory.locking import OutputDirectory, check_name_conflicts
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files import atomic_file, create_numbered_directory
from yolo_edu.utils.files.run_files import (
    INITIAL_WEIGHTS_FILE_NAME,
    SETTINGS_FILE_NAME,
    TRAINING_SIGNATURES,
    find_training_files,
    match_signatures,
)


def get_requested_directory(recipe: Recipe, out: Path | None) -> Path | None:
    """Return the directory that `out` or `recipe.exist_ok` names, if any."""
    return Path(recipe.project, recipe.name) if out is None and recipe.exist_ok else out


@contextmanager
def lock_run_directory(path: Path | None, recipe: Recipe) -> Iterator[OutputDirectory]:
    """Lock `path` or, if it is None, a new numbered directory, which is removed again if it stays empty."""
    directory = path or create_numbered_directory(Path(recipe.project), recipe.name)
    try:
        with (output := OutputDirectory(directory, "train", find_training_files)).lock():
            yield output
    finally:
        if path is None:
            with suppress(OSError):
                directory.rmdir()


def check_new_run(
    output: OutputDirectory, recipe: Recipe, callbacks: Sequence[Callback], *, overwrite: bool
) -> None:
    """Raise if the run would replace a user's file or, without `overwrite`, another run."""
    names = [SETTINGS_FILE_NAME, *_list_output_names(output.path, recipe, callbacks)]
    if _replaces_weights(output, recipe):
        names.append(INITIAL_WEIGHTS_FILE_NAME)
    output.check_writable(names, overwrite=overwrite)


def check_resumed_run(output: OutputDirectory, recipe: Recipe, callbacks: Sequence[Callback]) -> None:
    """Raise if the run would replace a file that a user has put in its directory since it stopped."""
    run_files = match_signatures(output.path, TRAINING_SIGNATURES)
    check_name_conflicts(output.path, _list_output_names(output.path, recipe, callbacks), run_files)


def _list_output_names(directory: Path, recipe: Recipe, callbacks: Sequence[Callback]) -> list[str]:
    names = ["best.pt", "last.pt", RESUME_FILE_NAME]
    names += [name for callback in callbacks for name in callback.output_names]
    if recipe.save_period > 0:
        names += [path.name for path in directory.iterdir() if re.fullmatch(r"round-\d+\.pt", path.name)]
    return names


class CommitCallback(Callback):
    """Deletes the replaced run when the new one has completed its first step."""

    def __init__(self, output: OutputDirectory) -> None:
        self.output = output

    def on_step_end(self, run: Run, batch: Batch, progress: float) -> None:
        if len(run.steps) == 1:
            self.output.commit()


def start_run_directory(output: OutputDirectory, recipe: Recipe) -> None:
    """Back up the previous run, and record the settings of the new one."""
    initial_weights = None
    if _replaces_weights(output, recipe):  # resuming reads `weights` again, so the run needs its own copy
        initial_weights = Path(recipe.weights or "").read_bytes()
    files = {key: _resolve_paths(getattr(recipe, key)) for key in ("data", "weights", "cfg")}
    if initial_weights:
        files["weights"] = output.path.resolve() / INITIAL_WEIGHTS_FILE_NAME
    output.back_up_run()
    with atomic_file(output.path / SETTINGS_FILE_NAME) as temporary_path:
        temporary_path.write_text(dump_recipe(override_recipe(recipe, files)), encoding="utf-8")
    if initial_weights:
        with atomic_file(files["weights"]) as temporary_path:
            temporary_path.write_bytes(initial_weights)


def _resolve_paths(value: str | list[str] | None) -> Any:
    """Make each existing path in a setting's `value` absolute. Names such as yolov5n are unchanged."""
    if isinstance(value, list):
        return [_resolve_paths(item) for item in value]
    return Path(value).resolve() if value and Path(value).exists() else value


def _replaces_weights(output: OutputDirectory, recipe: Recipe) -> bool:
    """Return whether `recipe.weights` is a file of the run that is being replaced."""
    weights = Path(recipe.weights or "")
    return weights.is_file() and any(map(weights.samefile, find_training_files(output.path)))


def find_resumable_run(recipe: Recipe) -> Path:
    """Return the directory of the unfinished run that `recipe.resume` names or, for `true`, the latest."""
    if isinstance(recipe.resume, str):
        path = Path(recipe.resume)
        directory = path.parent if path.is_file() else path
        state_paths = [state_path for state_path in [directory / RESUME_FILE_NAME] if state_path.is_file()]
    else:
        state_paths = list((directory := Path(recipe.project)).glob(f"*/{RESUME_FILE_NAME}"))
    if not state_paths:
        raise InputError(
            f"There is no unfinished run in {directory}. To train a finished one further, use --weights."
        )
    return max(state_paths, key=lambda state_path: state_path.stat().st_mtime).parent
