"""Write a directory atomically, and keep the files in it that a previous output does not own."""

import filecmp
import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files.manifest import Manifest, compute_checksum, list_file_names, make_ownership_error
from yolo_edu.utils.files.paths import check_not_exists, check_not_replaced
from yolo_edu.utils.files.temporary import (
    make_temporary_path,
    preserve_on_error,
    remove_stale_temporaries,
    remove_temporary,
    rename_all,
    rename_path,
)

logger = logging.getLogger(__name__)


@contextmanager
def atomic_directory(
    path: Path, *, overwrite: bool = False, sources: Iterable[Path] = (), kind: str = "dataset"
) -> Iterator[Path]:
    """Yield a temporary directory to fill. Its files move to `path` only if the block succeeds.

    `overwrite` removes the files in the manifest of this `kind`, and keeps all others.
    `sources` are the input files and directories: `path` is rejected if it contains one.
    """
    path = path.resolve()
    if path.is_file():
        raise InputError(f"{path} is a file. Expected the path of a directory.")
    check_not_replaced((Path.cwd(), Path.home(), *sources), path)
    remove_stale_temporaries(path.parent)
    if overwrite:
        Manifest(path, kind).list_owned_files()  # raises for a modified file, before any work is done
    else:
        check_not_exists(path, kind=kind)
    temporary = make_temporary_path(path, "partial")
    try:
        temporary.mkdir(parents=True)
        yield temporary
        checksums = _write_manifest(temporary, kind)
        with preserve_on_error(temporary, path):
            if not path.exists():
                rename_path(temporary, path)
            elif overwrite or not any(path.iterdir()):
                _replace_output(temporary, checksums, Manifest(path, kind))
            else:
                raise FileExistsError("another process created it")
    finally:
        remove_temporary(temporary)


def _write_manifest(directory: Path, kind: str) -> dict[str, str]:
    """Record every file in `directory`, and return the checksums by name."""
    manifest = Manifest(directory, kind)
    manifest.path.unlink(missing_ok=True)  # written by a nested `atomic_directory`
    checksums = {name: compute_checksum(f"{directory}/{name}") for name in sorted(list_file_names(directory))}
    manifest.record_files(checksums)
    return checksums


def _replace_output(temporary: Path, checksums: dict[str, str], previous: Manifest) -> None:
    """Replace the files of `previous` with those of `temporary`, which `checksums` lists."""
    path, manifest_name = previous.directory, previous.path.name
    old_names = previous.list_owned_files()
    user_names = set(list_file_names(path)) - old_names - {manifest_name}
    old_names |= {name for name in user_names & checksums.keys() if _is_subset(path / name, temporary / name)}
    user_names -= old_names
    backup = make_temporary_path(path, "replaced")
    if user_names:  # these must not move, so the directory cannot be swapped as a whole
        _check_collisions(user_names, checksums, previous)
        previous.record_files(checksums)
        rename_all(
            [(path / name, backup / name) for name in (*old_names, manifest_name)]
            + [(temporary / name, path / name) for name in (manifest_name, *checksums)]
        )
        for name in sorted(_list_parents(old_names), reverse=True):
            with suppress(OSError):  # not empty
                (path / name).rmdir()
        if visible := sorted(name for name in user_names if not PurePosixPath(name).name.startswith(".")):
            logger.warning("Kept the other files in %s (%d), such as %s.", path, len(visible), visible[0])
    else:
        rename_all([(path, backup), (temporary, path)])
    with suppress(OSError):  # a partially deleted backup must never be restored
        backup = backup.rename(make_temporary_path(path, "partial"))
    remove_temporary(backup)


def _is_subset(old_file: Path, new_file: Path) -> bool:
    """Return whether the files are equal or, for YAML, `new_file` only adds lines to `old_file`."""
    if old_file.is_symlink():
        return False
    if old_file.suffix == ".yaml":
        return set(old_file.read_bytes().splitlines()) <= set(new_file.read_bytes().splitlines())
    return filecmp.cmp(old_file, new_file, shallow=False)


def _check_collisions(user_names: Collection[str], new_names: Iterable[str], previous: Manifest) -> None:
    """Raise if one of `user_names` collides with `new_names`, even on a case-insensitive file system."""
    new_keys = {normalize("NFC", name).casefold() for name in new_names}
    required_keys = new_keys | _list_parents(new_keys)
    for name in sorted(user_names):
        key = normalize("NFC", name).casefold()
        # With no manifest, subdirectories may hold another dataset, which would merge with the new one.
        if key in required_keys or new_keys & _list_parents([key]) or ("/" in name and not previous.existed):
            raise make_ownership_error(previous.directory / name if previous.existed else previous.directory)


def _list_parents(names: Iterable[str]) -> set[str]:
    """Return all ancestor directories of the relative POSIX paths `names`."""
    parents = {name.rpartition("/")[0] for name in names} - {""}
    return parents and parents | _list_parents(parents)
