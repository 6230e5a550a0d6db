"""A virtual patient from start to finish, with the solver as the truth; and a virtual clinical study to practise on."""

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
    VirtualPatient,
    pace_heart,
    random_heart,
)
from cardiotwin.cohort.recordings import Protocol, record
from cardiotwin.files import (
    Mesh,
    Patient,
    Recording,
    Sites,
    atomic_folder,
    check_output_folder,
    write_patient,
    write_sites,
)
from cardiotwin.files.table import write_table
from cardiotwin.methods.personalize import personalize
from cardiotwin.storage import save_twin
from cardiotwin.twin.twin import Twin

SEED = 2027
SOCK = Protocol(beats=5, points=120, layers=(EPICARDIUM,), even=True)
MARKER = ".cardiotwin-demo"
CLINIC_SEED = (SEED, 5)  # an adult's two ventricles, with an inferior infarct
# Two sites along each of the anterior, lateral, posterolateral and middle cardiac veins, with their AHA segments.
VEINS = {"AIV1": 1, "AIV2": 7, "LAT1": 6, "LAT2": 12, "PLV1": 5, "PLV2": 11, "MCV1": 4, "MCV2": 10}
POSITION_NOISE_MM, UNANNOTATED_SHARE = 1.0, 0.03


@dataclass(frozen=True)
class DemoResult:
    twin: Twin
    unseen_beats: int
    lat_mae_ms: dict[str, float]  # by method
    scar_dice: float


@dataclass(frozen=True)
class CrtStudy:
    """Left bundle branch block, mapped in sinus rhythm and from a lead at the right apex. In the mesh's frame."""

    clinic: Clinic
    patient: Patient
    lead_mm: np.ndarray
    candidates_mm: np.ndarray  # (vein site, 3) on the epicardium


def example_patient() -> tuple[Patient, VirtualPatient]:
    """The same patient every time, as it is recorded and as it truly is."""
    rng = np.random.default_rng(SEED)
    truth = None
    while truth is None:  # two ventricles, with scar that the sock can see
        heart = random_heart(rng)
        if heart.anatomy.coordinates.chambers == 2 and 0.06 < heart.tissue.scar[heart.layer == EPICARDIUM].mean() < 0.2:
            truth = pace_heart(rng, heart, heart.anatomy, np.ones(len(heart.points_mm), bool))
    return Patient(_mesh_of(heart), tuple(record(rng, truth, SOCK))), truth


def _mesh_of(heart: VirtualHeart) -> Mesh:
    traced = Mesh.from_arrays(heart.shape.wall.points_mm.round(2), heart.shape.wall.triangles)
    used, triangles = np.unique(traced.triangles, return_inverse=True)  # less the nodes of any stray fragment
    return Mesh.from_arrays(traced.points_mm[used], triangles.reshape(-1, 3))


def run_demo(folder: Path) -> DemoResult:
    """Leaves `patient/`, `twin/`, `sites.csv` and `beats.npz` in the folder."""
    check_output_folder(folder, MARKER)
    patient, truth = example_patient()
    mesh = patient.mesh
    sites = Sites.from_coordinates(truth.sites_mm[SOCK.beats :].round(2), mesh)
    with atomic_folder(folder, MARKER) as fresh:
        (fresh / MARKER).touch()
        write_patient(fresh / "patient", mesh, patient.recordings)
        write_sites(fresh / "sites.csv", mesh, sites)
        twins = {method: personalize(fresh / "patient", method) for method in ("meta", "population", "distance")}
        save_twin(twins["meta"], fresh / "twin")
        twins["meta"].write_forecast(sites, fresh / "beats.npz", lat_only=True)
    probes = {method: twin.forecaster.probe(truth.points_mm) for method, twin in twins.items()}
    errors_ms = {
        method: float(np.nanmean(abs(probe.pace(sites.points_mm).lat_ms.numpy().T - truth.lat_ms[SOCK.beats :])))
        for method, probe in probes.items()
    }
    found = probes["meta"].scar_probability > 0.5
    dice = 2 * np.sum(found & truth.scar) / (found.sum() + truth.scar.sum())
    return DemoResult(twins["meta"], len(sites.names), errors_ms, float(dice))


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
    mesh = _mesh_of(heart)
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
