"""CRT plans against the solver, on virtual studies like that of `cardiotwin demo --clinical`.

python benchmarks/crt.py [--patients N] [--seed N]
"""

import argparse
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from cardiotwin import InputError, personalize
from cardiotwin.cohort.patient import random_heart
from cardiotwin.demo import CrtStudy, crt_study
from cardiotwin.planning import rank_sites
from cardiotwin.planning.measures import TAIL_SHARE
from pde_sim import Solver, Stimulus

BOTH, FUSED = "both leads at once", "left lead, fused with the intrinsic beat"
CLOSE_MS = 5.0


def study_of(seed: int, index: int) -> CrtStudy:
    rng = np.random.default_rng([seed, index])
    while True:
        with suppress(InputError):  # a random shape may fall apart
            heart = random_heart(rng)
            if heart.anatomy.coordinates.chambers == 2 and (study := crt_study(rng, heart)):
                return study


def true_totals_ms(study: CrtStudy) -> dict[str, np.ndarray]:
    """Per candidate, NaN where it lies in scar; and for the intrinsic beat."""
    heart, onsets = study.clinic.heart, study.clinic.onsets
    own = [Stimulus(*source) for source in zip(onsets.sites_mm, onsets.delay_ms, strict=True)]
    beats = [
        [*others, Stimulus(site_mm)] for others in ([Stimulus(study.lead_mm)], own) for site_mm in study.candidates_mm
    ]
    lat_ms = Solver(heart.points_mm, heart.tets, heart.tissue.solver_tissue).run([own, *beats], lat_only=True).lat_ms
    volume, totals_ms = np.bincount(heart.tets.ravel()), []
    for times_ms in lat_ms:
        living = np.isfinite(times_ms) & ~heart.tissue.scar
        shares = TAIL_SHARE, 1 - TAIL_SHARE
        totals_ms.append(np.ptp(np.quantile(times_ms[living], shares, weights=volume[living], method="inverted_cdf")))
    in_scar = [heart.tissue.scar[np.linalg.norm(heart.points_mm - mm, axis=1).argmin()] for mm in study.candidates_mm]
    both_ms, fused_ms = np.where(in_scar, np.nan, np.reshape(totals_ms[1:], (2, -1)))
    return {"intrinsic": totals_ms[0], BOTH: both_ms, FUSED: fused_ms}


def scores(study: CrtStudy, true_ms: dict[str, np.ndarray]) -> Iterator[dict[str, object]]:
    for method in ("meta", "distance"):
        twin = personalize(study.patient, method)
        for plan, fixed in {BOTH: {"first_mm": study.lead_mm}, FUSED: {"intrinsic_ms": 0.0}}.items():
            ranking = rank_sites(twin, candidates_mm=study.candidates_mm, delays_ms=[0], **fixed)
            change, true_change_ms = ranking.changes["total"], true_ms[plan][ranking.candidate] - true_ms["intrinsic"]
            kept = np.isfinite(true_change_ms)
            excess_ms = np.nan_to_num(true_change_ms - np.nanmin(true_change_ms), nan=np.inf)
            covered = np.full(len(kept), np.nan)
            if change.low_ms is not None:
                covered = (change.low_ms <= true_change_ms) & (true_change_ms <= change.high_ms)
            yield {
                "plan": plan,
                "method": method,
                "chosen is close": excess_ms[0] <= CLOSE_MS,
                "one of three is close": excess_ms[:3].min() <= CLOSE_MS,
                "any is close": np.mean(excess_ms <= CLOSE_MS),
                "size of true change": abs(true_change_ms[kept]).mean(),
                "error of change": abs(change.value_ms - true_change_ms)[kept].mean(),
                "bias of change": (change.value_ms - true_change_ms)[kept].mean(),
                "error of baseline": abs(ranking.baseline_ms["total"] - true_ms["intrinsic"]),
                "covered": covered[kept].mean(),
            }


def table(rows: list[dict[str, object]]) -> str:
    return pd.DataFrame(rows).groupby(["plan", "method"], sort=False).mean().round(2).T.to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=12)
    parser.add_argument("--seed", type=int, default=515)
    options = parser.parse_args()
    studies = (study_of(options.seed, index) for index in range(options.patients))
    print(table([row for study in studies for row in scores(study, true_totals_ms(study))]))


if __name__ == "__main__":
    main()
