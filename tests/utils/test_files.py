"""Outputs replace only previous outputs, tolerate locked paths, and leave no stale temporary files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files import (
    atomic_directory,
    atomic_file,
    create_numbered_directory,
    temporary,
    write_recorded_file,
)
from yolo_edu.utils.files.manifest import Manifest

PREVIOUS = {"data.yaml": "names: [nut]", "labels/a.txt": "0", "stale/b.txt": "0"}
CURRENT = {"data.yaml": "names: [bolt]", "labels/a.txt": "1", "labels/c.txt": "1"}
# Opens a temporary directory and a temporary file, then completes both when stdin is closed.
WRITER_SCRIPT = """
import sys
from pathlib import Path
from yolo_edu.utils.files import atomic_file, atomic_directory
with atomic_directory(Path("live")) as directory, atomic_file(Path("live.onnx")) as file:
    (directory / "a.txt").write_text("a")
    file.write_text("model")
    print("ready", flush=True)
    sys.stdin.read()
"""


def create_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file() and path.suffix != ".jsonl"]
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


def write_output(directory, files, **options):
    with atomic_directory(directory, **options) as temporary_directory:
        create_files(temporary_directory, files)


def start_writer(directory):
    command = [sys.executable, "-c", WRITER_SCRIPT]
    process = subprocess.Popen(command, cwd=directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline().strip() == b"ready"
    return process


@pytest.fixture
def output_directory(tmp_path):
    write_output(tmp_path / "out", PREVIOUS)
    return tmp_path / "out"


@pytest.fixture
def lock_renames(monkeypatch):
    """Make the first `failure_count` renames of paths that match `pattern` fail as on Windows."""
    monkeypatch.setattr(temporary, "RETRY_DELAYS_SECONDS", (0,) * len(temporary.RETRY_DELAYS_SECONDS))

    def install_lock(pattern, failure_count=1000):
        failures, replace = iter(range(failure_count)), Path.replace

        def rename_unless_locked(source, destination):
            if source.match(pattern) and next(failures, None) is not None:
                raise PermissionError(13, "The file is being used by another process")
            return replace(source, destination)

        monkeypatch.setattr(Path, "replace", rename_unless_locked)
        monkeypatch.setattr(Path, "rename", rename_unless_locked)

    return install_lock


@pytest.mark.parametrize("user_files", [{}, {"thesis.docx": "x", "labels/notes.md": "y", ".git/HEAD": "z"}])
def test_overwrite_replaces_previous_output_and_keeps_user_files(output_directory, user_files):
    create_files(output_directory, user_files)
    for _ in range(2):
        write_output(output_directory, CURRENT, overwrite=True)
        assert read_files(output_directory) == CURRENT | user_files
    assert not (output_directory / "stale").exists()
    assert list(output_directory.parent.iterdir()) == [output_directory]


FILE_TREES = st.dictionaries(
    st.sampled_from(["a.txt", "b.txt", "images/a.jpg", "images/b.jpg", "labels/train/a.txt"]),
    st.sampled_from(["0", "1", "long"]),
)


@given(previous=st.none() | FILE_TREES, user_files=FILE_TREES, current=FILE_TREES, overwrite=st.booleans())
def test_user_files_are_never_lost(previous, user_files, current, overwrite):
    user_files = dict(user_files.items() - (previous or {}).items())
    with TemporaryDirectory() as root:
        directory = Path(root, "out")
        if previous is not None:
            write_output(directory, previous)
        create_files(directory, user_files)
        expected = current | user_files
        try:
            write_output(directory, current, overwrite=overwrite)
        except InputError:
            expected = (previous or {}) | user_files
        else:
            assert current.items() <= expected.items()
        assert read_files(directory) == expected
        assert [path.name for path in Path(root).iterdir()] == ["out"]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["labels/a.txt", "stale/b.txt"])
def test_modified_output_is_rejected_without_suggesting_overwrite(output_directory, name, overwrite):
    create_files(output_directory, {name: "7"})  # the same size
    with pytest.raises(InputError, match="was modified") as raised:
        write_output(output_directory, CURRENT, overwrite=overwrite)
    assert "--overwrite" not in str(raised.value)
    assert read_files(output_directory) == PREVIOUS | {name: "7"}


@pytest.mark.parametrize("name", ["labels/c.txt", "LABELS/C.txt", "labels/c.txt/inner.txt"])
def test_collision_with_user_file_is_rejected(output_directory, name):
    create_files(output_directory, {name: "user"})
    before = read_files(output_directory)
    with pytest.raises(InputError, match="not recorded"):
        write_output(output_directory, CURRENT, overwrite=True)
    assert read_files(output_directory) == before


def test_output_of_another_kind_is_not_replaced(output_directory):
    with pytest.raises(InputError, match="not recorded"):
        write_output(output_directory, CURRENT, overwrite=True, kind="book")
    assert read_files(output_directory) == PREVIOUS


def test_copied_output_is_still_replaceable(output_directory, tmp_path):
    shutil.copytree(output_directory, tmp_path / "copy", copy_function=shutil.copyfile)
    write_output(tmp_path / "copy", CURRENT, overwrite=True)
    assert read_files(tmp_path / "copy") == CURRENT


def test_output_without_manifest_is_adopted_only_if_nothing_is_lost(tmp_path):
    create_files(directory := tmp_path / "out", PREVIOUS)
    with pytest.raises(InputError, match="not recorded"):
        write_output(directory, CURRENT, overwrite=True)
    write_output(directory, PREVIOUS | {"data.yaml": "path: out\nnames: [nut]"}, overwrite=True)
    write_output(directory, CURRENT, overwrite=True)
    assert read_files(directory) == CURRENT


def test_recorded_file_is_replaced_only_while_unmodified(tmp_path):
    def write_text(text):
        with write_recorded_file(Manifest(tmp_path, "detect"), "a.jpg", overwrite=True) as file:
            file.write_text(text)

    create_files(tmp_path, {"a.jpg": "first"})
    with pytest.raises(InputError, match="not recorded"):
        write_text("second")
    write_text("first")
    write_text("second")
    assert read_files(tmp_path) == {"a.jpg": "second"}
    create_files(tmp_path, {"a.jpg": "edited"})
    with pytest.raises(InputError, match="was modified"):
        write_text("third")
    assert read_files(tmp_path) == {"a.jpg": "edited"}


@pytest.mark.parametrize("overwrite", [False, True])
def test_file_without_signature_is_never_replaced(tmp_path, overwrite):
    create_files(tmp_path, {"grades.csv": "name,address"})
    with (
        pytest.raises(InputError, match="not recorded") as raised,
        atomic_file(tmp_path / "grades.csv", overwrite=overwrite, signature=b"student,") as file,
    ):
        file.write_text("student,passed")
    assert "--overwrite" not in str(raised.value)
    assert read_files(tmp_path) == {"grades.csv": "name,address"}


def test_concurrent_output_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="another process"), atomic_directory(tmp_path / "out") as directory:
        create_files(directory, CURRENT)
        write_output(tmp_path / "out", PREVIOUS)
    assert read_files(tmp_path / "out") == PREVIOUS
    assert [read_files(path) for path in tmp_path.glob("out-recovered-*")] == [CURRENT]


def test_rename_retries_transient_lock(output_directory, lock_renames):
    lock_renames(".out.partial-*", failure_count=3)
    write_output(output_directory, CURRENT, overwrite=True)
    assert read_files(output_directory) == CURRENT


@pytest.mark.parametrize(("pattern", "user_files"), [(".out.partial-*", {}), ("c.txt", {"notes.md": "x"})])
def test_permanent_lock_keeps_both_outputs(output_directory, lock_renames, monkeypatch, pattern, user_files):
    create_files(output_directory, user_files)
    lock_renames(pattern)
    with pytest.raises(InputError, match="complete output is in") as raised:
        write_output(output_directory, CURRENT, overwrite=True)
    monkeypatch.setattr("psutil.pid_exists", lambda pid: False)
    temporary.remove_stale_temporaries(output_directory.parent)
    preserved = Path(re.search(r"is in (.+)\. Close", str(raised.value))[1])
    assert read_files(preserved) == CURRENT
    assert read_files(output_directory) == PREVIOUS | user_files


def test_permanent_lock_keeps_complete_file(tmp_path, lock_renames):
    lock_renames(".best.partial-*")
    with pytest.raises(InputError, match="complete output is in"), atomic_file(tmp_path / "best.pt") as file:
        file.write_text("weights")
    assert file.read_text() == "weights"


def test_cleanup_keeps_temporaries_of_running_process(tmp_path):
    with start_writer(tmp_path) as process:
        write_output(tmp_path / "out", CURRENT)
    assert process.returncode == 0
    assert read_files(tmp_path / "live") == {"a.txt": "a"}
    assert (tmp_path / "live.onnx").read_text() == "model"


@pytest.mark.parametrize("is_numbered", [False, True])
def test_cleanup_removes_temporaries_of_killed_process(tmp_path, is_numbered):
    directory = create_numbered_directory(tmp_path, "detect")
    with start_writer(directory) as process:
        process.kill()
    assert len(list(directory.glob(".live*"))) == 2
    if is_numbered:
        create_numbered_directory(tmp_path, "detect")
    else:
        write_output(directory / "out", CURRENT)
    assert not list(directory.glob(".*"))


def test_cleanup_restores_output_moved_aside_by_killed_process(output_directory, monkeypatch):
    output_directory.rename(temporary.make_temporary_path(output_directory, "replaced"))
    monkeypatch.setattr("psutil.pid_exists", lambda pid: False)
    temporary.remove_stale_temporaries(output_directory.parent)
    assert read_files(output_directory) == PREVIOUS


@pytest.mark.parametrize("name", [".a.partial-00000000-1-0123abcd.pt", ".a.partial-0123abcd.pt"])
def test_temporary_of_unknown_process_is_removed_only_after_expiry(tmp_path, name):
    create_files(tmp_path, {name: "x", ".a.partial-notes.pt": "user"})
    temporary.remove_stale_temporaries(tmp_path)
    assert (tmp_path / name).exists()
    for path in tmp_path.iterdir():
        os.utime(path, (10**9, 10**9))
    temporary.remove_stale_temporaries(tmp_path)
    assert read_files(tmp_path) == {".a.partial-notes.pt": "user"}


def test_scratch_directory_of_dead_process_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with temporary.make_scratch_directory() as first, temporary.make_scratch_directory():
        assert Path(first).is_dir()
        monkeypatch.setattr("psutil.pid_exists", lambda pid: False)
        with temporary.make_scratch_directory():
            assert not Path(first).exists()
