"""Which maps show the same tissue: those of one state, at about one cycle length."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.guard import listing
from cardiotwin.files.patients.pacing import Pacing
from cardiotwin.files.recordings.recording import INTRINSIC, REENTRANT
from cardiotwin.files.tables.vocabulary import BASELINE_STATES, plain

RESTING_MS = 600.0  # all longer cycles count as this one, and so does an unstated one
ALIKE = 0.85  # ratio of two cycle lengths


def choose_condition(
    source: Path, files: Sequence[Path], pacing: Mapping[Path, Pacing], state: str | None, cycle_length_ms: float | None
) -> tuple[list[Path], list[str]]:
    """The files to use, and notes on the others."""
    rows = {file: pacing.get(file, Pacing(None, np.nan)) for file in files}
    of_state = _of_state(source, rows, state)
    kept = _of_cycle_length(source, {file: rows[file] for file in of_state}, cycle_length_ms)
    left_out = {
        "state": [file.stem for file in files if file not in of_state],
        "cycle_length_ms": [f"{f.stem} ({_length(rows[f])})" for f in of_state if f not in kept],
    }
    return kept, [
        f"Left out the maps of another {key.removesuffix('_ms').replace('_', ' ')}: {', '.join(names)}. "
        f"`{key}` in patient.toml chooses which are used."
        for key, names in left_out.items()
        if names
    ]


def _length(row: Pacing) -> str:
    return "not stated" if np.isnan(row.cycle_length_ms) else f"{row.cycle_length_ms:g} ms"


def _of_state(source: Path, rows: Mapping[Path, Pacing], chosen: str | None) -> list[Path]:
    def named(state: str) -> str:
        return "baseline" if plain(state) in BASELINE_STATES else plain(state)

    states = list(dict.fromkeys(named(row.state) for row in rows.values()))
    state = states[0] if chosen is None and len(states) == 1 else named(chosen or "")
    if state not in states:
        raise InputError(
            f"{source}: no map is of the state '{chosen or state}', only of {listing(states)}. "
            f'Choose one in patient.toml, as in state = "{states[0]}".'
        )
    return [file for file, row in rows.items() if named(row.state) == state]


def _of_cycle_length(source: Path, rows: Mapping[Path, Pacing], chosen_ms: float | None) -> list[Path]:
    """A re-entrant map gives no timing, so its rate does not matter. Sinus rhythm is slower than any pacing."""
    timed = {file: row for file, row in rows.items() if row.rhythm != REENTRANT}
    capped_ms = {file: np.fmin(row.cycle_length_ms, RESTING_MS) for file, row in timed.items()}
    paced = [file for file, row in timed.items() if row.rhythm != INTRINSIC]
    baseline_ms = max((capped_ms[file] for file in paced or timed), default=RESTING_MS)
    baseline = {file for file in timed if capped_ms[file] >= ALIKE * baseline_ms}
    if chosen_ms is None:
        return [file for file in rows if file in baseline or file not in timed]
    kept = {file for file, row in timed.items() if ALIKE * row.cycle_length_ms <= chosen_ms}
    kept = {file for file in kept if ALIKE * chosen_ms <= timed[file].cycle_length_ms}
    if not kept:
        raise InputError(
            f"{source}: no map has a cycle length near {chosen_ms} ms; theirs are "
            f"{listing(dict.fromkeys(map(_length, timed.values())))}. Choose one of those as `cycle_length_ms`."
        )
    if kept <= baseline:
        kept |= {file for file in baseline if file not in paced or np.isnan(timed[file].cycle_length_ms)}
    return [file for file in rows if file in kept or file not in timed]
