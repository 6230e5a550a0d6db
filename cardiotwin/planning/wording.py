"""A plan's answer as plain text."""

import numpy as np

from cardiotwin.anatomy.segments import SEGMENT_NAMES
from cardiotwin.planning.measures import DYSSYNCHRONY, TOTAL
from cardiotwin.planning.next_recording import Suggestion
from cardiotwin.planning.origin import Origin
from cardiotwin.planning.places import Places
from cardiotwin.planning.ranking import Estimate, Ranking

TITLES = {TOTAL: "total activation time", DYSSYNCHRONY: "left-right dyssynchrony"}
HEADINGS = {TOTAL: "total", DYSSYNCHRONY: "LV - RV"}

Cells = dict[str, list[str]]


def of_ranking(ranking: Ranking, top: int) -> str:
    kind, objective = "second sites" if ranking.first_leads else "sites", ranking.objective
    lines = [f"The best of {len(ranking.places)} {kind} by {TITLES[objective]}, in ms."]
    if ranking.figures[objective].low_ms is not None:
        lines[0] += " Brackets hold 90% intervals."
    cells = _place_cells(ranking.places[:top], ranking.candidate)
    lines += timing(ranking)
    if ranking.delay_ms is not None:
        cells["delay"] = [f"{ms:g}" for ms in ranking.delay_ms[:top]]
    cells |= {HEADINGS[name]: _estimate_cells(figure, top) for name, figure in ranking.figures.items()}
    if ranking.changes:
        lines.append(baseline(ranking))
        cells["change from baseline"] = _estimate_cells(ranking.changes[objective], top)
    return "\n".join([*lines, "", _table(cells)])


def timing(ranking: Ranking) -> list[str]:
    """What fires when."""
    lines, zero = [], "the stimulus"
    if ranking.first_leads:
        zero = "the first lead's stimulus"
        lines.append(f"The delay is from {zero} to this site's; a negative one paces this site first.")
    elif ranking.delay_ms is not None:
        zero = "time zero"
        lines.append("The delay is from time zero to this site's stimulus.")
    if (onset_ms := ranking.intrinsic_ms) is not None:
        when = f"{abs(onset_ms):g} ms {'after' if onset_ms > 0 else 'before'}" if onset_ms else "at"
        lines.append(f"Each beat is fused with the intrinsic one, which starts {when} {zero}.")
    return lines


def baseline(ranking: Ranking) -> str:
    figures = ", ".join(f"{TITLES[name]} {ms:z.0f} ms" for name, ms in ranking.baseline_ms.items())
    return f"Baseline ({ranking.baseline}): {figures}."


def of_suggestion(suggestion: Suggestion, top: int) -> str:
    cells = _place_cells(suggestion.places[:top], suggestion.candidate)
    cells["score"] = [f"{score:.2f}" for score in suggestion.score[:top]]
    title = f"The best of {len(suggestion.places)} sites to record next.\nThe score is {suggestion.basis}."
    return f"{title}\n\n{_table(cells)}"


def of_origin(origin: Origin, mapped_mm: np.ndarray) -> str:
    places, timed = origin.places, np.isfinite(origin.residual_ms)
    lines = [
        f"Origin: {places.mesh.place(origin.point_mm)}, nearest to node {places.node[0]}; {_where(places, 0)}.",
        f"With 90% probability it lies within {origin.radius_mm:.0f} mm of there.",
        f"That beat matches the {timed.sum()} times to {np.median(abs(origin.residual_ms[timed])):.1f} ms at the "
        f"median, with its onset at {origin.onset_ms:.0f} ms.",
    ]
    if origin.outlier.any():
        worst = np.argsort(-abs(origin.residual_ms))[: min(origin.outlier.sum(), 3)]
        named = ", ".join(f"{origin.residual_ms[row]:+.0f} ms at {places.mesh.place(mapped_mm[row])}" for row in worst)
        lines.append(f"{origin.outlier.sum()} time(s) look like gross errors, and count for little: {named}.")
    return "\n".join(lines)


def _where(places: Places, row: int) -> str:
    segment = places.segment[row]
    return f"{places.surface[row]}, {SEGMENT_NAMES[segment - 1]} ({segment})" if segment else str(places.surface[row])


def _place_cells(places: Places, candidate: np.ndarray | None) -> Cells:
    cells, rows = {"rank": [str(row + 1) for row in range(len(places))]}, range(len(places))
    if candidate is not None:
        cells["candidate"] = [name or str(row + 1) for name, row in zip(places.name, candidate, strict=False)]
    cells["node"] = [str(node) for node in places.node]
    decimals = max(round(np.log10(places.mesh.mm_per_unit)) + 1, 0)  # a tenth of a millimetre
    for axis, values in zip("xyz", places.points_mm.T / places.mesh.mm_per_unit, strict=True):
        cells[axis] = [f"{value:.{decimals}f}" for value in values]
    return cells | {"where": [_where(places, row) + ", SCAR" * bool(places.in_scar[row]) for row in rows]}


def _estimate_cells(estimate: Estimate, top: int) -> list[str]:
    if estimate.low_ms is None or estimate.high_ms is None:
        return [str(round(ms)) for ms in estimate.value_ms[:top]]
    rows = zip(estimate.value_ms[:top], estimate.low_ms, estimate.high_ms, strict=False)
    return [f"{round(ms)} [{round(low)}, {round(high)}]" for ms, low, high in rows]


def _table(cells: Cells) -> str:
    columns = []
    for title, column in cells.items():
        width, justify = max(map(len, [title, *column])), str.ljust if title in ("candidate", "where") else str.rjust
        columns.append([justify(cell, width) for cell in (title, *column)])
    return "\n".join("  ".join(row) for row in zip(*columns, strict=True))
