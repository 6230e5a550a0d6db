"""What each part of a clinical study gives, on virtual patients with the solver as the truth.

python benchmarks/clinical_study.py [--parts NAME ...] [--patients N] [--seed N]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from cardiotwin.cohort import signs
from cardiotwin.cohort.clinic import Clinic, Sources, random_clinic
from cardiotwin.cohort.patient import EPICARDIUM, LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM, pace_heart
from cardiotwin.cohort.recordings import SURFACES, Protocol, record
from cardiotwin.comparison.statistics import Estimate
from cardiotwin.files import Recording
from cardiotwin.methods.background import Background
from cardiotwin.methods.held_out import UNTIMED_WIDTH
from cardiotwin.methods.registry import Method, Options, prepare_method
from cardiotwin.methods.rhythms import AnyRhythm
from cardiotwin.network.clues import Clue
from cardiotwin.twin.forecasters import Forecaster
from cardiotwin.twin.paced import Stimulator

QUERIES = slice(4, 12)
CHANNEL_WIDTHS_MM, SCAR_RADIUS_MM = (0, 3, 6, 10), 24.0
Rows = Iterator[tuple[str, dict[str, float]]]


def errors_ms(forecast_ms: np.ndarray, true_ms: np.ndarray) -> np.ndarray:
    """No map has a time zero, so each beat's median offset is removed."""
    errors = forecast_ms - true_ms
    return abs(errors - np.nanmedian(errors, axis=-1, keepdims=True))


def scores(clinic: Clinic, forecaster: Forecaster, least_widening: float = 0.0) -> dict[str, float]:
    truth, probe = clinic.truth, forecaster.probe(clinic.truth.points_mm)
    beats, true_ms = probe.pace(truth.sites_mm[QUERIES]), truth.lat_ms[QUERIES].astype(float)
    errors = errors_ms(beats.lat_ms.numpy().T, true_ms)
    half_width_ms = max(UNTIMED_WIDTH, least_widening) * beats.half_width_ms.numpy().T
    found = probe.scar_probability > 0.5
    return {
        "error_ms": np.nanmean(errors),
        "coverage": np.mean((errors < half_width_ms)[np.isfinite(errors)]),
        "dice": 2 * np.sum(found & truth.scar) / (found.sum() + truth.scar.sum()) if truth.scar.any() else np.nan,
        "speed_ratio": np.median(probe.speed_m_s[~found]) / np.median(truth.speed_m_s[~truth.scar]),
    }


def paced_map(rng: np.random.Generator, clinic: Clinic, beat: int, points: int) -> Recording:
    site = Sources(clinic.truth.sites_mm[beat : beat + 1], np.zeros(1))
    return clinic.map(rng, f"paced{beat}", clinic.truth.lat_ms[beat].astype(float), points, site)


def times_only(recording: Recording) -> Recording:
    return replace(recording, bipolar_mv=np.empty(0)).at(np.isfinite(recording.lat_ms))


def with_sinus(
    clinic: Clinic,
    method: Method,
    sinus: Recording,
    paced: Recording,
    sinus_ms: np.ndarray,
    fusion_ms: np.ndarray | None = None,
) -> Rows:
    fitter, truth = AnyRhythm(method, clinic.heart.anatomy, Background((sinus,))), clinic.truth
    for name, given in (("with sinus", [paced]), ("sinus alone", [])):
        forecaster = fitter.fit(given)
        (own,), pace = fitter.intrinsic_beats(forecaster), Stimulator(forecaster, truth.points_mm).lat_ms
        own_ms = (pace(own.sites_mm) + own.delay_ms[:, None]).min(axis=0)
        more = {"sinus_error_ms": np.nanmean(errors_ms(own_ms, sinus_ms)), "onsets": len(own.sites_mm)}
        if fusion_ms is not None:
            more["fusion_error_ms"] = np.nanmean(errors_ms(np.minimum(own_ms, pace(truth.sites_mm[3:4])[0]), fusion_ms))
        yield name, scores(clinic, forecaster, fitter.least_widening) | more


def rhythm(rng: np.random.Generator, clinic: Clinic, method: Method) -> Rows:
    """Maps of 300 points, with times alone."""
    heart, truth, onsets = clinic.heart.anatomy, clinic.truth, clinic.onsets
    both = Sources(truth.sites_mm[1:3], np.array([0, 20.0]))
    fusion = Sources(np.vstack([onsets.sites_mm, truth.sites_mm[3]]), np.append(onsets.delay_ms, 0))
    sinus_ms, both_ms, fusion_ms = clinic.simulate(onsets, both, fusion)
    sinus, paced = times_only(clinic.map(rng, "sinus", sinus_ms, 300, None)), times_only(paced_map(rng, clinic, 0, 300))
    yield "paced map", scores(clinic, method.fit([paced]))
    yield "population", scores(clinic, prepare_method("population", heart, Options()).fit([]))
    as_paced = replace(sinus, site_mm=sinus.points_mm[sinus.lat_ms.argmin()], rhythm="paced")
    yield "with sinus taken as paced", scores(clinic, method.fit([paced, as_paced]))
    yield from with_sinus(clinic, method, sinus, paced, sinus_ms, fusion_ms)
    two_sites = times_only(clinic.map(rng, "both", both_ms, 300, both))
    yield "with a two-site map", scores(clinic, AnyRhythm(method, heart, Background()).fit([paced, two_sites]))
    yield "with it taken as one site", scores(clinic, method.fit([paced, two_sites]))


def purkinje(rng: np.random.Generator, clinic: Clinic, method: Method) -> Rows:
    """As `rhythm`, but the sinus beat starts at 60 endocardial places within 10 ms, far more than are fitted."""
    heart = clinic.heart
    lining_mm = heart.points_mm[np.isin(heart.layer, (LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM)) & ~heart.tissue.scar]
    (sinus_ms,) = clinic.simulate(Sources(rng.choice(lining_mm, 60), rng.uniform(0, 10, 60)))
    sinus, paced = times_only(clinic.map(rng, "sinus", sinus_ms, 300, None)), times_only(paced_map(rng, clinic, 0, 300))
    yield "paced map", scores(clinic, method.fit([paced]))
    yield "population", scores(clinic, prepare_method("population", heart.anatomy, Options()).fit([]))
    yield from with_sinus(clinic, method, sinus, paced, sinus_ms)


def evidence(rng: np.random.Generator, clinic: Clinic, method: Method, beats: int = 2, points: int = 100) -> Rows:
    """Paced maps with no scar tagged; voltage at 500 other points."""
    heart, truth = clinic.heart.anatomy, clinic.truth
    paced = [times_only(paced_map(rng, clinic, beat, points)) for beat in range(beats)]
    voltage = replace(paced_map(rng, clinic, 2, 500), lat_ms=np.full(500, np.nan), rhythm="reentrant")
    imaged, patch = signs.imaged_scar(rng, truth, truth.points_mm), signs.healthy_patch(rng, truth, truth.points_mm)
    imaging = partial(Clue, truth.points)
    for name, background in {
        "times alone": Background(),
        "with voltage": Background((voltage,)),
        "with imaging": Background((), imaging(imaged * 1.0)),
        "with both": Background((voltage,), imaging(imaged * 1.0)),
        "with a false scar in the image": Background((), imaging((imaged | patch) * 1.0)),
        "with an image that shows no scar": Background((), imaging(imaged * 0.0)),
    }.items():
        forecaster = AnyRhythm(method, heart, background).fit(paced)
        called = forecaster.probe(truth.points_mm[patch & ~truth.scar]).scar_probability > 0.5
        yield name, scores(clinic, forecaster) | {"false_patch_called_scar": called.mean()}


def sparse_evidence(rng: np.random.Generator, clinic: Clinic, method: Method) -> Rows:
    """With too few times to show the scar by themselves."""
    return evidence(rng, clinic, method, beats=1, points=40)


def channels(rng: np.random.Generator, clinic: Clinic, method: Method) -> Rows:
    """One transmural scar, cut by a channel. Five beats of 600 points on all surfaces, with scar tagged."""
    heart, anatomy = clinic.heart, clinic.heart.anatomy
    voxel, tissue = anatomy.wall.nearest_voxel(heart.points_mm), heart.tissue.solver_tissue
    free_wall = (heart.layer == EPICARDIUM) & ~anatomy.coordinates.right[voxel]
    centre = rng.choice(np.flatnonzero(free_wall & (abs(anatomy.coordinates.height[voxel] - 0.5) < 0.1)))
    sideways = np.cross(anatomy.coordinates.across[voxel[centre]], rng.normal(size=3))
    offsets = heart.points_mm - heart.points_mm[centre]
    radius_mm, aside_mm = np.linalg.norm(offsets, axis=1), abs(offsets @ sideways) / np.linalg.norm(sideways)
    core = (radius_mm < 0.6 * SCAR_RADIUS_MM) & (aside_mm < 1.5)
    beside = (radius_mm < 0.8 * SCAR_RADIUS_MM) & (aside_mm > 9)
    along = float(np.median(tissue.along_m_s))
    healthy = replace(tissue, along_m_s=along, across_m_s=along / 1.7, threshold=0.15)
    for width_mm in CHANNEL_WIDTHS_MM:
        scar = (radius_mm < SCAR_RADIUS_MM) & (aside_mm >= width_mm / 2)
        cut = replace(heart.tissue, solver_tissue=replace(healthy, scar=scar), scar=scar, speed_m_s=1.0 * ~scar)
        truth = pace_heart(rng, replace(heart, tissue=cut), anatomy, np.ones(len(scar), bool), 8, recovery_share=0)
        if truth:
            forecaster = method.fit(record(rng, truth, Protocol(5, 600, SURFACES, same_points=False)))
            in_core, at_side = (forecaster.probe(heart.points_mm[part]).scar_probability for part in (core, beside))
            resolved = np.mean(in_core < 0.5) > 0.9 and np.mean(at_side > 0.5) > 0.5
            yield f"{width_mm} mm", {"resolved": float(resolved), "open_share": np.mean(in_core < 0.5)}


def main() -> None:
    parts = {part.__name__: part for part in (rhythm, purkinje, evidence, sparse_evidence, channels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--patients", type=int, default=20)
    parser.add_argument("--seed", type=int, default=909)
    options = parser.parse_args()
    rows: dict[str, list[dict]] = {name: [] for name in options.parts}
    for index in range(options.patients):
        clinic = random_clinic(options.seed, index)
        method = prepare_method("meta", clinic.heart.anatomy, Options())
        for name in options.parts:
            found = parts[name](np.random.default_rng([options.seed, index, 1]), clinic, method)
            rows[name] += [{"patient": index, "study": study} | values for study, values in found]
    for name, part in rows.items():
        table = pd.DataFrame(part).set_index(["study", "patient"])
        means = table.groupby("study", sort=False).mean().round(2)
        if "error_ms" in table:  # paired with the first study, with a 95% interval
            gaps = [Estimate.of(table["error_ms"][study] - table["error_ms"][means.index[0]]) for study in means.index]
            means.insert(1, "change_ms", [f"{gap.mean:+.2f} ± {gap.margin:.2f}" for gap in gaps])
        print(name, means.to_string(na_rep=""), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
