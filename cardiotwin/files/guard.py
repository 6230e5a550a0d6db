"""What every reader shares: size limits, and turning a library's failure into one message."""

import io
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from cardiotwin.errors import InputError

MAX_NODES = 10_000_000
MAX_CELLS = 60_000_000
MAX_FILE_BYTES = 4_000_000_000
MAX_TABLE_BYTES = 200_000_000
_ONE_PARSER = threading.RLock()  # the streams and warning filters that it swaps belong to the whole process


def check_limit(source: object, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{source}: has {count:,} {what}, above the limit of {limit:,}. Coarsen or thin it first.")


def check_file(path: Path, max_bytes: int = MAX_FILE_BYTES) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'is not a file' if path.exists() else 'no such file'}. Check the path.")
    if not path.stat().st_size:
        raise InputError(f"{path}: the file is empty. Export or copy it again.")
    check_limit(path, path.stat().st_size, max_bytes, "bytes")


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Runs a library's parser silently. On damaged files they raise nearly anything, and meshio exits."""
    try:
        sink = io.StringIO()
        with _ONE_PARSER, redirect_stdout(sink), redirect_stderr(sink), warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path}: declares more data than fits in memory. Coarsen it, or export it again.") from error
    except PermissionError as error:
        raise InputError(f"{path}: permission to read it is denied. Change its permissions.") from error
    except (Exception, SystemExit) as error:
        detail = " ".join(str(error).split())[:160] or "unexpected content"
        raise InputError(f"{path}: is truncated, damaged or not {kind} ({detail}). Export or copy it again.") from error


def read_text(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> str:
    check_file(path, max_bytes)
    with parsing(path, "text"):
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path}: is not UTF-8 text (UTF-16, or a workbook?). Save it as plain text or CSV in UTF-8.")
    return text


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(65536)


def listing(items: Iterable[object], limit: int = 12) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:limit]) + (f" and {len(words) - limit} more" if len(words) > limit else "")
