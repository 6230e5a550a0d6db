"""Moves each constant of `eikonal` in turn, on a cohort's validation hearts, and keeps what lowers the error.

python benchmarks/rival_settings.py COHORT
"""

import sys
from pathlib import Path

import numpy as np

from cardiotwin.comparison.sources import find_sources
from cardiotwin.methods import eikonal
from cardiotwin.methods.held_out import check

PATIENTS_PER_SETTING = 6
TRIALS = {
    "PRIOR_SCALE": (1.4, 2.0, 2.8),
    "SCAR_SPEED": (-1.2, -2.5),
    "SCAR_DRAIN": (0.0, 0.8),
    "FIBRES": (0.8, 1.3),
    "ENDOCARDIAL_SPEED": (0.6, 1.2),
    "TAG_SMOOTHING": (5, 9, 14),
    "STEPS": (4, 6, 9),
}


def main() -> None:
    cases = []
    for index, (setting, beats) in enumerate([("sock", 5), ("catheter", 3)]):
        sources = find_sources([Path(sys.argv[1])], beats, 1, setting, seed=0)[index::2]
        cases += [source.load()[0][0] for source in sources[:PATIENTS_PER_SETTING]]

    def error_ms() -> float:
        errors = []
        for case in cases:
            forecaster = eikonal.EikonalFit(case.heart).fit(case.supports)
            zero_known = case.supports[0].timed_from_stimulus
            errors += [check(forecaster, query, zero_known).errors_ms.mean() for query in case.queries[:4]]
        return float(np.mean(errors))

    least_ms = error_ms()
    print(f"as shipped: {least_ms:.2f} ms", flush=True)
    for name, values in TRIALS.items():
        best = getattr(eikonal, name)
        for value in [value for value in values if value != best]:
            setattr(eikonal, name, value)
            print(f"{name} = {value}: {(found_ms := error_ms()):.2f} ms", flush=True)
            if found_ms < least_ms:
                least_ms, best = found_ms, value
        setattr(eikonal, name, best)


if __name__ == "__main__":
    main()
