"""Finds the table in a file as people save it: any common separator, title rows, synonyms, units in the header."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from cardiotwin.errors import InputError
from cardiotwin.files.guard import listing, parsing, read_text
from cardiotwin.files.tables.table import MS_PER_UNIT, MV_PER_UNIT, Table
from cardiotwin.files.tables.workbook import sheet_texts
from cardiotwin.files.units import MM_PER_UNIT, unit_name

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
OTHER_WORKBOOKS = (".xls", ".ods")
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
# No misspellings, though they look like one.
_UNUSED_COLUMNS = ("unipolar", "bipole", "polar", "projected", "stage", "stats")
_MAX_TITLE_LINES = 100


class _Header(NamedTuple):
    rest: io.StringIO
    line: int
    delimiter: str
    titles: list[str]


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
