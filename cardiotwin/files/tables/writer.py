"""Our own CSV files."""

import csv
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

from cardiotwin.files.atomic import atomic_file
from cardiotwin.files.tables.table import FORMULA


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
        return f"'{cell}" if FORMULA.match(cell) else cell
    return cell if cell == cell else ""
