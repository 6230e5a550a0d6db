"""Nested dataclasses of arrays and numbers to and from `.npz` files, which need no pickle."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from hashlib import sha256
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from cardiotwin.errors import InputError

Record = TypeVar("Record")


def save_record(path: Path, record: Any) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, **_flatten(record))


def load_record(path: Path, kind: type[Record]) -> Record:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return _rebuild(kind, arrays, "")
    except Exception as error:  # zipfile, zlib and numpy each have errors of their own for a damaged file
        raise InputError(f"{path}: the file is missing or damaged ({error}). Make it again.") from error


def fingerprint(record: Any) -> str:
    """Equal for records of equal content."""
    digest = sha256()
    for name, value in _flatten(record).items():
        digest.update(name.encode() + np.asarray(value).tobytes())
    return digest.hexdigest()


def _flatten(value: Any, name: str = "") -> dict[str, Any]:
    """Arrays by dotted name. A tuple is its length and its items, and None is left out."""
    if is_dataclass(value):
        parts = [_flatten(getattr(value, field.name), _joined(name, field.name)) for field in fields(value)]
    elif isinstance(value, tuple):
        parts = [{name: len(value)}, *(_flatten(item, _joined(name, index)) for index, item in enumerate(value))]
    else:
        parts = [] if value is None else [{name: value}]
    return {key: array for part in parts for key, array in part.items()}


def _rebuild(kind: Any, arrays: Mapping[str, np.ndarray], name: str) -> Any:
    if is_dataclass(kind):
        hints = get_type_hints(kind).items()
        return kind(**{field: _rebuild(hint, arrays, _joined(name, field)) for field, hint in hints})  # type: ignore[operator]
    if get_origin(kind) is tuple:
        return tuple(_rebuild(get_args(kind)[0], arrays, _joined(name, index)) for index in range(int(arrays[name])))
    if isinstance(kind, UnionType):
        return _rebuild(get_args(kind)[0], arrays, name) if name in arrays else None
    return arrays[name] if kind is np.ndarray else kind(arrays[name])


def _joined(name: str, part: str | int) -> str:
    return f"{name}.{part}" if name else str(part)
