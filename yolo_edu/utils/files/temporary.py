"""Hidden temporary paths: naming them, renaming them, and removing those of dead processes."""

import os
import re
import socket
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory, gettempdir

from yolo_edu.utils.errors import InputError

# Virus scanners and indexers on Windows briefly lock new files. 6.4 seconds in total.
RETRY_DELAYS_SECONDS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)
# A process on another host cannot be queried, so its temporary path expires this long after the last write.
EXPIRY_SECONDS = 7 * 24 * 3600
# Identifies where process IDs are comparable: one host and, on Linux, one PID namespace.
HOST_ID = f"{zlib.crc32(os.fsencode(socket.gethostname() + Path('/proc/self/ns/pid').resolve().name)):08x}"
KEEP_SUFFIX = ".keep"

_TEMPORARY_NAME = re.compile(
    r"\.(?P<stem>.+)\.(?P<state>partial|replaced)-(?:(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{8}"
    r"(?P<suffix>\..*)?"
)


def make_temporary_path(path: Path, state: str) -> Path:
    """Return an unused hidden sibling of `path`. `state` is "partial" (new) or "replaced" (previous)."""
    return path.with_name(f".{path.stem}.{state}-{HOST_ID}-{os.getpid()}-{os.urandom(4).hex()}{path.suffix}")


def make_scratch_directory() -> TemporaryDirectory[str]:
    """Return a `TemporaryDirectory` that a later call removes if this process is killed."""
    remove_stale_temporaries(parent := Path(gettempdir()))
    return TemporaryDirectory(prefix=make_temporary_path(parent / "yolo-edu", "partial").name + ".")


def retry_while_locked(operation: Callable[[], object]) -> None:
    """Call `operation`, with exponential backoff on the `PermissionError` that a locked file raises."""
    for delay in RETRY_DELAYS_SECONDS:
        with suppress(PermissionError):
            operation()
            return
        time.sleep(delay)
    operation()


def rename_path(source: Path, destination: Path) -> None:
    """Rename `source`, replacing the file `destination` if it exists."""
    retry_while_locked(lambda: source.replace(destination))


def rename_all(renames: Iterable[tuple[Path, Path]]) -> None:
    """Apply each (source, destination) rename, or roll all back. No destination may exist."""
    attempted = []
    try:
        for source, destination in renames:
            destination.parent.mkdir(parents=True, exist_ok=True)
            attempted.append((source, destination))
            rename_path(source, destination)
    except BaseException:
        for source, destination in reversed(attempted):
            if not source.exists():
                rename_path(destination, source)
        raise


def remove_temporary(temporary: Path) -> None:
    """Delete a temporary file or directory, unless `preserve_on_error` marked it.

    One that is locked is left for `remove_stale_temporaries`.
    """
    with suppress(OSError):
        if temporary.with_name(temporary.name + KEEP_SUFFIX).exists():
            return
        if temporary.is_dir():
            rmtree(temporary, ignore_errors=True)
        else:
            temporary.unlink()


@contextmanager
def preserve_on_error(temporary: Path, path: Path) -> Iterator[None]:
    """If the block fails to rename the complete output `temporary` to `path`, keep it and report where."""
    try:
        yield
    except OSError as error:
        try:
            temporary = temporary.rename(path.with_stem(f"{path.stem}-recovered-{os.urandom(4).hex()}"))
        except OSError:
            temporary.with_name(temporary.name + KEEP_SUFFIX).touch()
        raise InputError(
            f"Could not write {path}: {error}. The complete output is in {temporary}. "
            "Close any program that uses either path, then rename it."
        ) from error


def remove_stale_temporaries(directory: Path) -> None:
    """Delete what killed processes left in `directory`, and restore any output that they had moved aside."""
    for name in os.listdir(directory) if os.access(directory, os.R_OK) else ():  # noqa: PTH208 (faster)
        if not (match := _TEMPORARY_NAME.fullmatch(name)):
            continue
        temporary = directory / name
        with suppress(OSError):  # another process may be removing it too
            if name.endswith(KEEP_SUFFIX):
                if not temporary.with_suffix("").exists():
                    temporary.unlink()
            elif _is_stale(temporary, match):
                original = directory / (match["stem"] + (match["suffix"] or ""))
                if match["state"] == "replaced" and not original.exists():
                    temporary.rename(original)
                elif match["state"] == "partial" or match["pid"]:  # without a PID, it may hold user files
                    remove_temporary(temporary)


def _is_stale(temporary: Path, match: re.Match[str]) -> bool:
    if match["host"] == HOST_ID:
        import psutil

        return not psutil.pid_exists(int(match["pid"]))
    last_write = max(path.lstat().st_mtime for path in (temporary, *temporary.rglob("*")))
    return time.time() - last_write > EXPIRY_SECONDS
