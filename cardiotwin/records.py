"""Nested dataclasses of arrays and numbers to and from `.npz` files, which need no pickle."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import numpy as np

from cardiotwin.errors import InputError

Record = TypeVar("Record")


def save_record(path: Path, record: Any) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, **_flatten(record, ""))


def load_record(path: Path, kind: type[Record]) -> Record:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return _rebuild(kind, arrays, "")
    except Exception as error:  # zipfile, zlib and numpy each have errors of their own for a damaged file
        raise InputError(f"{path}: the file is missing or damaged ({error}). Make it again.") from error


def _flatten(record: Any, prefix: str) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for field in fields(record):
        value, name = getattr(record, field.name), prefix + field.name
        arrays |= _flatten(value, f"{name}.") if is_dataclass(value) else {name: value}
    return arrays


def _rebuild(kind: Any, arrays: Mapping[str, np.ndarray], prefix: str) -> Any:
    values = {}
    for name, hint in get_type_hints(kind).items():
        if is_dataclass(hint):
            values[name] = _rebuild(hint, arrays, f"{prefix}{name}.")
        else:
            values[name] = arrays[prefix + name] if hint is np.ndarray else hint(arrays[prefix + name])
    return kind(**values)
