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
    state: str | None = None
    cycle_length_ms: float | None = None
    scar: str | None = None
    scar_tags: list[int] | None = None
    border_tags: list[int] | None = None
    voltage_thresholds_mv: list[float] | None = None


def _is_number(value: object, largest: float = math.inf) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < largest


def _are_tags(value: object) -> bool:
    return isinstance(value, list) and {type(tag) for tag in value} == {int}


def _are_thresholds(value: object) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(_is_number(v, 20) for v in value) and value[0] < value[1]


_NAMES = ("state", "scar")  # kept as they are written
_TAGS = ("regions", "scar_tags", "border_tags")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "mesh": (lambda value: isinstance(value, str) and value.isprintable(), "a path in quotes, with forward slashes"),
    "unit": (lambda value: value in list(MM_PER_UNIT), '"um", "mm", "cm" or "m"'),
    "regions": (_are_tags, "a list of cell tags, such as [1, 2]"),
    "surface": (lambda value: value in SURFACES, '"wall", "endocardium" or "epicardium"'),
    "wall_mm": (lambda value: _is_number(value, 50), "a thickness between 0 and 50, without quotes"),
    "sample_rate_hz": (_is_number, "a positive number, without quotes"),
    "state": (lambda value: isinstance(value, str), "a state of pacing.csv, in quotes"),
    "cycle_length_ms": (_is_number, "a cycle length of pacing.csv, without quotes"),
    "scar": (lambda value: isinstance(value, str) and bool(value), "the name of an array of the mesh, in quotes"),
    "scar_tags": (_are_tags, "a list of the values that mean scar, such as [3]"),
    "border_tags": (_are_tags, "a list of the values that mean border zone, such as [2]"),
    "voltage_thresholds_mv": (
        _are_thresholds,
        "two rising voltages under 20 mV with decimal points, such as [0.5, 1.5]",
    ),
}


def _as_toml(text: str) -> str:
    """With a title above the keys commented out, and decimal commas as points. 1,000 could be either, and stays."""
    lines, keys = text.split("\n"), "|".join(key for key in _RULES if key not in _NAMES)
    for number, line in enumerate(lines if "=" in text else ()):
        if "=" in line or (
            not line.startswith("#") and re.search(rf"^\W*({keys})\b|^\W*(scar|state)\s*:|\[", line.lower())
        ):
            break
        lines[number] = f"# {line}"
    comma = r"(?im)^([ \t]*(?:wall_mm|sample_rate_hz|cycle_length_ms)[ \t]*=[ \t]*\d+),(?!\d{3}\b)(?=\d)"
    pair = r"(?im)^([ \t]*voltage_thresholds_mv[ \t]*=[ \t]*\[ *\d+)(?:,(\d+))?(?:, +| *; *)(\d+)(?:,(\d+))?(?= *\])"
    text = re.sub(pair, lambda found: f"{found[1]}.{found[2] or 0}, {found[3]}.{found[4] or 0}", "\n".join(lines))
    return re.sub(comma, r"\1.", text)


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
        if isinstance(value, str) and key not in _NAMES:
            value = value.replace("\\", "/") if key == "mesh" else unit_name(value)
        settings[key] = [value] if key in _TAGS and isinstance(value, int) else value
        is_valid, expected = _RULES[key]
        if not is_valid(settings[key]):
            raise InputError(f"{path}: `{written}` is {entries[written]!r}. Give {expected}.")
    if "scar" not in settings and settings.keys() & {"scar_tags", "border_tags"}:
        raise InputError(f'{path}: lists tags of scar, but not their array. Add its name, as in scar = "tags".')
    return Settings(**settings)
