"""Forecast error on virtual patients with and without the fibres and labels in their meshes.

python benchmarks/files_annotations.py [PATIENTS]
"""

import sys
from dataclasses import replace

import numpy as np

from cardiotwin import personalize
from cardiotwin.cohort.patient import EPICARDIUM, LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM, pace_heart, random_heart
from cardiotwin.cohort.recordings import Protocol, record
from cardiotwin.files import Mesh, Patient

SEED = 4242
PROTOCOLS = {
    "5 beats, 120 points": Protocol(beats=5, points=120, layers=(EPICARDIUM,), even=True),
    "2 beats, 60 points": Protocol(beats=2, points=60, layers=(EPICARDIUM,), even=True),
}
LABELS = {"epi": EPICARDIUM, "lv_endo": LEFT_ENDOCARDIUM, "rv_endo": RIGHT_ENDOCARDIUM}


def errors_ms(rng):
    """(protocol, arrays) for one patient."""
    truth = None
    while truth is None:
        heart = random_heart(rng)
        truth = pace_heart(rng, heart, heart.anatomy, np.ones(len(heart.points_mm), bool))
    mesh = Mesh.from_arrays(heart.points_mm, heart.tets)
    labels = {name: heart.layer == layer for name, layer in LABELS.items()}
    rows = []
    for protocol in PROTOCOLS.values():
        recordings, row = tuple(record(rng, truth, protocol)), []
        for arrays in {}, {"fibres": heart.tissue.solver_tissue.fibres}, labels:
            twin = personalize(Patient(replace(mesh, point_data=arrays), recordings))
            lat_ms = twin.forecaster.probe(truth.points_mm).pace(truth.sites_mm[5:]).lat_ms.numpy().T
            row.append(np.nanmean(abs(lat_ms - truth.lat_ms[5:])))
        rows.append(row)
    return rows


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10
    results = np.array([errors_ms(np.random.default_rng([SEED, index])) for index in range(count)])
    for name, (plain, *others) in zip(PROTOCOLS, results.transpose(1, 2, 0), strict=True):
        print(f"{name}: {plain.mean():.2f} ms from the shape alone")
        for arrays, errors in zip(("fibres", "labels"), others, strict=True):
            change = errors - plain
            print(f"  with {arrays}: {change.mean():+.2f} ± {change.std(ddof=1) / count**0.5:.2f} ms (standard error)")
