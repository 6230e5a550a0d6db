"""One training episode: supports as a laboratory would record them, and the whole truth of some other beats."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from cardiotwin.anatomy.attachment import attach
from cardiotwin.cohort.fields import log_uniform, smooth_field
from cardiotwin.cohort.patient import VirtualPatient
from cardiotwin.cohort.recordings import Protocol, measure
from cardiotwin.meta.episodes import split_series
from cardiotwin.network.clues import Clues
from cardiotwin.network.evidence import Support

QUERIES = 6


@dataclass(frozen=True)
class Episode:
    patient: VirtualPatient
    supports: list[Support]
    queries: np.ndarray  # beats
    stretch: float  # of the times of activation; the patient's own times include it
    duration_stretch: float
    latency_ms: float  # before stretching
    clues: Clues | None = None


def make_episode(rng: np.random.Generator, patient: VirtualPatient, protocol: Protocol, augment: bool) -> Episode:
    """Augmenting rescales time, which is the same as a faster or slower heart, and adds a latency to the stimulus."""
    stretch = log_uniform(rng, 0.3, 1.5) if augment and rng.random() < 0.45 else 1.0
    duration_stretch = log_uniform(rng, 0.6, 1.3) if augment and rng.random() < 0.5 else 1.0
    latency_ms = rng.uniform(0, 15) if augment and rng.random() < 0.3 else 0.0
    lat_ms = patient.lat_ms.astype(np.float32)
    # Waveforms are learned against the solver's own times, so those patients' beats stay as they are.
    if augment and not patient.potential_mv.size and rng.random() < (0.25 if patient.wall.source == "wall" else 0.6):
        lat_ms = _vary_beats(rng, lat_ms, patient.points_mm)
        lat_ms = _smooth_maps(rng, lat_ms, patient.points_mm) if rng.random() < 0.5 else lat_ms
    patient = replace(
        patient,
        lat_ms=(lat_ms + latency_ms) * stretch,
        duration_ms=patient.duration_ms.astype(np.float32) * duration_stretch,
        speed_m_s=patient.speed_m_s.astype(np.float32) / stretch,
    )
    beats, queries = split_series(rng, len(patient.lat_ms), protocol.beats, QUERIES)
    points = patient.points
    if protocol.displacement_mm:
        moved_mm = patient.points_mm + rng.normal(0, protocol.displacement_mm, patient.points_mm.shape)
        points = attach(patient.wall, patient.graph, moved_mm)
    supports = [
        Support(
            patient.sites[beat : beat + 1],
            points[seen.points],
            seen.lat_ms + (0 if protocol.timed_from_stimulus else rng.normal(0, 60)),
            seen.silent,
            seen.duration_ms,
            protocol.timed_from_stimulus,
        )
        for beat, seen in zip(beats, measure(rng, patient, protocol, beats), strict=True)
    ]
    if not any(np.isfinite(support.lat_ms).any() for support in supports):  # every electrode lay on scar
        supports = [whole_beat(patient, beat) for beat in beats]
    return Episode(patient, supports, queries, stretch, duration_stretch, latency_ms)


def _vary_beats(rng: np.random.Generator, lat_ms: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    """Real beats differ: each gets a pace and latency of its own, and a smooth departure that grows with time."""
    pace = np.exp(rng.uniform(0, 0.06) * rng.normal(size=(len(lat_ms), 1)))
    length_mm, size_ms = rng.uniform(12, 30), rng.uniform(0, 0.035) * np.nanquantile(lat_ms, 0.99)
    departures = np.array([smooth_field(rng, points_mm, length_mm, waves=12) for _ in lat_ms])
    latency_ms = rng.uniform(0, 20 * rng.random() ** 2, pace.shape)
    return (latency_ms + pace * lat_ms + size_ms * departures * (1 - np.exp(-lat_ms / 40))).astype(np.float32)


def _smooth_maps(rng: np.random.Generator, lat_ms: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    """As a mapping system's interpolation does: averaged onto some of the points, and back."""
    squared_mm = cdist(points_mm, points_mm[:300], "sqeuclidean").astype(np.float32)
    kernel = np.exp(-np.minimum(squared_mm / rng.uniform(5, 14) ** 2, 20))
    smooth_ms = np.nan_to_num(lat_ms) @ kernel @ kernel.T / (np.isfinite(lat_ms) @ kernel @ kernel.T)
    return lat_ms + rng.uniform(0.4, 1) * (smooth_ms - lat_ms)


def whole_beat(patient: VirtualPatient, beat: int) -> Support:
    lat_ms = patient.lat_ms[beat]
    site = patient.sites[beat : beat + 1]
    return Support(site, patient.points, lat_ms, np.isnan(lat_ms) * 1.0, patient.duration_ms[beat], True)
