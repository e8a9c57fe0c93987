"""A `DataLoader` whose workers are threads.

OpenCV and Pillow release the GIL, so threads load in parallel. Unlike processes, they start at once on
Windows and macOS, and they share one image cache.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from torch.utils.data import DataLoader

from yolo_edu.dataloader.batch import Batch, Sample


class ThreadedDataLoader(DataLoader[Sample]):
    """Prefetches one batch with `num_workers` threads. With 0, it loads in the calling thread."""

    def __init__(self, *arguments: Any, num_workers: int = 0, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.thread_count = num_workers

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        if not self.thread_count:
            yield from super().__iter__()
            return
        with ThreadPoolExecutor(self.thread_count) as pool:
            current: list[Future[Sample]] = []
            for keys in [] if self.batch_sampler is None else self.batch_sampler:
                prefetched = [pool.submit(self.dataset.__getitem__, key) for key in keys]
                if current:
                    yield self.collate_fn([future.result() for future in current])
                current = prefetched
            yield self.collate_fn([future.result() for future in current])
