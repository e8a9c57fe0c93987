"""Muting an answer's debugging output, so that a check shows it for one input only."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from IPython.utils.capture import CapturedIO, capture_output


@contextmanager
def mute_output() -> Iterator[CapturedIO]:
    """Capture `print` and `display`. A `breakpoint()`, whose prompt would be invisible, only prints."""
    previous_hook = sys.breakpointhook
    sys.breakpointhook = lambda *_, **__: print("breakpoint")
    try:
        with capture_output(stderr=False) as captured:
            yield captured
    finally:
        sys.breakpointhook = previous_hook
