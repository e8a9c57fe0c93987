"""Running grading tasks in a worker process, with a timeout for each task."""

import multiprocessing
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory

from yolo_edu.course.classroom.grading.worker import Grade, GradingTask, grade_tasks
from yolo_edu.utils.errors import InputError

MAX_TIMEOUT_COUNT = 5  # for one student, whose remaining answers are then not run
STARTUP_TIMEOUT_SECONDS = 300  # for importing the libraries, which does not count against the student


def run_tasks(tasks: list[GradingTask], timeout_seconds: float) -> Iterator[Grade]:
    """Yield a grade for each task. After a timeout or a crash, a new process runs the remaining tasks."""
    done_count = timeout_count = 0
    while done_count < len(tasks) and timeout_count < MAX_TIMEOUT_COUNT:
        for grade in _run_in_process(tasks[done_count:], timeout_seconds):
            done_count += 1
            timeout_count += grade == "too slow"
            yield grade
    for _ in tasks[done_count:]:
        yield "too slow"


def _run_in_process(tasks: list[GradingTask], timeout_seconds: float) -> Iterator[Grade]:
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory, receiver:
        process = multiprocessing.Process(target=grade_tasks, args=(tasks, directory, sender), daemon=True)
        process.start()
        sender.close()
        try:
            _wait_until_ready(receiver)  # type: ignore[arg-type]  # a PipeConnection on Windows
            for _ in tasks:
                if not receiver.poll(timeout_seconds):
                    yield "too slow"
                    return
                yield receiver.recv()
        except EOFError, BrokenPipeError:
            yield "crashed"
        finally:
            process.kill()
            process.join()


def _wait_until_ready(receiver: Connection) -> None:
    """Raise if the worker fails to start. No student code has run yet, so this must not become a grade."""
    with suppress(EOFError, BrokenPipeError):
        if receiver.poll(STARTUP_TIMEOUT_SECONDS):
            receiver.recv()
            return
    raise InputError("The checks could not be loaded. Run `yolo-edu doctor` to find the cause.")
