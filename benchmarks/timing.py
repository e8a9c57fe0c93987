"""The definition of a benchmark job, and the measurement of one tool's workload.

Tools never share a process, since some peers patch torch, OpenCV and Pillow when they are imported.
Every run starts in a new, empty working directory, so a workload writes its output to a relative path.
"""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

YOLO_EDU = "yolo-edu"  # this package's name among the tools
MIN_TOTAL_SECONDS = 1.0  # a workload is repeated until it has run this long, and its median is reported
MAX_REPEAT_COUNT = 200
SINGLE_RUN_SECONDS = 10  # a first run that takes longer is not repeated
DEFAULT_TIMEOUT_SECONDS = 120


class Call:
    """A function in a warm process. `prepare(*arguments)` is not timed, and returns the function that is.

    That function returns the result: None, or a number that shows whether the tools did the same work.
    """

    def __init__(self, prepare: Callable[..., Callable[[], float | None]], *arguments: object) -> None:
        self.prepare, self.arguments = prepare, arguments


class Command:
    """A subprocess, timed from its start to its exit."""

    def __init__(self, *arguments: object) -> None:
        self.arguments = [str(argument) for argument in arguments]


type Workload = Call | Command
type ResultReader = Callable[[Path], float]


def build_cli_command(*arguments: object) -> Command:
    return Command(sys.executable, "-m", "yolo_edu", *arguments)


def build_python_command(code: str, *arguments: object) -> Command:
    return Command(sys.executable, "-c", code, *arguments)


@dataclass(frozen=True)
class Job:
    """One row of the table: yolo-edu's `workload`, and the equivalent one of each of the `peers`."""

    feature: str
    interface: str  # "command", "function" or "lesson"
    size: str
    workload: Workload
    peers: dict[str, Workload]
    target_seconds: float | None = None  # the time to meet, if there are no peers
    read_result: ResultReader | None = None  # computes the result from a run's working directory
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS


@dataclass(frozen=True)
class Timing:
    seconds: float  # wall time
    cpu_seconds: float  # summed over all threads
    peak_megabytes: float = 0  # resident memory of the process and its children, sampled at 10 Hz
    result: float | None = None
    timed_out: bool = False  # if so, `seconds` is a lower bound


class BenchmarkRunner:
    """Measures workloads. Each tool has one worker process, which is reused until `close`."""

    def __init__(self) -> None:
        self.workers: dict[str, ProcessPoolExecutor] = {}

    def measure_workload(self, tool: str, workload: Workload, job: Job) -> Timing:
        if tool not in self.workers:
            self.workers[tool] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _discard_output)
        worker = self.workers[tool]
        process = psutil.Process(worker.submit(os.getpid).result())
        with _track_peak_megabytes(process, include_parent=isinstance(workload, Call)) as peak:
            future = worker.submit(_repeat_workload, workload, job.read_result)
            try:
                seconds, cpu_seconds, result = future.result(job.timeout_seconds)
            except TimeoutError:
                for member in [*process.children(recursive=True), process]:
                    member.kill()
                del self.workers[tool]
                return Timing(job.timeout_seconds, job.timeout_seconds, peak[0], timed_out=True)
        return Timing(seconds, cpu_seconds, peak[0], result)

    def close(self) -> None:
        while self.workers:
            self.workers.popitem()[1].shutdown()


def _discard_output() -> None:
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_descriptor, 1)
    os.dup2(null_descriptor, 2)


def _repeat_workload(workload: Workload, read_result: ResultReader | None) -> tuple[float, float, float]:
    """Return the median seconds, the mean CPU seconds and the result. A short first run is a warm-up."""
    run = (
        workload.prepare(*workload.arguments)
        if isinstance(workload, Call)
        else lambda: _run_command(workload)
    )
    durations: list[tuple[float, float]] = []
    while True:
        with TemporaryDirectory() as directory, contextlib.chdir(directory):
            start_cpu_time, start_time = _get_cpu_seconds(), time.perf_counter()
            result = run()
            durations.append((time.perf_counter() - start_time, _get_cpu_seconds() - start_cpu_time))
            samples = durations if durations[0][0] > SINGLE_RUN_SECONDS else durations[1:]
            if sum(seconds for seconds, _ in samples) > MIN_TOTAL_SECONDS or len(samples) == MAX_REPEAT_COUNT:
                seconds, cpu_seconds = zip(*samples, strict=True)
                result = read_result(Path(directory)) if read_result else result
                return median(seconds), sum(cpu_seconds) / len(samples), result


def _run_command(command: Command) -> None:
    process = subprocess.run(command.arguments, capture_output=True, encoding="utf-8", errors="replace")
    if process.returncode:
        output = process.stdout[-1000:] + process.stderr[-3000:]
        raise RuntimeError(f"{command.arguments} exited with status {process.returncode}:\n{output}")


def _get_cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


@contextlib.contextmanager
def _track_peak_megabytes(process: psutil.Process, include_parent: bool) -> Iterator[list[float]]:
    """Yield a list whose one item is the peak memory of `process`'s children, and optionally of `process`."""
    peak, stop_event = [0.0], threading.Event()

    def poll_memory() -> None:
        while not stop_event.wait(0.1):
            with contextlib.suppress(psutil.NoSuchProcess):
                processes = process.children(recursive=True) + [process] * include_parent
                peak[0] = max(peak[0], sum(member.memory_info().rss for member in processes) / 2**20)

    threading.Thread(target=poll_memory, daemon=True).start()
    try:
        yield peak
    finally:
        stop_event.set()
