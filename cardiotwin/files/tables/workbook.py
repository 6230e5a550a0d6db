"""The sheets of an .xlsx workbook as tab-separated text, so that one parser reads every table."""

import csv
import io
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

from cardiotwin.files.guard import MAX_TABLE_BYTES, check_file, check_limit, parsing

_MAX_ROWS = 1 << 20  # Excel's own


def sheet_texts(path: Path) -> dict[str, str]:
    """The visible sheets by title. A formula gives the value that was saved with it."""
    import openpyxl

    check_file(path, MAX_TABLE_BYTES)
    with parsing(path, "an .xlsx workbook"), path.open("rb") as file:
        with ZipFile(file) as archive:
            check_limit(path, sum(entry.file_size for entry in archive.infolist()), MAX_TABLE_BYTES, "bytes unpacked")
        texts = {}
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # some writers state a wrong extent, which would hide rows
                stream = io.StringIO()
                writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
                for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
                    check_limit(path, number, _MAX_ROWS, "rows or more")
                    writer.writerow(row)
                    check_limit(path, stream.tell(), MAX_TABLE_BYTES, "bytes unpacked")
                texts[sheet.title] = stream.getvalue()
        return texts
