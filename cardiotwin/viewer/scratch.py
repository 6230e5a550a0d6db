"""Private folders for uploads and downloads. Each lasts one step, or until the server stops in the middle of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_in_use: set[TemporaryDirectory[str]] = set()


@contextmanager
def folder() -> Iterator[Path]:
    temporary = TemporaryDirectory(prefix="cardiotwin-", ignore_cleanup_errors=True)
    _in_use.add(temporary)
    try:
        yield Path(temporary.name)
    finally:
        temporary.cleanup()
        _in_use.discard(temporary)


def remove_all() -> None:
    for temporary in [*_in_use]:
        temporary.cleanup()
