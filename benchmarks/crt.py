"""CRT plans against the solver, on virtual studies like that of `cardiotwin demo --clinical`.

python benchmarks/crt.py [--patients N] [--seed N]
"""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from cardiotwin import InputError, personalize
from cardiotwin.cohort.patient import random_heart
from cardiotwin.demo.clinical import CrtStudy, crt_study
from cardiotwin.planning import rank_sites
from cardiotwin.planning.measures import TAIL_SHARE
from pde_sim import Solver, Stimulus

BOTH, FUSED = "both leads", "left lead, fused"
DELAYS_MS = {BOTH: [0.0, -30.0, 30.0], FUSED: [0.0]}
CLOSE_MS = 5.0


@dataclass(frozen=True)
class Truth:
    intrinsic_ms: float  # total activation time
    changes_ms: dict[str, np.ndarray]  # by plan: (delay, candidate), NaN in scar
    latest: int  # the candidate that the intrinsic beat reaches last, as the usual rule at implantation chooses


def study_of(seed: int, index: int) -> CrtStudy:
    rng = np.random.default_rng([seed, index])
    while True:
        with suppress(InputError):  # a random shape may fall apart
            heart = random_heart(rng)
            if heart.anatomy.coordinates.chambers == 2 and (study := crt_study(rng, heart)):
                return study


def solve(study: CrtStudy) -> Truth:
    heart, onsets, sites_mm = study.clinic.heart, study.clinic.onsets, study.candidates_mm
    own = [Stimulus(*source) for source in zip(onsets.sites_mm, onsets.delay_ms, strict=True)]
    both = [
        [Stimulus(study.lead_mm, max(-delay_ms, 0)), Stimulus(site_mm, max(delay_ms, 0))]
        for delay_ms in DELAYS_MS[BOTH]
        for site_mm in sites_mm
    ]
    beats = [own, *both, *([*own, Stimulus(site_mm)] for site_mm in sites_mm)]
    lat_ms = Solver(heart.points_mm, heart.tets, heart.tissue.solver_tissue).run(beats, lat_only=True).lat_ms
    volume, totals_ms = np.bincount(heart.tets.ravel()), []
    for times_ms in lat_ms:
        living = np.isfinite(times_ms) & ~heart.tissue.scar
        shares = TAIL_SHARE, 1 - TAIL_SHARE
        totals_ms.append(np.ptp(np.quantile(times_ms[living], shares, weights=volume[living], method="inverted_cdf")))
    nodes = KDTree(heart.points_mm).query(sites_mm)[1]
    in_scar = heart.tissue.scar[nodes]
    changes_ms = np.where(in_scar, np.nan, np.reshape(totals_ms[1:], (-1, len(nodes))) - totals_ms[0])
    latest = int(np.nanargmax(np.where(in_scar, np.nan, lat_ms[0, nodes])))
    return Truth(totals_ms[0], {BOTH: changes_ms[:-1], FUSED: changes_ms[-1:]}, latest)


def choice_scores(excess_ms: np.ndarray) -> dict[str, float]:
    """Of one choice, or the mean of several. A site in scar is not close, and its excess is NaN."""
    return {"chosen is close": np.mean(excess_ms <= CLOSE_MS), "excess of the chosen": np.mean(excess_ms)}


def scores(study: CrtStudy, truth: Truth) -> Iterator[dict[str, object]]:
    twins = {method: personalize(study.patient, method) for method in ("meta", "distance")}
    for plan, fixed in {BOTH: {"first_mm": study.lead_mm}, FUSED: {"intrinsic_ms": 0.0}}.items():
        changes_ms, delays_ms = truth.changes_ms[plan], DELAYS_MS[plan]
        excess_ms = changes_ms - np.nanmin(changes_ms)
        for method, twin in twins.items():
            ranking = rank_sites(twin, candidates_mm=study.candidates_mm, delays_ms=delays_ms, **fixed)
            rows = [delays_ms.index(ms) for ms in ranking.delay_ms], ranking.candidate
            change, true_ms = ranking.changes["total"], changes_ms[rows]
            kept = np.isfinite(true_ms)
            covered = np.nan if change.low_ms is None else (change.low_ms <= true_ms) & (true_ms <= change.high_ms)
            yield {
                "plan": plan,
                "method": method,
                **choice_scores(excess_ms[rows][0]),
                "chosen is in scar": float(not kept[0]),
                "size of true change": abs(true_ms[kept]).mean(),
                "error of change": abs(change.value_ms - true_ms)[kept].mean(),
                "bias of change": (change.value_ms - true_ms)[kept].mean(),
                "error of baseline": abs(ranking.baseline_ms["total"] - truth.intrinsic_ms),
                "covered": np.broadcast_to(covered, kept.shape)[kept].mean(),
            }
        yield {"plan": plan, "method": "latest site", **choice_scores(excess_ms[0, truth.latest])}
        yield {"plan": plan, "method": "any site", **choice_scores(excess_ms[0, np.isfinite(excess_ms[0])])}


def table(rows: list[dict[str, object]]) -> str:
    """Means over the patients."""
    return pd.DataFrame(rows).groupby(["plan", "method"], sort=False).mean().round(2).T.to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=24)
    parser.add_argument("--seed", type=int, default=515)
    options = parser.parse_args()
    studies = (study_of(options.seed, index) for index in range(options.patients))
    print(table([row for study in studies for row in scores(study, solve(study))]))


if __name__ == "__main__":
    main()
