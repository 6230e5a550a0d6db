"""How well a twin knows when it is wrong, on a cohort's validation hearts: its intervals, and its screening."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from cardiotwin.anatomy import Heart
from cardiotwin.anatomy.coordinates import find_coordinates
from cardiotwin.cohort.recordings import STANDARD_PROTOCOLS, record
from cardiotwin.cohort.store import load_patient, open_cohort
from cardiotwin.files import Recording
from cardiotwin.methods.held_out import check, interval_widening, mean_error_ms
from cardiotwin.methods.meta import Network
from cardiotwin.methods.screening import screen, sound_recordings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    patients = [load_patient(path) for path in open_cohort(parser.parse_args().cohort).validation]
    methods = [Network(Heart(p.wall, find_coordinates(p.wall), p.graph), None, adapts=True) for p in patients]
    for name in ("sock", "catheter"):
        protocol, rows = STANDARD_PROTOCOLS[name], []
        for index, (patient, method) in enumerate(zip(patients, methods, strict=True)):
            first, *rest = recordings = record(np.random.default_rng(index), patient, protocol)
            clean = screen(method, *sound_recordings(recordings))
            forecaster, widening = (
                method.fit(clean.recordings),
                interval_widening(clean.held_out, protocol.timed_from_stimulus),
            )
            unseen = [
                check(forecaster, Recording("", site_mm, patient.points_mm, lat_ms, True), protocol.timed_from_stimulus)
                for site_mm, lat_ms in [*zip(patient.sites_mm, patient.lat_ms.astype(float), strict=True)][-3:]
            ]
            other_site = replace(first, site_mm=patient.sites_mm[-1])
            spoilt = screen(method, *sound_recordings([other_site, *rest]))
            rows.append(
                {
                    "held-out error, ms": mean_error_ms(clean.held_out),
                    "true error, ms": mean_error_ms(unseen),
                    "widening": widening,
                    "coverage": np.mean([np.mean(beat.errors_ms < widening * beat.half_width_ms) for beat in unseen]),
                    "sound studies with a recording left out": len(clean.recordings) < len(recordings),
                    "sound studies with any warning": bool(clean.warnings),
                    "wrong sites left out": first.name not in [kept.name for kept in spoilt.recordings],
                    "wrong sites named": any(repr(first.name) in warning for warning in spoilt.warnings),
                }
            )
        print(f"{name}, means of {len(rows)} hearts")
        for score in rows[0]:
            print(f"  {score:42}{np.mean([row[score] for row in rows]):.2f}", flush=True)


if __name__ == "__main__":
    main()
