"""Finds room for numba's compiled kernels, so that `@njit(cache=CAN_CACHE)` works on a read-only installation.

numba tries `NUMBA_CACHE_DIR`, the package's own folder and the user's cache folder. If it can write to none of them, as
in some containers and cluster jobs, `cache=True` fails on import.
"""

import os
import stat
import tempfile
from pathlib import Path

import numba


def _numba_has_room() -> bool:
    try:
        numba.njit(cache=True)(_numba_has_room)  # looks for a folder, and compiles nothing
    except RuntimeError:
        return False
    return True


def _use_temporary_folder() -> bool:
    """The cache holds code, so the folder must be one that no other user can write to."""
    if not hasattr(os, "getuid"):
        return False
    try:
        folder = Path(tempfile.gettempdir(), f"cardiotwin-kernels-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
    except OSError:
        return False
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return False
    os.environ["NUMBA_CACHE_DIR"] = str(folder)
    numba.config.reload_config()
    return _numba_has_room()


CAN_CACHE = _numba_has_room() or _use_temporary_folder()
