"""Tables as people save them: any common separator, decimal commas, title rows, units in the header."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, compress, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.atomic import atomic_file
from cardiotwin.files.guard import listing, parsing, read_text
from cardiotwin.files.units import MM_PER_UNIT, unit_name
from cardiotwin.files.workbook import sheet_texts

MISSING_CODE = -10000.0  # what mapping systems write for "no value"
MS_PER_UNIT = {"ms": 1.0, "msec": 1.0, "s": 1000.0, "sec": 1000.0, "us": 0.001}
MV_PER_UNIT = {"mv": 1.0, "uv": 0.001}
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
OTHER_WORKBOOKS = (".xls", ".ods")
_MISSING_WORDS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
_FLAG_WORDS = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
_SYNONYMS = {
    **dict.fromkeys(("activation", "activation_time", "local_activation_time"), "lat"),
    **dict.fromkeys(("repolarisation", "repolarization_time", "repolarisation_time"), "repolarization"),
    **dict.fromkeys(("stim", "stim_time", "stimulus_time"), "stimulus"),
    **dict.fromkeys(("scar_tag", "scar_flag", "is_scar"), "scar"),
    **dict.fromkeys(("bipolar_voltage", "bipolar_amplitude", "voltage_bipolar", "bip"), "bipolar"),
    **dict.fromkeys(("beat_id", "beat_name", "beat_number"), "beat"),
    **dict.fromkeys(("node_id", "node_index"), "node"),
    **dict.fromkeys(("cl", "pcl", "bcl", "cyclelength", "pacing_cycle_length"), "cycle_length"),
    **dict.fromkeys(("reject", "is_rejected", "excluded", "exclude", "bad", "discarded"), "rejected"),
    **dict.fromkeys(("include", "included", "valid", "is_valid"), "accepted"),
    **dict.fromkeys(("alignment", "registration"), "align"),
    "point_status": "status",
    **{f"mesh_{axis}": axis for axis in "xyz"},
    **{f"{axis}_map": f"map_{axis}" for axis in "xyz"},
}
_TEXT_COLUMNS = ("recording", "beat", "name", "rhythm", "state", "chamber", "surface", "align", "session", "status")
# No misspellings, though they look like one.
_UNUSED_COLUMNS = ("unipolar", "bipole", "polar", "projected", "stage", "stats")
_FORMULA = re.compile(r"'*[=+\-@\t\r\n]")  # with apostrophes too, so that taking one off undoes adding it
_MAX_TITLE_LINES = 100
_PLAIN_DIGITS = str.maketrans("\N{MINUS SIGN}", "-", " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class _Header(NamedTuple):
    rest: io.StringIO
    line: int
    delimiter: str
    titles: list[str]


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
        return [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]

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


def read_table(path: Path, names: Sequence[str]) -> Table:
    """Reads a table of places (`x,y,z` or `node`) and whichever of the columns `names` it has.

    A table of recordings needs no places.
    """
    found = _open_table(path) or (_open_table(path, _names_recordings) if "recording" in names else None)
    if found is None:
        raise InputError(
            f"{path}: has no header with the columns `x,y,z` or `node`. Add a line that names the columns."
        )
    stream, header_line, delimiter, header = found
    with parsing(path, "a table"):
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
        numbered = [(header_line + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    for (line, _), (end, row) in pairwise([(header_line, header), *numbered]):
        if line + 1 < end and any("\n" in cell and cell.count(delimiter) >= len(header) - 1 for cell in row):
            raise InputError(f'{path}, line {line + 1}: a quotation mark (") is not closed, and hides rows. Remove it.')
    rows = {line: row for line, row in numbered if any(row) and row != header and not _is_comment(row, header)}
    if not rows:
        raise InputError(f"{path}: has a header but no rows. Add a row for each point.")
    width = max(index for index, title in enumerate(header, 1) if title)
    for line, row in rows.items():
        if any(row[width:]):
            raise InputError(
                f"{path}, line {line}: has more values than the header has names ({width}). "
                "Name every column, and with decimal commas separate the columns by semicolons."
            )
        row += [""] * (width - len(row))
    titles = [name_and_unit(title) for title in header]
    chosen = _choose_columns(path, [name for name, _ in titles], ("x", "y", "z", "node", *names))
    columns = {name: [row[index] for row in rows.values()] for name, index in chosen.items()}
    return Table(path, delimiter, list(rows), columns, {name: titles[index][1] for name, index in chosen.items()})


def column_names(path: Path) -> list[str]:
    """Without their units; none if the file is no table of places or of recordings."""
    found = _open_table(path) or _open_table(path, _names_recordings)
    return [name_and_unit(title)[0] for title in found.titles] if found else []


def write_table(path: str | Path, columns: Mapping[str, Iterable[object]]) -> None:
    """Numbers are written in full; NaN is left empty. Text that a spreadsheet would run gets an apostrophe."""
    with atomic_file(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        quoting_writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in chain([columns], zip(*columns.values(), strict=True)):
            # Before Python 3.13 a bare carriage return is not quoted, and would start a row of its own.
            breaks = any(isinstance(cell, str) and "\r" in cell for cell in row)
            (quoting_writer if breaks else writer).writerow(map(_inert, row))


def _inert(cell: object) -> object:
    if isinstance(cell, str):
        return f"'{cell}" if _FORMULA.match(cell) else cell
    return cell if cell == cell else ""


def _is_comment(row: Sequence[str], header: Sequence[str]) -> bool:
    """A full row that starts with # is data, such as the electrode '#1'."""
    return row[0].startswith("# ") or (row[0].startswith("#") and len(row) < len(header))


def name_and_unit(title: str) -> tuple[str, str]:
    """'LAT (ms)', 'lat_ms' and 'Lat [ms]' all give ('lat', 'ms')."""
    title, *bracketed = re.split(r"[(\[]", unit_name(title), maxsplit=1)
    words, unit = re.findall(r"[^\W_]+", title), "".join(bracketed).strip(")] ")
    if len(words) > 1 and words[-1] in MS_PER_UNIT | MM_PER_UNIT | MV_PER_UNIT:
        unit = words.pop()
    name = "_".join(words)
    return _SYNONYMS.get(name, name), unit


def _names_places(names: set[str]) -> bool:
    return names >= {"x", "y", "z"} or "node" in names


def _names_recordings(names: set[str]) -> bool:
    return "recording" in names and not names.isdisjoint(("rhythm", "state", "cycle_length", "chamber", "align"))


def _open_table(path: Path, is_header: Callable[[set[str]], bool] = _names_places) -> _Header | None:
    if path.suffix.lower() in OTHER_WORKBOOKS:
        raise InputError(f"{path}: such workbooks are not supported. Save it as .xlsx or .csv.")
    texts = sheet_texts(path) if path.suffix.lower() == ".xlsx" else {"": read_text(path)}
    with parsing(path, "a table"):
        tables = {name: found for name, text in texts.items() if (found := _find_header(io.StringIO(text), is_header))}
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets {listing(tables)} each hold a table. Save each in a file of its own.")
    return next(iter(tables.values()), None)


def _find_header(stream: io.StringIO, is_header: Callable[[set[str]], bool]) -> _Header | None:
    for line_number in range(1, _MAX_TITLE_LINES + 1):
        line = stream.readline()[:10000].removeprefix("# ")  # as NumPy writes a header
        splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in ",;\t|"}
        if all(len(cells) == 1 for cells in splits.values()) and " x y z " in f" {' '.join(line.lower().split())} ":
            splits = {" ": line.split()}
        for delimiter, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            if is_header({name_and_unit(cell)[0] for cell in cells}):
                return _Header(stream, line_number, delimiter, [cell.strip() for cell in cells])
    return None


def _choose_columns(path: Path, found: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    for name in wanted:
        if found.count(name) > 1:
            raise InputError(f"{path}: has {found.count(name)} columns that mean `{name}`. Keep one of them.")
        others = [other for other in found if other not in (*_UNUSED_COLUMNS, *wanted)]
        if name not in found and len(name) > 1 and (close := get_close_matches(name, others, 1, cutoff=0.8)):
            raise InputError(f"{path}: the column `{close[0]}` looks like `{name}`. Correct its name, or remove it.")
    return {name: found.index(name) for name in wanted if name in found}
