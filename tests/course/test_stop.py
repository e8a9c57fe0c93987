"""Stop in a cell that trains keeps the partly trained model, and the cells after it run."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import jupytext
import pytest
import torch
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from yolo_edu.course.clinic.pipeline import STEP_COUNT, Pipeline
from yolo_edu.course.interrupts import InterruptHandler
from yolo_edu.course.paths import get_lesson_number, list_lessons
from yolo_edu.model.checkpoint import load_model

TIMEOUT_SECONDS = 300
BEFORE_FIRST_STEP = (torch.optim.Optimizer, "__init__", 1)
IN_THIRD_STEP = (torch.Tensor, "backward", 3)


def read_code_cells(script):
    return [cell for cell in jupytext.read(script).cells if cell.cell_type == "code"]


def is_training_cell(cell):
    return "training" in cell.metadata.get("tags", ()) or "train_step(network" in cell.source


LESSONS = {get_lesson_number(script): read_code_cells(script) for script in list_lessons(".py")}
TRAINING_LESSONS = [number for number, cells in LESSONS.items() if any(map(is_training_cell, cells))]


@contextmanager
def inject_interrupt(owner, method_name, call_number):
    """Raise SIGINT, as Stop does, in call `call_number` of a method. Yield the list of its calls."""
    original, calls = getattr(owner, method_name), []

    def call_with_interrupt(*arguments, **options):
        calls.append(method_name)
        if len(calls) == call_number:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments, **options)

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # as in a kernel
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, method_name, call_with_interrupt)
            yield calls
    except KeyboardInterrupt:
        pytest.fail("Stop raised KeyboardInterrupt.")
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert len(calls) >= call_number


def get_own_detector_cells():
    """Lesson 10's source from "Run your project" on, with what it needs from earlier cells."""
    sources = [cell.source for cell in LESSONS["10"]]
    start = next(index for index, source in enumerate(sources) if "load_project()" in source)
    setup = "detector = load_model(DATA / 'boards.pt').detector(); names = detector.names"
    return [sources[0], setup, *sources[start:]]


def test_handler_sets_a_flag_only_inside_its_block():
    outer_handler = signal.getsignal(signal.SIGINT)
    with InterruptHandler() as stop:
        assert not stop.requested
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)  # a second click on Stop
        assert stop.requested
    assert signal.getsignal(signal.SIGINT) is outer_handler


def test_handler_is_usable_outside_the_main_thread():
    def read_flag():
        with InterruptHandler() as stop:
            return stop.requested

    with ThreadPoolExecutor() as pool:
        assert pool.submit(read_flag).result() is False


def test_training_lessons_are_found():
    assert {"08", "09", "10", "13", "14"} <= set(TRAINING_LESSONS)


@pytest.mark.slow
@pytest.mark.parametrize("number", sorted(set(TRAINING_LESSONS) - {"09", "10"}))  # those train the project
def test_stop_keeps_the_model_and_later_cells_run(number, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cells, namespace = LESSONS[number], {"__name__": "__main__"}
    training_indices = [index for index, cell in enumerate(cells) if is_training_cell(cell)]
    for cell in cells[: training_indices[0]]:
        if not cell.source.startswith("show("):  # figures define nothing
            exec(cell.source, namespace)

    earlier_checkpoints = {}
    for attempt, injection in enumerate([BEFORE_FIRST_STEP, IN_THIRD_STEP], start=1):
        for cell in cells[training_indices[0] :]:
            if is_training_cell(cell):
                with inject_interrupt(*injection) as calls:
                    exec(cell.source, namespace)
                assert len(calls) <= 3
            else:
                exec(cell.source, namespace)

        printed = capsys.readouterr().out
        directories = list(Path("runs").glob(f"lesson-{number}*-{attempt}"))
        assert len(directories) == len(training_indices)
        for directory in directories:
            assert directory.as_posix() in printed
            assert load_model(directory / "last.pt").names
        assert all(path.read_bytes() == content for path, content in earlier_checkpoints.items())
        earlier_checkpoints = {path: path.read_bytes() for path in Path("runs").rglob("*.pt")}


@pytest.mark.slow
def test_stop_keeps_the_project_model_and_later_cells_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # restores the path that `load_project` changes
    namespace = {"__name__": "__main__"}
    for cell in LESSONS["09"]:
        if is_training_cell(cell):
            with inject_interrupt(*IN_THIRD_STEP) as calls:
                exec(cell.source, namespace)
            assert len(calls) <= 16  # one epoch
        elif not cell.source.startswith("show("):
            exec(cell.source, namespace)
    assert len(list(Path("runs").glob("lesson-09-*/weights.pt"))) == 2


@pytest.mark.slow
def test_clinic_finishes_its_run_after_stop():
    with inject_interrupt(*IN_THIRD_STEP):
        assert len(Pipeline().training.losses) == STEP_COUNT


@pytest.mark.slow
def test_model_outlives_an_interrupted_kernel(tmp_path):
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()

    def interrupt_on_output(message):
        if "step 16:" in message["content"].get("text", ""):
            manager.interrupt_kernel()

    try:
        client.start_channels()
        client.wait_for_ready(TIMEOUT_SECONDS)
        for source in get_own_detector_cells():
            source = source.replace(
                '"--steps", "', '"--steps", "1000'
            )  # only Stop ends it before the timeout
            hook = interrupt_on_output if ".main(" in source else lambda message: None
            reply = client.execute_interactive(source, output_hook=hook, timeout=TIMEOUT_SECONDS)["content"]
            assert reply["status"] == "ok", reply
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert len(list(tmp_path.glob("runs/*/weights.pt"))) == 1
