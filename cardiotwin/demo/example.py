"""A virtual patient from start to finish, with the solver as the truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cardiotwin.cohort.patient import EPICARDIUM, VirtualHeart, VirtualPatient, pace_heart, random_heart
from cardiotwin.cohort.recordings import Protocol, record
from cardiotwin.files import Mesh, Patient, Sites, atomic_folder, check_output_folder, write_patient, write_sites
from cardiotwin.methods.personalize import personalize
from cardiotwin.storage import save_twin
from cardiotwin.twin.twin import Twin

SEED = 2027
SOCK = Protocol(beats=5, points=120, layers=(EPICARDIUM,), even=True)
MARKER = ".cardiotwin-demo"


@dataclass(frozen=True)
class DemoResult:
    twin: Twin
    unseen_beats: int
    lat_mae_ms: dict[str, float]  # by method
    scar_dice: float


def example_patient() -> tuple[Patient, VirtualPatient]:
    """The same patient every time, as it is recorded and as it truly is."""
    rng = np.random.default_rng(SEED)
    truth = None
    while truth is None:  # two ventricles, with scar that the sock can see
        heart = random_heart(rng)
        if heart.anatomy.coordinates.chambers == 2 and 0.06 < heart.tissue.scar[heart.layer == EPICARDIUM].mean() < 0.2:
            truth = pace_heart(rng, heart, heart.anatomy, np.ones(len(heart.points_mm), bool))
    return Patient(mesh_of(heart), tuple(record(rng, truth, SOCK))), truth


def mesh_of(heart: VirtualHeart) -> Mesh:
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
