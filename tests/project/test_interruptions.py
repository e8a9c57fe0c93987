"""Commands that are killed, or run out of disk space, while writing. Existing outputs must stay intact."""

import shutil
import signal
import subprocess
import sys

import pytest

from yolo_edu.course.paths import DATA
from yolo_edu.datasets.boards import COMPONENTS, component_board
from yolo_edu.formats import write_dataset
from yolo_edu.model.checkpoint import load_model
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.utils.files.temporary import remove_stale_temporaries

pytestmark = pytest.mark.slow

COMMANDS = {
    "convert": ["convert", "data", "out", "--to", "voc", "--overwrite"],
    "augment": ["augment", "data", "out", "--copies", "1", "--overwrite"],
    "export": ["export", DATA / "boards.pt", "--out", "out.onnx", "--overwrite"],
}
PREVIOUS_EXPORT = b"an earlier yolo_edu export"
TRAIN_ARGUMENTS = ["train", "data", "--out", "run", "--epochs", "3", "--set", "device=cpu"]
KILL_SIGNAL = getattr(signal, "SIGKILL", signal.SIGTERM)  # on Windows, SIGTERM cannot be handled either
KILL_HOOK_CODE = """
import fnmatch, itertools, os, sys
from yolo_edu.cli import main

counter = itertools.count(1)

def send_signal(name, arguments):
    if name == event and fnmatch.fnmatch(str(arguments[0]), pattern) and next(counter) == occurrence:
        print("sending the signal", flush=True)
        os.kill(os.getpid(), signal_number)

sys.addaudithook(send_signal)
main()
"""


@pytest.fixture
def directory(tmp_path):
    boards = [component_board(seed, size_hw=(96, 128)) for seed in range(24)]
    write_dataset(AnnotatedDataset(COMPONENTS, {"train": boards[:20], "val": boards[20:]}), tmp_path / "data")
    shutil.copytree(tmp_path / "data", tmp_path / "out")
    (tmp_path / "out.onnx").write_bytes(PREVIOUS_EXPORT)
    return tmp_path


def read_files(directory):
    """Return the bytes of every file, except the hidden temporary ones, by relative path."""
    names = [path.relative_to(directory) for path in directory.rglob("*") if path.is_file()]
    return {name: (directory / name).read_bytes() for name in names if not name.parts[0].startswith(".")}


def run_until_killed(directory, arguments, event, pattern, occurrence=1, signal_number=KILL_SIGNAL):
    """Run a command, and signal it just before its `occurrence`th `event` on a path that matches `pattern`.

    `event` is an audit event of Python's: "open", "os.mkdir" or "os.rename". Return the exit status.
    """
    settings = f"event, pattern, occurrence, signal_number = {event, pattern, occurrence, int(signal_number)}"
    command = [sys.executable, "-c", settings + KILL_HOOK_CODE, *arguments]
    process = subprocess.run(command, cwd=directory, stdout=subprocess.PIPE)
    assert b"sending the signal" in process.stdout and process.returncode != 0
    return process.returncode


def limit_file_size(size):
    """For `preexec_fn`: writing past this size fails, as it does on a full disk."""
    resource = pytest.importorskip("resource")
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("name", ["convert", "augment"])
def test_killed_command_leaves_the_old_directory(run_command, directory, name):
    before = read_files(directory)
    for occurrence in (1, 30):
        run_until_killed(directory, COMMANDS[name], "open", "*.out.partial*", occurrence)
        assert read_files(directory) == before
    run_command(*COMMANDS[name], cwd=directory)
    assert read_files(directory) != before
    assert not list(directory.glob(".*"))


def test_directory_moved_aside_by_a_killed_command_is_restored(directory):
    """Replacing a directory takes two renames, and the kill comes between them."""
    before = read_files(directory)
    run_until_killed(directory, COMMANDS["convert"], "os.rename", "*.out.partial*")
    remove_stale_temporaries(directory)  # as every command does before it writes there
    assert read_files(directory) == before and not list(directory.glob(".*"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows terminates a process without a signal")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP"])
def test_terminated_command_removes_its_temporary_directory(directory, signal_name):
    before, signal_number = read_files(directory), signal.Signals[signal_name]
    arguments = ["augment", "data", "out", "--copies", "200", "--size", "96", "--overwrite"]
    status = run_until_killed(directory, arguments, "open", "*.out.partial*", 10, signal_number)
    assert status == 128 + signal_number
    assert read_files(directory) == before and not list(directory.glob(".*"))


def test_killed_export_leaves_old_or_new_file(run_command, directory):
    run_until_killed(directory, COMMANDS["export"], "os.rename", "*.out.partial*")
    after_kill = (directory / "out.onnx").read_bytes()
    run_command(*COMMANDS["export"], cwd=directory)
    assert after_kill in (PREVIOUS_EXPORT, (directory / "out.onnx").read_bytes())


@pytest.mark.parametrize("name", COMMANDS)
def test_full_disk_is_an_error_and_changes_nothing(run_command, directory, name):
    before = read_files(directory)
    process = run_command(*COMMANDS[name], cwd=directory, status=1, preexec_fn=limit_file_size(1000))
    assert "File too large" in process.stderr
    assert read_files(directory) == before and not list(directory.glob(".out*"))


def test_run_resumes_exactly_after_kills_and_a_full_disk(run_command, directory):
    resume = ["train", "--resume", "run"]
    run_until_killed(directory, TRAIN_ARGUMENTS, "os.rename", "*.last.partial*", 2)
    run_until_killed(directory, resume, "open", "*.last.partial*")
    weights = (directory / "run" / "last.pt").read_bytes()
    assert (
        "File too large"
        in run_command(*resume, cwd=directory, status=1, preexec_fn=limit_file_size(10**6)).stderr
    )
    assert (directory / "run" / "last.pt").read_bytes() == weights
    assert load_model(directory / "run" / "last.pt").names == COMPONENTS

    run_command(*resume, cwd=directory)
    run_command(*TRAIN_ARGUMENTS, "--out", "uninterrupted", cwd=directory)
    assert (directory / "run" / "last.pt").read_bytes() == (
        directory / "uninterrupted" / "last.pt"
    ).read_bytes()
