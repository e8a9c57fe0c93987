"""Callbacks: what a run displays while it trains, and the reports that it writes."""

from collections.abc import Sequence
from typing import Any

from yolo_edu.training.callbacks.base import Callback

__all__ = ["Callback", "build_default_callbacks"]


def build_default_callbacks(*, plots: bool = True, overrides: Sequence[Callback] = ()) -> list[Callback]:
    """Build the progress bar, the CSV and TensorBoard loggers and, with `plots`, the figures.

    A callback in `overrides` replaces the default of its own class, so that no file is written twice.
    """
    from yolo_edu.training.callbacks.csv_logger import CsvLogger
    from yolo_edu.training.callbacks.notebook import is_in_notebook
    from yolo_edu.training.callbacks.progress_bar import ProgressBar
    from yolo_edu.training.callbacks.tensorboard import TensorBoardLogger

    def get_or_create[Kind: Callback](kind: type[Kind], **options: Any) -> Kind:
        override = next((callback for callback in overrides if isinstance(callback, kind)), None)
        return override or kind(**options)

    tensorboard = get_or_create(TensorBoardLogger, plots=plots)
    callbacks = [get_or_create(ProgressBar), get_or_create(CsvLogger), tensorboard]
    if plots:  # matplotlib is slow to import
        from yolo_edu.training.callbacks.live_curves import LiveCurves
        from yolo_edu.training.callbacks.plots import PlotWriter

        callbacks.append(get_or_create(PlotWriter, on_save=tensorboard.add_image_file))
        if is_in_notebook():
            callbacks.append(get_or_create(LiveCurves))
    return callbacks
