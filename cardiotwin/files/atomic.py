"""Outputs that appear whole or not at all, and never at the cost of a user's files."""

import ctypes
import errno
import json
import os
import secrets
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from cardiotwin.errors import InputError
from cardiotwin.files.folders import is_litter

_MANIFEST = ".cardiotwin-files"  # what we wrote into a folder; all else in it is the user's
_PARTIAL = ".partial-"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def check_output_file(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: exists and is not a file. Give the name of a file to write.")
    _check_parent(path)


def check_output_folder(path: str | Path, marker: str | None) -> None:
    """Refuses a path that is not new, an empty folder, or an earlier output (a folder with the file `marker`)."""
    path = Path(path)
    is_ours = marker is not None and (path / marker).is_file()
    if path.exists() and not is_ours and not (path.is_dir() and all(map(is_litter, path.iterdir()))):
        kind = "an earlier output of this kind" if marker else "an empty folder"
        raise InputError(f"{path}: exists and is not {kind}. Give a new or empty folder.")
    if Path.cwd().is_relative_to(path.resolve()) or os.path.ismount(path):
        raise InputError(f"{path}: the working folder or a mount point cannot be replaced. Give a folder inside it.")
    _check_parent(path)


@contextmanager
def atomic_files(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Temporary paths with the same extensions, which replace `paths` in this order once all are written."""
    for path in paths:
        check_output_file(path)
    temporaries = [_temporary_beside(path) for path in paths]
    try:
        with _naming_full_disk(paths[-1]):
            yield temporaries
            for temporary in temporaries:
                _sync(temporary)
            with _locked(temporaries[0].parent) if len(paths) > 1 else nullcontext():
                for temporary, path in zip(temporaries, paths, strict=True):
                    if path.exists():
                        shutil.copymode(path, temporary)
                    temporary.replace(path.resolve())
    finally:
        for temporary in temporaries:
            temporary.unlink(missing_ok=True)


@contextmanager
def atomic_file(path: str | Path) -> Iterator[Path]:
    """A temporary path with the same extension, which replaces `path` if the block succeeds."""
    with atomic_files([Path(path)]) as (temporary,):
        yield temporary


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """A temporary folder on the output's own disk."""
    folder = _temporary_beside(beside)
    try:
        with _naming_full_disk(beside):
            folder.mkdir()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_folder(path: str | Path, marker: str | None) -> Iterator[Path]:
    """A temporary folder, which replaces `path` if the block succeeds. Files that the user added there are kept."""
    check_output_folder(path, marker)
    target = Path(path).resolve()
    with scratch_folder(target) as fresh:
        yield fresh
        written = sorted(fresh.rglob("*"))
        (fresh / _MANIFEST).write_text(json.dumps([entry.relative_to(fresh).as_posix() for entry in written]))
        for file in filter(Path.is_file, [*written, fresh / _MANIFEST]):
            _sync(file)
        with _locked(target.parent):
            check_output_folder(path, marker)
            if target.exists():
                _carry_over(target, fresh)
                _exchange(fresh, target)
            else:
                fresh.rename(target)


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):  # not every file system has hard links
        shutil.copy2(source, target, follow_symlinks=False)


@contextmanager
def _naming_full_disk(path: Path) -> Iterator[None]:
    """A full disk's error names no file, or a temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        if any(part.startswith(_PARTIAL) for part in path.parts):
            raise  # the output that this is part of has the name to give
        raise InputError(f"{path}: cannot be written ({os.strerror(error.errno)}). Free some space.") from error


def _check_parent(path: Path) -> None:
    parent = next(folder for folder in path.resolve().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"{path}: {parent} is not a folder that can be written to. Choose another place.")


def _temporary_beside(path: Path) -> Path:
    folder = path.resolve().parent
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{_PARTIAL}{secrets.token_hex(6)}{path.suffix}"


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _carry_over(old: Path, fresh: Path) -> None:
    """Links the user's files into the new folder before the swap, so that at no moment are they missing."""
    try:
        ours = {_MANIFEST, *json.loads((old / _MANIFEST).read_text())}
    except (FileNotFoundError, ValueError):
        ours = {_MANIFEST}
    for entry in sorted(old.rglob("*")):
        name = entry.relative_to(old).as_posix()
        if name in ours:
            continue
        is_folder, copy = entry.is_dir() and not entry.is_symlink(), fresh / name
        if copy.exists() and not (is_folder and copy.is_dir()):
            raise InputError(f"{entry}: was not written by cardiotwin and would be lost. Move it, or write elsewhere.")
        (copy if is_folder else copy.parent).mkdir(parents=True, exist_ok=True)
        if not is_folder:
            link_or_copy(entry, copy)
    shutil.copymode(old, fresh)


def _exchange(first: Path, second: Path) -> None:
    """Swaps two folders: in one step on Linux, else by renames that are undone on failure."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if swap and swap(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0:
        return
    aside = first.with_name(first.name + "-earlier")
    second.rename(aside)
    try:
        first.rename(second)
    finally:
        aside.rename(first if second.exists() else second)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Makes two runs with one output take turns, where the system can lock a folder."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
