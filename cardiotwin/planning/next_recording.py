"""Where to pace the next recording, so that the twin learns most from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from cardiotwin.planning.places import Columns, Places, Tabular, pacing_sites
from cardiotwin.twin.twin import Twin


@dataclass(frozen=True, eq=False)
class Suggestion(Tabular):
    """One row per site, best first."""

    places: Places
    candidate: np.ndarray | None  # each site's row among the given candidates, from 0
    score: np.ndarray  # 0 to 1; higher is better
    basis: str  # what the score is, in words
    reach_mm: float
    notes: tuple[str, ...]

    def map(self) -> np.ndarray:
        """The score per node of the mesh file. NaN where no site was tried."""
        return self.places.on_mesh(np.where(self.places.in_scar, np.nan, self.score), self.reach_mm)

    def columns(self) -> Columns:
        columns = {"rank": np.arange(len(self.places)) + 1}
        if self.candidate is not None:
            columns["candidate"] = self.candidate + 1
        return columns | self.places.columns() | {"score": self.score.astype(float).round(4)}


def suggest_recording(
    twin: Twin,
    *,
    electrodes_mm: ArrayLike | None = None,
    candidates_mm: ArrayLike | None = None,
    count: int = 150,
    surface: str | None = None,
) -> Suggestion:
    """`electrodes_mm` is where the beat will be recorded. The other arguments are as for `rank_sites`."""
    places, reach_mm = pacing_sites(twin, candidates_mm, count, surface)
    gap_mm = KDTree(twin.study.sites_mm).query(places.points_mm)[0]
    score = gap_mm / max(gap_mm.max(), 1e-9)
    order = np.lexsort((-score, places.in_scar))
    basis = "the distance from the sites already paced"
    return Suggestion(places[order], None if candidates_mm is None else order, score[order], basis, reach_mm, ())
