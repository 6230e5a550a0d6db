"""patient.toml."""

import math
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cardiotwin.errors import InputError
from cardiotwin.files.guard import read_text
from cardiotwin.files.units import MM_PER_UNIT, unit_name

SURFACES = ("wall", "endocardium", "epicardium")


@dataclass(frozen=True)
class Settings:
    mesh: str | None = None
    unit: str | None = None
    regions: list[int] | None = None
    surface: str | None = None
    wall_mm: float | None = None
    sample_rate_hz: float | None = None


def _is_number(value: object, largest: float = math.inf) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < largest


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "mesh": (lambda value: isinstance(value, str) and value.isprintable(), "a path in quotes, with forward slashes"),
    "unit": (lambda value: value in list(MM_PER_UNIT), '"um", "mm", "cm" or "m"'),
    "regions": (
        lambda value: isinstance(value, list) and {type(tag) for tag in value} == {int},
        "a list of cell tags, such as [1, 2]",
    ),
    "surface": (lambda value: value in SURFACES, '"wall", "endocardium" or "epicardium"'),
    "wall_mm": (lambda value: _is_number(value, 50), "a thickness between 0 and 50, without quotes"),
    "sample_rate_hz": (_is_number, "a positive number, without quotes"),
}


def _as_toml(text: str) -> str:
    """With a title above the keys commented out, and decimal commas as points. 1,000 could be either, and stays."""
    lines = text.split("\n")
    for number, line in enumerate(lines if "=" in text else ()):
        if "=" in line or (not line.startswith("#") and re.search(rf"^\W*({'|'.join(_RULES)})\b|\[", line.lower())):
            break
        lines[number] = f"# {line}"
    comma = r"(?im)^([ \t]*(?:wall_mm|sample_rate_hz)[ \t]*=[ \t]*\d+),(?!\d{3}\b)(?=\d)"
    return re.sub(comma, r"\1.", "\n".join(lines))


def read_settings(path: Path) -> Settings:
    try:
        entries = tomllib.loads(_as_toml(read_text(path))) if path.stat().st_size else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path}: is not valid TOML: {error}. Write lines such as unit = "mm" or wall_mm = 8.5, with straight '
            "quotes, and forward slashes in paths."
        ) from error
    settings: dict[str, Any] = {}
    for written, value in entries.items():
        key = written.lower()
        if key not in _RULES or key in settings:
            raise InputError(f"{path}: the key `{written}` is unknown or repeated. The keys are {', '.join(_RULES)}.")
        if isinstance(value, str):
            value = value.replace("\\", "/") if key == "mesh" else unit_name(value)
        settings[key] = [value] if key == "regions" and isinstance(value, int) else value
        is_valid, expected = _RULES[key]
        if not is_valid(settings[key]):
            raise InputError(f"{path}: `{written}` is {entries[written]!r}. Give {expected}.")
    return Settings(**settings)
