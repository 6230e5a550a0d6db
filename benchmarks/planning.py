"""Measures the pacing plans against the solver, on virtual patients made for the purpose."""

import argparse
import hashlib
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats
from tqdm import tqdm

from cardiotwin import InputError, Mesh, Patient, personalize
from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.cohort.patient import EPICARDIUM, INTERIOR, pace_heart, random_heart
from cardiotwin.cohort.recordings import STANDARD_PROTOCOLS, SURFACES, Protocol, record
from cardiotwin.methods.meta import Network
from cardiotwin.methods.personalize import refit
from cardiotwin.planning import locate_origin, objectives_of, rank_sites, suggest_recording
from cardiotwin.planning.measures import TAIL_SHARE
from cardiotwin.twin.paced import Stimulator
from pde_sim import Solver, Stimulus

PROTOCOLS = {name: STANDARD_PROTOCOLS[name] for name in ("sock", "catheter")}
DENSE, CONFIRMING = Protocol(5, 1000, SURFACES, same_points=False), Protocol(2, 200, SURFACES, same_points=False)
SAMPLED_NODES, CLOSE_MS = 15000, 5.0
SECOND_SITES, DELAYS_MS = 21, (-30.0, 0.0, 30.0)
ORIGINS, MAPPED_POINTS, NOISE_MS, GROSS_SHARE = 2, 15, 2.0, 0.1
GIVEN_BEATS, RANDOM_CHOICES = 2, 3


class Subject:
    """A virtual patient that the solver paces on demand, with one stimulator throughout."""

    def __init__(self, seed, index, cache):
        rng, self.seed, self.cache, patient = np.random.default_rng([seed, index]), [seed, index], cache, None
        while patient is None:
            with suppress(InputError):
                heart = random_heart(rng)
                everywhere = np.ones(len(heart.layer), bool)
                patient = pace_heart(rng, heart, heart.anatomy, everywhere, recovery_share=0)
        self.heart, self.mesh = heart, Mesh.from_arrays(heart.shape.wall.points_mm, heart.shape.wall.triangles)
        self.solver = Solver(heart.points_mm, heart.tets, heart.tissue.solver_tissue)
        radius_mm = rng.uniform(5, 8) * np.sqrt(heart.anatomy.wall.grid.spacing_mm / 2)
        self.stimulus = {"radius_mm": radius_mm, "duration_ms": rng.uniform(12, 30)}
        self.nodes = nodes = rng.permutation(len(heart.layer))[:SAMPLED_NODES]
        self.points_mm, self.scar = heart.points_mm[nodes], heart.tissue.scar[nodes]
        self.volume = np.bincount(heart.tets.ravel())[nodes]
        coordinates, voxel = heart.anatomy.coordinates, heart.anatomy.wall.nearest_voxel(self.points_mm)
        self.side = np.where(coordinates.right[voxel], -1, 1) * ~coordinates.septal[voxel]
        self._template = replace(patient, points_mm=self.points_mm, layer=heart.layer[nodes])
        self.usual = self.paced_at(patient.sites_mm)

    def simulate(self, beats):
        """(beat, node) for beats of (site, start) pairs. A beat that does not spread is NaN throughout."""
        key = repr([self.seed, len(self.nodes), [[(site.round(2).tolist(), ms) for site, ms in b] for b in beats]])
        path = self.cache and self.cache / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.npy"
        if path and path.exists():
            return np.load(path).astype(float)
        stimuli = [[Stimulus(site, ms, **self.stimulus) for site, ms in beat] for beat in beats]
        solution = self.solver.run(stimuli, lat_only=True)
        lat_ms = solution.lat_ms[:, self.nodes].astype(np.float16)
        lat_ms[(np.isfinite(lat_ms).mean(axis=1) < 0.7 * (1 - self.scar.mean())) | solution.reentrant] = np.nan
        if path:
            np.save(path, lat_ms)
        return lat_ms.astype(float)

    def paced_at(self, sites_mm):
        """The patient with those of these beats that spread."""
        lat_ms = self.simulate([[(site, 0)] for site in sites_mm])
        spread = np.isfinite(lat_ms).any(axis=1)
        return replace(self._template, sites_mm=sites_mm[spread], lat_ms=lat_ms[spread], duration_ms=lat_ms[spread])

    def figures(self, lat_ms):
        """Per beat, NaN where it did not spread. "last" is the total up to the very last node."""
        found = {name: np.full(len(lat_ms), np.nan) for name in ("total", "dyssynchrony", "last")}
        for beat in np.flatnonzero(np.isfinite(lat_ms).any(axis=1)):
            living = np.isfinite(lat_ms[beat]) & ~self.scar
            times, volume, side = lat_ms[beat, living], self.volume[living], self.side[living]
            ends = np.quantile(times, (TAIL_SHARE, 1 - TAIL_SHARE), weights=volume, method="inverted_cdf")
            found["total"][beat], found["last"][beat] = np.ptp(ends), np.ptp(times)
            if side.min() < 0:
                left, right = (np.average(times, weights=volume * (side == sign)) for sign in (1, -1))
                found["dyssynchrony"][beat] = left - right
        return found

    def twin(self, protocol, method="meta"):
        recordings = record(self.rng(0), self.usual, protocol)
        return personalize(Patient(self.mesh, tuple(recordings), surface="wall"), method)

    def rng(self, stream):
        return np.random.default_rng([*self.seed, 1 + stream])

    def surface_sites(self, count, where=True):
        """Evenly spread, and whether each is in scar."""
        nodes = np.flatnonzero((self.heart.layer != INTERIOR) & where)
        nodes = nodes[spread_evenly(self.heart.points_mm[nodes], count)]
        return self.heart.points_mm[nodes], self.heart.tissue.scar[nodes]


def note_choice(log, row, truth_ms, chosen, in_scar):
    """The true best is that of all options outside scar. A choice that does not capture is infinitely bad."""
    sizes_ms = np.nan_to_num(abs(truth_ms), nan=np.inf)
    log["regret", row].append(max(sizes_ms[chosen].min() - sizes_ms[~in_scar].min(), 0))
    log["random", row].append(np.median(sizes_ms[~in_scar]) - sizes_ms[~in_scar].min())


def note_interval(log, row, estimate, truth_ms, kept):
    if estimate.low_ms is not None and (kept := kept & np.isfinite(truth_ms)).any():
        log["covered", row].append(((estimate.low_ms <= truth_ms) & (truth_ms <= estimate.high_ms))[kept].mean())
        log["half width", row].append(np.mean((estimate.high_ms - estimate.value_ms)[kept]))
        log["error", row].append(np.mean(abs(estimate.value_ms - truth_ms)[kept]))


def single_sites(subject, twins, log, count):
    """Every site is simulated. The twins get no hint of which lie in scar."""
    sites_mm, in_scar = subject.surface_sites(count)
    lat_ms = subject.simulate([[(site, 0)] for site in sites_mm])
    truth = subject.figures(lat_ms)

    def rank(name, twin, objective):
        started = time.process_time()
        ranking = rank_sites(twin, objective, candidates_mm=sites_mm)
        log["seconds", f"rank_sites, {count} sites, {twin.summary.method}"].append(time.process_time() - started)
        row, order, figure = f"one site, {objective}, {name}", ranking.candidate, ranking.figures[objective]
        note_choice(log, row, truth[objective], order[:1], in_scar)
        note_interval(log, row, figure, truth[objective][order], ~ranking.places.in_scar)
        if name in PROTOCOLS:
            note_interval(log, f"the chosen site, {objective}", figure, truth[objective][order], order == order[0])
        if name in PROTOCOLS and objective == "total":
            note_choice(log, f"the best of the first three, total, {name}", truth["total"], order[:3], in_scar)
            note_choice(log, f"one site, total to the last node, {name}", truth["last"], order[:1], in_scar)
        return order

    orders = {}
    for name, twin in twins.items():
        orders[name] = rank(name, twin, "total")
        if "dyssynchrony" in objectives_of(twin) and np.isfinite(truth["dyssynchrony"]).any():
            rank(name, twin, "dyssynchrony")
    rank("dense", subject.twin(DENSE), "total")
    best = [site for site in orders["sock"][: CONFIRMING.beats] if np.isfinite(truth["total"][site])]
    paced = replace(subject.usual, sites_mm=sites_mm[best], lat_ms=lat_ms[best])
    added = record(subject.rng(2), paced, replace(CONFIRMING, beats=len(best)))
    recordings = [*twins["sock"].recordings, *(replace(beat, name=f"best {beat.name}") for beat in added)]
    rank("sock, then its two best sites mapped", refit(twins["sock"], recordings), "total")


def second_sites(subject, twins, log):
    """A first lead at the lowest healthy endocardium, right if there is one, and a second on the left epicardium."""
    heart = subject.heart
    coordinates, voxel = heart.anatomy.coordinates, heart.anatomy.wall.nearest_voxel(heart.points_mm)
    healthy = heart.tissue.speed_m_s > 0.8 * np.median(heart.tissue.speed_m_s)
    first_mm = heart.points_mm[np.lexsort((coordinates.height[voxel], -heart.layer, ~healthy))[0]]
    sites_mm, in_scar = subject.surface_sites(SECOND_SITES, (heart.layer == EPICARDIUM) & ~coordinates.right[voxel])
    pairs = [[(first_mm, max(-ms, 0)), (site, max(ms, 0))] for site in sites_mm for ms in DELAYS_MS]
    truth = subject.figures(subject.simulate([*pairs, [(first_mm, 0)]]))
    for name, twin in twins.items():
        for objective in objectives_of(twin):
            *paired_ms, alone_ms = truth[objective]
            if np.isnan(alone_ms):
                continue
            ranking = rank_sites(twin, objective, first_mm=first_mm, candidates_mm=sites_mm, delays_ms=DELAYS_MS)
            chosen = ranking.candidate * len(DELAYS_MS) + np.searchsorted(DELAYS_MS, ranking.delay_ms)
            row, truth_ms, kept = f"{objective}, {name}", np.array(paired_ms), ~ranking.places.in_scar
            note_choice(log, f"second site and delay, {row}", truth_ms, chosen[:1], in_scar.repeat(len(DELAYS_MS)))
            note_interval(log, f"second site, {row}", ranking.figures[objective], truth_ms[chosen], kept)
            change_ms = abs(truth_ms[chosen]) - abs(alone_ms)
            note_interval(log, f"second site, change of {row}", ranking.changes[objective], change_ms, kept)


def origins(subject, twins, log):
    """Foci anywhere in the living wall, mapped at random points of all surfaces."""
    rng, heart = subject.rng(1), subject.heart
    beats = subject.paced_at(heart.points_mm[rng.choice(np.flatnonzero(~heart.tissue.scar), 8, replace=False)])
    for site_mm, lat_ms in zip(beats.sites_mm[:ORIGINS], beats.lat_ms, strict=False):
        points = rng.choice(np.flatnonzero((beats.layer != INTERIOR) & np.isfinite(lat_ms)), MAPPED_POINTS, False)
        gross_ms = rng.normal(0, 45, MAPPED_POINTS) * (rng.random(MAPPED_POINTS) < GROSS_SHARE)
        times_ms = lat_ms[points] + rng.normal(0, NOISE_MS, MAPPED_POINTS) + gross_ms + rng.uniform(-200, 200)
        log["origin", "earliest mapped point"].append(
            np.linalg.norm(beats.points_mm[points[times_ms.argmin()]] - site_mm)
        )
        for name, twin in twins.items():
            started = time.process_time()
            origin = locate_origin(twin, beats.points_mm[points], times_ms)
            log["seconds", f"locate_origin, {name}"].append(time.process_time() - started)
            log["origin", name].append(np.linalg.norm(origin.point_mm - site_mm))
            log["radius", name].append(origin.radius_mm)


def next_recording(subject, log, name):
    """The error on unseen beats after a third recording: the suggested one, or one of the patient's random sites."""
    protocol, usual = PROTOCOLS[name], subject.usual
    twin = subject.twin(replace(protocol, beats=GIVEN_BEATS))
    started = time.process_time()
    suggested = suggest_recording(twin)
    log["seconds", "suggest_recording"].append(time.process_time() - started)
    tried = subject.paced_at(suggested.places.points_mm[:2])  # the second, should the first not capture
    if not len(tried.sites_mm):
        log["uncaptured", name].append(1)
        return
    known = GIVEN_BEATS + RANDOM_CHOICES
    lat_ms = np.vstack([usual.lat_ms[:known], tried.lat_ms[:1]])
    extended = replace(usual, sites_mm=np.vstack([usual.sites_mm[:known], tried.sites_mm[:1]]), lat_ms=lat_ms)
    recordings = record(subject.rng(0), replace(extended, duration_ms=lat_ms), replace(protocol, beats=known + 1))
    network = Network(twin.heart, None, adapts=True)
    scored_mm, truth_ms = usual.points_mm[:2000], usual.lat_ms[known:, :2000]

    def error_ms(forecaster):
        errors = Stimulator(forecaster, scored_mm).lat_ms(usual.sites_mm[known:]) - truth_ms
        return np.nanmean(abs(errors - np.nanmedian(errors, 1, keepdims=True) * (not protocol.timed_from_stimulus)))

    *random_ms, suggested_ms = (error_ms(network.fit([*twin.recordings, new])) for new in recordings[GIVEN_BEATS:])
    log["next", name].append((error_ms(twin.forecaster), np.mean(random_ms), suggested_ms))


def table(log, kind, header, cells):
    if rows := sorted(row for found, row in list(log) if found == kind):
        print(f"\n| {header} |\n{'|---' * (header.count('|') + 1)}|")
    for row in rows:
        print(f"| {row} | {cells(np.array(log[kind, row]), row)} |")


def report(log):
    def choice(regret_ms, row):
        typical_ms = np.median(regret_ms), np.quantile(regret_ms, 0.9, method="higher"), np.median(log["random", row])
        return f"{np.sum(regret_ms <= CLOSE_MS)} of {len(regret_ms)} | " + " | ".join(f"{x:.1f}" for x in typical_ms)

    def interval(covered, row):
        return f"{covered.mean():.2f} | {np.mean(log['half width', row]):.1f} | {np.mean(log['error', row]):.1f}"

    def origin(error_mm, row):
        radius_mm = np.array(log["radius", row])
        ball = f"{np.median(radius_mm):.1f} | {np.mean(error_mm <= radius_mm):.2f}" if len(radius_mm) else " | "
        return f"{len(error_mm)} | {np.median(error_mm):.1f} | {np.quantile(error_mm, 0.9):.1f} | {ball}"

    def gain(errors_ms, row):
        gains_ms = errors_ms[:, 1] - errors_ms[:, 2]
        low, high = stats.ttest_1samp(gains_ms, 0).confidence_interval()
        means = " | ".join(f"{x:.2f}" for x in errors_ms.mean(axis=0))
        return f"{means} | {gains_ms.mean():.2f} ({low:.2f} to {high:.2f}) | {np.sum(gains_ms > 0)} of {len(gains_ms)}"

    if both := [errors for name in PROTOCOLS for errors in log.get(("next", name), [])]:
        log["next", "both"] = both
    table(log, "regret", "Choice | Within 5 ms of the best | Median excess | 90th percentile | Median site", choice)
    table(log, "covered", "90% interval | Coverage | Half-width (ms) | Error (ms)", interval)
    table(log, "origin", "Origin | Beats | Median error (mm) | 90th percentile | Median radius | Coverage", origin)
    table(log, "next", "Error (ms) | Two beats | Random third | Suggested third | Gain (95% CI) | Better in", gain)
    table(log, "uncaptured", "Suggestions that did not capture | Patients", lambda found, _: len(found))
    table(log, "seconds", "Call | Median CPU seconds", lambda seconds, _: f"{np.median(seconds):.2f}")


def main():
    parts = ["single", "second", "origin", "next"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=11)
    parser.add_argument("--seed", type=int, default=4041)
    parser.add_argument("--sites", type=int, default=500)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the solver's beats between runs")
    options, log = parser.parse_args(), defaultdict(list)
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    for index in tqdm(range(options.patients), "patients", disable=None):
        subject = Subject(options.seed, index, options.cache)
        if set(options.parts) - {"next"}:
            twins = {name: subject.twin(protocol) for name, protocol in PROTOCOLS.items()}
            twins["distance line"] = subject.twin(PROTOCOLS["sock"], "distance")
        if "single" in options.parts:
            single_sites(subject, twins, log, options.sites)
        if "second" in options.parts:
            second_sites(subject, twins, log)
        if "origin" in options.parts:
            origins(subject, twins, log)
        if "next" in options.parts:
            next_recording(subject, log, list(PROTOCOLS)[index % 2])
    report(log)


if __name__ == "__main__":
    main()
