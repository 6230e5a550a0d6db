"""What a comparison asks of every method: these supports, and then these beats."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cardiotwin.anatomy import Heart
from cardiotwin.anatomy.coordinates import find_coordinates
from cardiotwin.cohort.patient import FRAME_MS, VirtualPatient
from cardiotwin.cohort.recordings import Protocol, record
from cardiotwin.errors import InputError
from cardiotwin.files import Patient, Recording, read_patient, read_sites
from cardiotwin.files.recordings.recording import PACED
from cardiotwin.methods.background import Background
from cardiotwin.methods.held_out import site_groups
from cardiotwin.methods.line import scar_tags
from cardiotwin.methods.screening import sound_recordings
from cardiotwin.preparation import heart_of, placed

VIRTUAL_QUERIES = 6
TRUTH, SITES = "truth.npz", "sites.csv"


@dataclass(frozen=True)
class Waveforms:
    points_mm: np.ndarray
    time_ms: np.ndarray  # on the clock of the beat's times
    potential_mv: np.ndarray  # (time, point)


@dataclass(frozen=True)
class Case:
    """One split of one patient. A method with k supports gets the first k."""

    heart: Heart
    supports: tuple[Recording, ...]
    queries: tuple[Recording, ...]
    waveforms: tuple[Waveforms, ...]  # one per query, or none
    scar_points_mm: np.ndarray
    scar: np.ndarray  # (point,) bool
    against_truth: bool  # else against held-out recordings, with their noise
    background: Background = field(default_factory=Background)
    shows_first_frames: bool = False  # of each query, to the paper's networks


def virtual_case(rng: np.random.Generator, patient: VirtualPatient, protocol: Protocol) -> Case:
    """The first beats are recorded, and the last ones are the truth."""
    supports = min(protocol.beats, len(patient.lat_ms) - 2)
    points_mm, beats = patient.points_mm.astype(float), range(supports, len(patient.lat_ms))[-VIRTUAL_QUERIES:]
    frames, probes = patient.potential_mv.shape[1:]
    time_ms = FRAME_MS * np.arange(frames)
    return Case(
        heart=Heart(patient.wall, find_coordinates(patient.wall), patient.graph),
        supports=tuple(sound_recordings(record(rng, patient, replace(protocol, beats=supports)))[0]),
        queries=tuple(_true_beat(f"beat{b + 1}", patient.sites_mm[b], points_mm, patient.lat_ms[b]) for b in beats),
        waveforms=tuple(Waveforms(points_mm[:probes], time_ms, patient.potential_mv[b]) for b in beats if frames),
        scar_points_mm=points_mm,
        scar=patient.scar,
        against_truth=True,
    )


def folder_cases(folder: Path, largest_size: int, splits: int, seed: int) -> tuple[list[Case], list[str]]:
    """With a remark on each recording that is left out."""
    patient = read_patient(folder)
    heart = heart_of(patient)
    patient = placed(patient, heart)
    sound, faults = sound_recordings(patient.recordings)
    remarks = [f"left out recording '{name}': {fault}" for name, fault in faults.items()]
    recordings, background = [r for r in sound if r.rhythm == PACED], Background.of(patient, heart, sound)
    truth = next((place for place in (folder, folder.resolve().parent) if (place / TRUTH).is_file()), None)
    if truth:
        return [replace(_truth_case(truth, patient, heart, recordings), background=background)], remarks
    groups = site_groups(recordings)
    if not groups.any():
        raise InputError(f"{folder}: has fewer than two pacing sites, so none can be held out. Add a paced beat.")
    order = np.random.default_rng(seed).permutation(groups.max() + 1)
    hidden = max(len(order) - largest_size, 1)
    cases = []
    for split in range(min(splits, len(order))):
        turned = np.roll(order, split * min(hidden, max(len(order) // splits, 1)))
        by_site = [[recordings[index] for index in np.flatnonzero(groups == group)] for group in turned]
        queries = [recording for site in by_site[:hidden] for recording in site]
        # Every site gives a support before any gives a second.
        supports = [site[turn] for turn in range(len(recordings)) for site in by_site[hidden:] if turn < len(site)]
        cases.append(Case(heart, tuple(supports), tuple(queries), (), *scar_tags(queries), False, background))
    return cases, remarks


def _truth_case(place: Path, patient: Patient, heart: Heart, supports: Sequence[Recording]) -> Case:
    sites = read_sites(place / SITES, patient.mesh)
    try:
        with np.load(place / TRUTH) as truth:
            points_mm = patient.mesh.points_mm[truth["nodes"]]
            lat_ms = truth["lat_ms"].reshape(len(sites.points_mm), len(points_mm))
            scar = truth["scar"].astype(bool).reshape(len(points_mm))
            movies = truth["potential_mv"].reshape(len(lat_ms), -1, len(points_mm)) if "potential_mv" in truth else ()
            waveforms = tuple(Waveforms(points_mm, truth["time_ms"].reshape(len(movie)), movie) for movie in movies)
        beats = zip(sites.names, sites.points_mm, lat_ms, strict=True)
        queries = tuple(_true_beat(name, site_mm, points_mm, times) for name, site_mm, times in beats)
    except Exception as error:  # zipfile, zlib and numpy each have errors of their own for a damaged file
        raise InputError(
            f"{place / TRUTH}: does not fit this patient ({error}). Give `nodes`, `scar` [node], and `lat_ms` "
            f"[beat, node] with a beat for each row of {SITES}."
        ) from error
    return Case(heart, tuple(supports), queries, waveforms, points_mm, scar, against_truth=True)


def _true_beat(name: str, site_mm: np.ndarray, points_mm: np.ndarray, lat_ms: np.ndarray) -> Recording:
    return Recording(name, site_mm, points_mm, lat_ms.astype(float), True, np.isnan(lat_ms) * 1.0)
