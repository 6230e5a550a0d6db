"""pacing.csv: where and when each recording was paced."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.folders import folded
from cardiotwin.files.guard import listing
from cardiotwin.files.placement import Vicinity, table_places
from cardiotwin.files.table import Table, read_table

PACING_COLUMNS = ("recording", "stimulus")


@dataclass(frozen=True, eq=False)
class Pacing:
    site_mm: np.ndarray
    stimulus_ms: float  # NaN if not given


def read_pacing(path: Path, files: Sequence[Path], vicinity: Vicinity) -> dict[Path, Pacing]:
    table = read_table(path, PACING_COLUMNS)
    paced = paced_files(table, files)
    sites_mm = table_places(table, vicinity.mesh)[0]
    vicinity.check_sites(path, [f"recording '{name}'" for name in table.text("recording")], sites_mm)
    return dict(zip(paced, map(Pacing, sites_mm, table.times_ms("stimulus")), strict=True))


def paced_files(table: Table, files: Sequence[Path]) -> list[Path]:
    """The file that each row names: with or without its extension or, for CARTO's MAP_car.txt, as MAP."""
    if "recording" not in table.columns:
        raise InputError(f"{table.path}: has no column `recording`. Add one with the names of the recordings' files.")
    by_name = {folded(file.name).removesuffix("_car.txt"): file for file in files}
    by_name |= {folded(file.name): file for file in files} | {folded(file.stem): file for file in files}
    paced: list[Path] = []
    for row, name in enumerate(table.text("recording")):
        file = by_name.get(folded(name))
        if file is None:
            present = listing(file.name for file in files)
            raise table.error(row, f"there is no recording '{name}', only {present}. Correct or remove the row.")
        if file in paced:
            raise table.error(row, f"'{name}' has a second row. Keep one: a recording is paced from one site.")
        paced.append(file)
    return paced
