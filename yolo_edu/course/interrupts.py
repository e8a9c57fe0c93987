"""Jupyter's Stop button in a cell that trains: it ends the training, and the rest of the cell still runs."""

import signal
import threading
from typing import Self

from yolo_edu.dataloader.batch import Batch
from yolo_edu.training.callbacks.base import Callback
from yolo_edu.training.history import Run


class InterruptHandler(Callback):
    """Inside its `with` block, SIGINT (Stop) sets `requested` and raises no `KeyboardInterrupt`.

    An exception could be raised during an optimizer step, or before the model exists. A flag is read
    between steps: by a hand-written loop, or by this object when it is one of the `callbacks` of `train`.
    """

    requested = False

    def __enter__(self) -> Self:
        self._receives_signals = threading.current_thread() is threading.main_thread()
        if self._receives_signals:
            self._previous_handler = signal.signal(signal.SIGINT, self._handle_signal)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._receives_signals:
            signal.signal(signal.SIGINT, self._previous_handler)

    def on_step_end(self, run: Run, batch: Batch, progress: float) -> None:
        if self.requested:
            print(f"Stopped after step {len(run.steps)}. Validating and saving the partly trained model.")
            print("Its scores will be lower than the lesson says. For a full run, run this cell again.")
            run.stop_requested = True

    def _handle_signal(self, *signal_and_frame: object) -> None:
        self.requested = True
