"""What a laboratory might record of a virtual patient: sparse, noisy, partial and on a clock of its own."""

from dataclasses import dataclass

import numpy as np

from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.cohort.fields import log_uniform
from cardiotwin.cohort.patient import EPICARDIUM, INTERIOR, LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM, VirtualPatient
from cardiotwin.files import Recording

SURFACES = (EPICARDIUM, LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM)
VOLUME = (INTERIOR, *SURFACES)


@dataclass(frozen=True)
class Protocol:
    """How one study was recorded."""

    beats: int
    points: int
    layers: tuple[int, ...]
    same_points: bool = True  # an array of electrodes, as opposed to a roving catheter
    even: bool = False  # evenly spaced electrodes
    covered_share: float = 1.0  # of those layers
    noise_ms: float = 2.0
    gross_error_share: float = 0.0
    blank_share: float = 0.0  # of electrodes, which give no time although the tissue is alive
    displacement_mm: float = 0.0
    timed_from_stimulus: bool = True
    scar: str = "tagged"  # or "blank": listed with no time; or "omitted"
    recovery: bool = False


STANDARD_PROTOCOLS = {
    "sock": Protocol(5, 120, (EPICARDIUM,)),
    "catheter": Protocol(3, 60, SURFACES, same_points=False, gross_error_share=0.05, timed_from_stimulus=False),
    "volume": Protocol(5, 1500, VOLUME, noise_ms=0.5, recovery=True),
}


@dataclass(frozen=True)
class Measurement:
    """One beat at some of the patient's points. NaN means unknown."""

    points: np.ndarray  # indices
    lat_ms: np.ndarray
    silent: np.ndarray
    duration_ms: np.ndarray


def random_protocol(rng: np.random.Generator, recovery_simulated: bool) -> Protocol:
    beats = int(rng.choice(10, p=[0.1, 0.12, 0.22, 0.14, 0.24, 0.06, 0.04, 0.03, 0.02, 0.03])) + 1
    kind = rng.choice(
        ["sock", "catheter", "waveforms"], p=[0.24, 0.16, 0.6] if recovery_simulated else [0.52, 0.41, 0.07]
    )
    scar = str(rng.choice(["tagged", "blank", "omitted"], p=[0.72, 0.14, 0.14]))
    if kind == "waveforms":
        layers = VOLUME if rng.random() < 0.8 else SURFACES[: rng.integers(1, 4)]
        points, noise_ms = int(log_uniform(rng, 300, 3000)), rng.uniform(0, 1)
        return Protocol(beats, points, layers, rng.random() < 0.7, noise_ms=noise_ms, recovery=True)
    sock = kind == "sock"
    chambers = [SURFACES, SURFACES[1:], SURFACES[1:2], SURFACES[2:], SURFACES[:1]]
    return Protocol(
        beats=beats,
        points=int(log_uniform(rng, 50, 300) if rng.random() < 0.7 else log_uniform(rng, 20, 1500)),
        layers=(EPICARDIUM,) if sock else chambers[rng.choice(5, p=[0.6, 0.12, 0.16, 0.06, 0.06])],
        same_points=sock,
        even=sock and rng.random() < 0.5,
        covered_share=1.0 if rng.random() < 0.87 else rng.uniform(0.3, 0.9),
        noise_ms=rng.uniform(0.3, 4),
        gross_error_share=rng.uniform(0, 0.1) * (rng.random() < (0.25 if sock else 0.7)),
        blank_share=rng.uniform(0, 0.08) * (rng.random() < 0.3),
        displacement_mm=rng.uniform(0.5, 2) * (rng.random() < 0.2),
        timed_from_stimulus=rng.random() < (0.75 if sock else 0.35),
        scar=scar,
        recovery=rng.random() < 0.4,
    )


def measure(
    rng: np.random.Generator, patient: VirtualPatient, protocol: Protocol, beats: np.ndarray
) -> list[Measurement]:
    reachable = np.flatnonzero(np.isin(patient.layer, protocol.layers))
    if len(reachable) < 50:  # this heart, or its mesh, lacks those layers
        reachable = np.flatnonzero(patient.layer != INTERIOR)
    distance = np.linalg.norm(patient.points_mm[reachable] - patient.points_mm[rng.choice(reachable)], axis=1)
    reachable = reachable[distance <= np.quantile(distance, protocol.covered_share)]
    measurements: list[Measurement] = []
    for beat in beats:
        if not (measurements and protocol.same_points):
            points = rng.permutation(reachable)
            if protocol.even:
                points = points[spread_evenly(patient.points_mm[points], protocol.points)]
            points = points[: protocol.points]
            blank = rng.random(len(points)) < protocol.blank_share
        lat_ms = patient.lat_ms[beat, points].astype(float)
        silent = np.isnan(lat_ms)
        lat_ms += rng.normal(0, protocol.noise_ms, len(points))
        lat_ms += rng.normal(0, 45, len(points)) * (rng.random(len(points)) < protocol.gross_error_share)
        lat_ms[blank] = np.nan
        duration_ms = patient.duration_ms[beat, points] + rng.normal(0, 1 + 2 * protocol.noise_ms, len(points))
        tags = silent * 1.0 if protocol.scar == "tagged" else np.full(len(points), np.nan)
        kept = ~silent if protocol.scar == "omitted" else slice(None)
        columns = points, lat_ms, tags, np.where(protocol.recovery, duration_ms, np.nan)
        measurements.append(Measurement(*(column[kept] for column in columns)))
    return measurements


def record(rng: np.random.Generator, patient: VirtualPatient, protocol: Protocol) -> list[Recording]:
    """The patient's first beats as a user would bring them, rounded as in a file."""
    return [
        Recording(
            name=f"beat{beat + 1}",
            site_mm=patient.sites_mm[beat].round(2),
            points_mm=patient.points_mm[seen.points].astype(float).round(2),
            lat_ms=seen.lat_ms.round(1),
            timed_from_stimulus=protocol.timed_from_stimulus,
            silent=seen.silent,
            repolarization_ms=(seen.lat_ms + seen.duration_ms).round(1),
        )
        for beat, seen in enumerate(measure(rng, patient, protocol, np.arange(protocol.beats)))
    ]
