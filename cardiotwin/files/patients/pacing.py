"""pacing.csv: each recording's rhythm, where and when it was paced, and where and in what state it was mapped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.folders import folded
from cardiotwin.files.guard import listing
from cardiotwin.files.patients.frames import ALIGN_REMEDY, Declaration, Frame, read_frame
from cardiotwin.files.placement import Vicinity, table_places
from cardiotwin.files.recordings.recording import PACED, Recording
from cardiotwin.files.sites import MAX_DELAY_MS
from cardiotwin.files.tables.reader import read_table
from cardiotwin.files.tables.table import Table
from cardiotwin.files.tables.vocabulary import ALIGNMENTS, CHAMBERS, MAPPED_SURFACES, RHYTHM_WORDS, meanings, plain

TIME_COLUMNS = ("stimulus", "delay", "cycle_length")
WORD_COLUMNS = ("recording", "rhythm", "state", "chamber", "surface", "align", "session")
PACING_COLUMNS = (*WORD_COLUMNS, *TIME_COLUMNS)
SITE_REMEDY = (
    "Give its x,y,z or node in pacing.csv, or there set rhythm = intrinsic for sinus rhythm, reentrant for re-entry"
)
_CYCLE_LENGTHS_MS = (50.0, 5000.0)


@dataclass(frozen=True, eq=False)
class Pacing:
    """What the rows of one recording say."""

    site_mm: np.ndarray | None  # of the first stimulus
    stimulus_ms: float  # NaN if not given
    rhythm: str | None = None
    other_sites_mm: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    other_delays_ms: np.ndarray = field(default_factory=lambda: np.empty(0))
    state: str = ""
    cycle_length_ms: float = np.nan
    declared: Declaration = field(default_factory=Declaration)


def read_pacing(path: Path, files: Sequence[Path], vicinity: Vicinity) -> dict[Path, Pacing]:
    table = read_table(path, PACING_COLUMNS)
    named: dict[Path, list[int]] = {}
    for row, file in enumerate(paced_files(table, files)):
        named.setdefault(file, []).append(row)
    cycle_lengths_ms = table.times_ms("cycle_length")
    shortest_ms, longest_ms = _CYCLE_LENGTHS_MS
    for row in np.flatnonzero((cycle_lengths_ms < shortest_ms) | (cycle_lengths_ms > longest_ms)).tolist():
        raise table.error(row, f"the cycle length is {cycle_lengths_ms[row]:g} ms. Give 50 to 5000 ms, or nothing.")
    columns: dict[str, Sequence[Any]] = {
        "rhythm": meanings(table, "rhythm", RHYTHM_WORDS),
        "chamber": meanings(table, "chamber", CHAMBERS),
        "surface": meanings(table, "surface", MAPPED_SURFACES),
        "state": [plain(cell) for cell in table.words("state")],
        "session": [plain(cell) for cell in table.words("session")],
        "align": [ALIGNMENTS.get(plain(cell), cell) for cell in table.words("align")],
        "cycle_length": np.nan_to_num(cycle_lengths_ms).tolist(),
    }
    said = {
        file: {name: _agreed(table, name, cells, rows, "recording") for name, cells in columns.items()}
        for file, rows in named.items()
    }
    frames = _frames(table, named, said, columns["align"], vicinity)

    stimulated, elsewhere = np.zeros((2, len(table.lines)), bool)
    for file, rows in named.items():
        stimulated[rows], elsewhere[rows] = said[file]["rhythm"] in (None, PACED), frames[file] is not None
    sites_mm, nodes = _sites(table, stimulated, elsewhere, vicinity)
    stimuli_ms, delays_ms, pacing = table.times_ms("stimulus"), table.times_ms("delay"), {}
    for file, rows in named.items():
        values, sited = said[file], np.isfinite(sites_mm[rows, 0])
        if len(rows) > 1:
            _check_several_sites(table, rows, sites_mm[rows], stimuli_ms[rows])
        first_ms, after_ms = _timing(table, rows, stimuli_ms[rows], delays_ms[rows] * np.where(sited, 1, 0))
        order = np.array(rows)[np.argsort(after_ms, kind="stable")]
        pacing[file] = Pacing(
            site_mm=sites_mm[order[0]] if sited.all() else None,
            stimulus_ms=first_ms,
            rhythm=values["rhythm"],
            other_sites_mm=sites_mm[order[1:]],
            other_delays_ms=np.sort(after_ms)[1:],
            state=values["state"] or "",
            cycle_length_ms=values["cycle_length"] or np.nan,
            declared=Declaration(values["chamber"], values["surface"], frames[file], nodes[order] >= 0),
        )
    return pacing


def pacing_columns(recordings: Sequence[Recording], mm_per_unit: float) -> dict[str, Iterable[object]]:
    """The table that `read_pacing` reads back, without the columns that would say nothing."""
    rows = [recording for recording in recordings for _ in range(1 + len(recording.other_delays_ms))]
    sites_mm, delays_ms = map(np.concatenate, zip(*(recording.stimuli for recording in recordings), strict=True))
    columns: dict[str, Iterable[object]] = {"recording": [recording.name for recording in rows]}
    columns |= dict(zip("xyz", sites_mm.T / mm_per_unit, strict=True))
    columns["stimulus_ms"] = [0 if recording.timed_from_stimulus else np.nan for recording in rows]
    if any(recording.rhythm != PACED for recording in recordings):
        columns["rhythm"] = [recording.rhythm for recording in rows]
    return columns | ({"delay_ms": delays_ms} if len(rows) > len(recordings) else {})


def paced_files(table: Table, files: Sequence[Path]) -> list[Path]:
    """The file that each row names: with or without its extension or, for CARTO's MAP_car.txt, as MAP."""
    if "recording" not in table.columns:
        raise InputError(f"{table.path}: has no column `recording`. Add one with the names of the recordings' files.")
    by_name = {folded(file.name).removesuffix("_car.txt"): file for file in files}
    by_name |= {folded(file.name): file for file in files} | {folded(file.stem): file for file in files}
    for row, name in enumerate(table.text("recording")):
        if folded(name) not in by_name:
            present = listing(file.name for file in files)
            raise table.error(row, f"there is no recording '{name}', only {present}. Correct or remove the row.")
    return [by_name[folded(name)] for name in table.text("recording")]


def _agreed(table: Table, name: str, cells: Sequence[Any], rows: Sequence[int], group: str) -> Any:
    """The one value that these rows give, or None."""
    given = [row for row in rows if cells[row]]
    for row in given:
        if cells[row] != cells[given[0]]:
            raise table.error(
                row, f"`{name}` differs from line {table.lines[given[0]]}, of the same {group}. Give it one value."
            )
    return cells[given[0]] if given else None


def _frames(
    table: Table, named: dict[Path, list[int]], said: dict[Path, dict], aligns: Sequence[str], vicinity: Vicinity
) -> dict[Path, Frame | None]:
    """Maps share a frame if they share a session, or without one a file of alignment."""
    sessions: dict[object, list[Path]] = {}
    for file, values in said.items():
        by_file = values["align"] not in (None, *ALIGNMENTS.values())
        key = values["session"] or ((folded(values["align"]),) if by_file else file)
        sessions.setdefault(key, []).append(file)
    frames: dict[Path, Frame | None] = {}
    for files in sessions.values():
        rows = [row for file in files for row in named[file]]
        _agreed(table, "align", [folded(cell) for cell in aligns], rows, "session")
        align = next((aligns[row] for row in rows if aligns[row]), "none")
        frames |= dict.fromkeys(files, None if align == "none" else read_frame(table.path, align, vicinity))
    return frames


def _sites(
    table: Table, stimulated: np.ndarray, elsewhere: np.ndarray, vicinity: Vicinity
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's site and node; NaN and -1 where it has none. In another frame, coordinates are in mm."""
    sites_mm, nodes = np.full((len(stimulated), 3), np.nan), np.full(len(stimulated), -1)
    given = stimulated & np.any([list(map(bool, table.words(name))) for name in (*"xyz", "node")], axis=0)
    for rows, mm_per_unit in (given & ~elsewhere, None), (given & elsewhere, 1.0):
        sites_mm[rows], nodes[rows] = table_places(table.at(rows), vicinity.mesh, mm_per_unit)
    if (here := given & (~elsewhere | (nodes >= 0))).any():
        labels = [f"recording '{name}'" for name in table.at(here).text("recording")]
        vicinity.check_sites(table.path, labels, sites_mm[here], ALIGN_REMEDY)
    return sites_mm, nodes


def _check_several_sites(table: Table, rows: list[int], sites_mm: np.ndarray, stimuli_ms: np.ndarray) -> None:
    second = f"'{table.text('recording')[rows[1]]}' has a second row"
    if np.isnan(sites_mm).any():
        raise table.error(rows[1], f"{second}, but not a pacing site in each. Keep one row for each site.")
    if len(np.unique(sites_mm, axis=0)) < len(rows):
        raise table.error(rows[1], f"{second} for the same site. A recording is one beat: keep that beat's stimulus.")
    if "delay" not in table.columns and not np.ptp(stimuli_ms) > 0:
        raise table.error(
            rows[1], f"{second}. Keep one, or for a beat from several sites add `delay_ms` (0 for simultaneous ones)."
        )


def _timing(table: Table, rows: list[int], stimuli_ms: np.ndarray, delays_ms: np.ndarray) -> tuple[float, np.ndarray]:
    """The time of the first stimulus, and each site's delay after it."""
    stated_ms, own_ms = np.unique(stimuli_ms[np.isfinite(stimuli_ms)]), stimuli_ms - stimuli_ms.min()
    if len(stated_ms) > 1:  # each site has its own
        offsets_ms = np.nan_to_num(delays_ms) - own_ms
        if np.isnan(own_ms).any() or (np.isfinite(delays_ms).any() and np.ptp(offsets_ms) > 0.5):
            raise table.error(
                rows[1], "`stimulus_ms` and `delay_ms` disagree. Give the beat's first stimulus, and delays after it."
            )
        delays_ms = own_ms
    delays_ms = np.nan_to_num(delays_ms)
    if len(stated_ms) and delays_ms.min() != 0:
        raise table.error(
            rows[0],
            f"the earliest site has a delay of {delays_ms.min():g} ms, which leaves `stimulus_ms` in doubt. "
            "Give that site's stimulus as `stimulus_ms`, and count the delays from it.",
        )
    if np.ptp(delays_ms) > MAX_DELAY_MS:
        raise table.error(rows[0], f"the sites are {np.ptp(delays_ms):g} ms apart. Give 0 to {MAX_DELAY_MS:g} ms.")
    return float(stated_ms[0]) if len(stated_ms) else np.nan, delays_ms - delays_ms.min()
