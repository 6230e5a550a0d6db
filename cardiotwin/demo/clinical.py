"""A virtual clinical study to practise on: the tutorial's, and others like it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from cardiotwin.anatomy.segments import segments_at
from cardiotwin.cohort import signs
from cardiotwin.cohort.clinic import Clinic, Sources
from cardiotwin.cohort.patient import (
    EPICARDIUM,
    LEFT_ENDOCARDIUM,
    RIGHT_ENDOCARDIUM,
    VirtualHeart,
    pace_heart,
    random_heart,
)
from cardiotwin.demo.example import MARKER, SEED, mesh_of
from cardiotwin.files import Patient, Recording, atomic_folder, check_output_folder, write_patient
from cardiotwin.files.tables.writer import write_table

CLINIC_SEED = (SEED, 5)  # an adult's two ventricles, with an inferior infarct
# Two sites along each of the anterior, lateral, posterolateral and middle cardiac veins, with their AHA segments.
VEINS = {"AIV1": 1, "AIV2": 7, "LAT1": 6, "LAT2": 12, "PLV1": 5, "PLV2": 11, "MCV1": 4, "MCV2": 10}
POSITION_NOISE_MM, UNANNOTATED_SHARE = 1.0, 0.03


@dataclass(frozen=True)
class CrtStudy:
    """Left bundle branch block, mapped in sinus rhythm and from a lead at the right apex. In the mesh's frame."""

    clinic: Clinic
    patient: Patient
    lead_mm: np.ndarray
    candidates_mm: np.ndarray  # (vein site, 3) on the epicardium


def crt_study(rng: np.random.Generator, heart: VirtualHeart) -> CrtStudy | None:
    """None for a heart that cannot be paced."""
    anatomy, points_mm, speed_m_s = heart.anatomy, heart.points_mm, heart.tissue.speed_m_s
    truth = pace_heart(rng, heart, anatomy, np.ones(len(points_mm), bool), beats=9, recovery_share=0)
    if not truth:
        return None
    voxel = anatomy.wall.nearest_voxel(points_mm)
    height, septal = anatomy.coordinates.height[voxel], anatomy.coordinates.septal[voxel]
    segment = segments_at(anatomy.wall, anatomy.coordinates, points_mm).segment
    right = (heart.layer == RIGHT_ENDOCARDIUM) & (speed_m_s > 0.6 * np.median(speed_m_s))
    places = [right & septal, right & ~septal, *((heart.layer == EPICARDIUM) & (segment == n) for n in VEINS.values())]
    if not all(place.any() for place in places):
        return None
    middles_mm = np.array([_middle_mm(points_mm[place]) for place in places])
    lead = Sources(points_mm[right][height[right].argmin()][None].round(), np.zeros(1))
    clinic = Clinic(heart, truth, Sources(middles_mm[:2], np.array([0, 10.0])))
    sinus_ms, paced_ms = clinic.simulate(clinic.onsets, lead)
    maps = (
        clinic.map(rng, "rv-paced", paced_ms, 300, lead, (LEFT_ENDOCARDIUM,)),
        clinic.map(rng, "sinus", sinus_ms, 600, None, (LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM)),
    )
    mesh = mesh_of(heart)
    imaged = 1.0 * signs.imaged_scar(rng, truth, mesh.points_mm)
    patient = Patient(mesh, tuple(_as_annotated(rng, each) for each in maps), imaging_scar=imaged)
    return CrtStudy(clinic, patient, lead.sites_mm[0], middles_mm[2:].round(1))


def write_clinical_demo(folder: Path) -> CrtStudy:
    """The same study every time. Leaves `patient/`, with its maps in a frame of their own, and `candidates.csv`."""
    check_output_folder(folder, MARKER)
    rng = np.random.default_rng(CLINIC_SEED)
    study = crt_study(rng, random_heart(rng))
    assert study, "this seed's heart can be paced"
    turn, shift_mm, patient = Rotation.from_quat(rng.normal(size=4)), rng.uniform(-100, 100, 3), study.patient

    def in_map(points_mm: np.ndarray) -> np.ndarray:
        return (turn.apply(points_mm) + shift_mm).round(2)

    with atomic_folder(folder, MARKER) as fresh:
        (fresh / MARKER).touch()
        maps = [replace(each, points_mm=in_map(each.points_mm)) for each in patient.recordings]
        write_patient(fresh / "patient", patient.mesh, maps, patient.imaging_scar)
        pacing = {
            "recording": ["sinus", "rv-paced"],
            "rhythm": ["intrinsic", "paced"],
            **{axis: [np.nan, mm] for axis, mm in zip("xyz", in_map(study.lead_mm), strict=True)},
            "chamber": ["both", "lv"],
            "surface": ["endocardium"] * 2,
            "align": ["auto"] * 2,
            "session": ["1"] * 2,
        }
        write_table(fresh / "patient/pacing.csv", pacing)
        veins = {"name": [*VEINS]}
        write_table(fresh / "candidates.csv", veins | dict(zip("xyz", study.candidates_mm.T, strict=True)))
    return study


def _middle_mm(points_mm: np.ndarray) -> np.ndarray:
    return points_mm[np.linalg.norm(points_mm - points_mm.mean(axis=0), axis=1).argmin()]


def _as_annotated(rng: np.random.Generator, seen: Recording) -> Recording:
    """The operator tags a silent point of low voltage as scar, and leaves a few others without a time."""
    tagged = np.isnan(seen.lat_ms) & (seen.bipolar_mv < 0.5)
    lat_ms = np.where(rng.random(len(tagged)) < UNANNOTATED_SHARE, np.nan, seen.lat_ms)
    return replace(
        seen,
        points_mm=seen.points_mm + rng.normal(0, POSITION_NOISE_MM, seen.points_mm.shape),
        lat_ms=lat_ms.round(1),
        silent=np.select([tagged, np.isfinite(lat_ms)], [1, 0], np.nan),
        bipolar_mv=seen.bipolar_mv.round(2),
    )
