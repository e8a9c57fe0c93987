"""Thread pools and progress bars. Pillow, OpenCV and ONNX Runtime release the GIL, so threads scale."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import RLock

THREAD_COUNT = min(8, os.process_cpu_count() or 1)
PROGRESS_DELAY_SECONDS = 1.0
_PROGRESS_LOCK = RLock()


def parallel_imap[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item]
) -> Iterator[Output]:
    """Yield `function(item)` for each item, in order. Prefetching is bounded, so memory use is constant."""
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        yield from pool.map(function, items, buffersize=2 * THREAD_COUNT)


def parallel_map[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item], description: str
) -> list[Output]:
    """Return the outputs of `parallel_imap` as a list, with a progress bar titled `description`."""
    return list(track_progress(parallel_imap(function, items), len(items), description))


def track_progress[Item](items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Yield `items`. In a terminal, show a progress bar once `PROGRESS_DELAY_SECONDS` have elapsed."""
    from tqdm import tqdm

    tqdm.set_lock(_PROGRESS_LOCK)  # its default, a multiprocessing lock, starts a resource tracker process
    yield from tqdm(
        items, description, total, unit="image", leave=False, disable=None, delay=PROGRESS_DELAY_SECONDS
    )
