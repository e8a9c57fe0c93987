"""Write one file atomically."""

import filecmp
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files.manifest import Manifest, compute_checksum, make_ownership_error
from yolo_edu.utils.files.paths import check_not_exists, has_signature
from yolo_edu.utils.files.temporary import (
    make_temporary_path,
    preserve_on_error,
    remove_stale_temporaries,
    remove_temporary,
    rename_path,
)


@contextmanager
def atomic_file(path: Path, *, overwrite: bool = False, signature: bytes | None = None) -> Iterator[Path]:
    """Yield a temporary path to write. It is renamed to `path` only if the block succeeds.

    `signature` is a byte string that every output of this kind contains: a file without it is never
    replaced. Pass it whenever the user chooses `path`.
    """
    if path.is_dir():
        raise InputError(f"{path} is a directory. Expected the path of a file.")
    if not overwrite:
        check_not_exists(path, signature=signature)
    elif signature and path.exists() and not has_signature(path, signature):
        raise make_ownership_error(path)
    remove_stale_temporaries(path.parent)
    with _write_then_rename(path) as temporary:
        yield temporary


@contextmanager
def write_recorded_file(manifest: Manifest, name: str, *, overwrite: bool = False) -> Iterator[Path]:
    """Like `atomic_file`, for the file `name` in `manifest.directory`, with ownership from `manifest`.

    In a directory with no manifest, `overwrite` also accepts a file that equals the new one.
    """
    path = manifest.directory / name
    must_be_equal = overwrite and not manifest.existed and path.is_file() and not manifest.owns_file(name)
    if not must_be_equal:
        manifest.check_replaceable(name, overwrite=overwrite)
    with _write_then_rename(path) as temporary:
        yield temporary
        if must_be_equal and not filecmp.cmp(temporary, path, shallow=False):
            raise make_ownership_error(path)
        manifest.record_files({name: compute_checksum(temporary)})


@contextmanager
def _write_then_rename(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary, existed = make_temporary_path(path, "partial"), path.exists()
    try:
        yield temporary
        # A file that another program has locked is still complete.
        with suppress(PermissionError), temporary.open("r+b") as file:
            os.fsync(file.fileno())
        with preserve_on_error(temporary, path):
            if not existed and path.exists() and not filecmp.cmp(temporary, path, shallow=False):
                raise FileExistsError("another process created it")
            rename_path(temporary, path)
    finally:
        remove_temporary(temporary)
