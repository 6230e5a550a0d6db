"""A table's cells as numbers, flags and text, whatever their decimal mark, unit or word for no value."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.guard import listing
from cardiotwin.files.units import MM_PER_UNIT

MISSING_CODE = -10000.0  # what mapping systems write for "no value"
MS_PER_UNIT = {"ms": 1.0, "msec": 1.0, "s": 1000.0, "sec": 1000.0, "us": 0.001}
MV_PER_UNIT = {"mv": 1.0, "uv": 0.001}
_MISSING_WORDS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
_FLAG_WORDS = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
_TEXT_COLUMNS = ("recording", "beat", "name", "rhythm", "state", "chamber", "surface", "align", "session", "status")
FORMULA = re.compile(r"'*[=+\-@\t\r\n]")  # with apostrophes too, so that taking one off undoes adding it
_PLAIN_DIGITS = str.maketrans("\N{MINUS SIGN}", "-", " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    lines: Sequence[int]  # each row's line in the file
    columns: Mapping[str, Sequence[str]]  # by name, without the unit
    units: Mapping[str, str]
    whole: "Table | None" = None  # that these rows are part of

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {' '.join(problem.split())}")

    def text(self, name: str) -> Sequence[str]:
        cells = self.columns.get(name, [""] * len(self.lines))
        for row, cell in enumerate(cells):
            if "\N{REPLACEMENT CHARACTER}" in cell:
                raise self.error(row, f"the {name} '{cell}' is not UTF-8 text. Save the table as CSV in UTF-8.")
        return [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells]

    def words(self, name: str) -> list[str]:
        """Empty where a cell says that there is no value."""
        return ["" if cell.lower() in _MISSING_WORDS else cell for cell in self.text(name)]

    def at(self, kept: np.ndarray) -> "Table":
        """With only the rows of a mask. The decimal mark is still the whole table's."""
        if kept.all():
            return self
        columns = {name: list(compress(cells, kept)) for name, cells in self.columns.items()}
        return replace(self, lines=list(compress(self.lines, kept)), columns=columns, whole=self.whole or self)

    def times_ms(self, name: str) -> np.ndarray:
        return self.numbers(name) * self._scale(name, MS_PER_UNIT, 1.0)

    def voltages_mv(self, name: str) -> np.ndarray:
        return self.numbers(name) * self._scale(name, MV_PER_UNIT | {"v": 1000.0}, 1.0)

    def lengths_mm(self, name: str, mm_per_unit: float) -> np.ndarray:
        return self.numbers(name, missing_code=np.nan) * self._scale(name, MM_PER_UNIT, mm_per_unit)

    def flags(self, name: str) -> np.ndarray:
        """1, 0 or NaN."""
        if name not in self.columns:
            return self.numbers(name)
        values = self._parse(name, [_FLAG_WORDS.get(cell.lower(), cell) for cell in self.text(name)], MISSING_CODE)
        for row in np.flatnonzero((values != 0) & (values != 1) & ~np.isnan(values)).tolist():
            raise self.error(row, f"`{name}` is {values[row]:g}. Write 1, 0 or nothing.")
        return values

    def numbers(self, name: str, missing_code: float = MISSING_CODE) -> np.ndarray:
        """NaN for missing values, and throughout if there is no such column."""
        if name not in self.columns:
            return np.full(len(self.lines), np.nan)
        return self._parse(name, self.columns[name], missing_code)

    def _scale(self, name: str, scales: Mapping[str, float], default: float) -> float:
        unit = self.units.get(name)
        if unit and unit not in scales:
            raise InputError(f"{self.path}: the column `{name}` is in '{unit}'. Convert it to {listing(scales)}.")
        return scales[unit] if unit else default

    def _parse(self, name: str, cells: Sequence[str], missing_code: float) -> np.ndarray:
        values = None
        if self._decimal_mark == ".":
            with suppress(ValueError):
                values = np.array([cell or "nan" for cell in cells], float)
        if values is None:
            values = self._parse_each(name, cells)
        for bad in np.flatnonzero(np.abs(values) > 1e30).tolist():
            raise self.error(bad, f"`{name}` is '{cells[bad]}', not a number. Correct it, or remove the row.")
        values[values == missing_code] = np.nan
        return values

    def _parse_each(self, name: str, cells: Sequence[str]) -> np.ndarray:
        """Whatever way the numbers are written; infinite where a cell is none."""
        decimal = self._decimal_mark
        grouping = "," if decimal == "." else "."
        grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}([{grouping}]\d{{3}})+([{decimal}]\d*)?")
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.lower() in _MISSING_WORDS:
                continue
            digits = cell.translate(_PLAIN_DIGITS)
            if grouping in digits and not grouped.fullmatch(digits):
                raise self.error(row, f"`{name}` is '{cell}', but the decimal mark is '{decimal}'. Use one mark.")
            try:
                values[row] = float(digits.replace(grouping, "").replace(decimal, "."))
            except ValueError:
                values[row] = np.inf
        return values

    @cached_property
    def _decimal_mark(self) -> str:
        """From the first number that shows it: 1,234 alone could be either."""
        if self.whole:
            return self.whole._decimal_mark
        usual, other = ",." if self.delimiter == ";" else ".,"
        columns = [cells for name, cells in self.columns.items() if name not in _TEXT_COLUMNS]
        marks = set()
        for cell in (cell for cells in columns for cell in cells):
            if found := re.findall(r"[.,]", cell):
                if not _MAYBE_THOUSANDS.fullmatch(cell.translate(_PLAIN_DIGITS)) and found.count(found[-1]) == 1:
                    return found[-1]
                marks.update(found)
        if marks != {other}:
            return usual
        for cells in columns:
            marked = [row for row, cell in enumerate(cells) if other in cell]
            if marked and any(cell.lstrip("+-").isdigit() and int(cell) for cell in cells):
                raise self.error(
                    marked[0],
                    f"in '{cells[marked[0]]}' the '{other}' may mark decimals or thousands. "
                    f"Save the table with '{usual}' for decimals and no mark for thousands.",
                )
        return other
