"""Thread pools preserve order and prefetch a bounded number of items. Progress bars need a terminal."""

import sys
from itertools import count

import pytest

from yolo_edu.utils import parallel
from yolo_edu.utils.parallel import THREAD_COUNT, parallel_imap, parallel_map


@pytest.mark.parametrize(
    ("is_terminal", "delay_seconds", "is_shown"), [(True, 0, True), (False, 0, False), (True, 10**6, False)]
)
def test_progress_bar_needs_terminal_and_delay(capsys, monkeypatch, is_terminal, delay_seconds, is_shown):
    monkeypatch.setattr(parallel, "PROGRESS_DELAY_SECONDS", delay_seconds)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    assert parallel_map(abs, range(0, -50, -1), "Checking") == list(range(50))
    stderr = capsys.readouterr().err
    assert "Checking" in stderr if is_shown else stderr == ""


def test_parallel_imap_prefetches_bounded_number_of_items():
    items = count()
    outputs = parallel_imap(str, items)
    assert next(items) == 0  # nothing is consumed before the first output is requested
    assert next(outputs) == "1"
    assert next(items) <= 2 * THREAD_COUNT + 2
