"""The digital twin."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from cardiotwin.anatomy import Heart
from cardiotwin.anatomy.graph import build_graph
from cardiotwin.errors import InputError
from cardiotwin.files import Mesh, Recording, Sites, write_beats
from cardiotwin.files.recordings.recording import INTRINSIC
from cardiotwin.files.sites import MAX_DELAY_MS
from cardiotwin.twin.beat import Beat, frame_count, pace
from cardiotwin.twin.forecasters import ClockForecaster, Forecaster
from cardiotwin.twin.probe import Probe
from cardiotwin.twin.study import HeldOut, Study
from cardiotwin.twin.summary import Summary

FRAME_RANGE_MS = (0.1, 1000.0)


@dataclass(frozen=True)
class Forecast:
    """Nodes are the mesh file's own, with NaN where they are not modelled or, for times, not expected to activate."""

    lat_ms: np.ndarray  # (beat, node) from the stimulus
    lat_low_ms: np.ndarray | None  # the 90% interval, if the method has one
    lat_high_ms: np.ndarray | None
    potential_mv: np.ndarray | None  # (beat, time, node)
    time_ms: np.ndarray | None
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Twin:
    mesh: Mesh
    tissue: Mapping[str, np.ndarray]  # per node: the arrays of `tissue.vtu`
    forecaster: Forecaster
    summary: Summary
    study: Study

    @property
    def recordings(self) -> tuple[Recording, ...]:
        return self.study.recordings

    @property
    def held_out(self) -> tuple[HeldOut, ...]:
        return self.study.held_out

    @cached_property
    def heart(self) -> Heart:
        forecaster, coordinates = self.forecaster, self.study.coordinates
        graph = forecaster.graph if isinstance(forecaster, ClockForecaster) else None
        return Heart(forecaster.wall, coordinates, graph or build_graph(forecaster.wall, coordinates))

    @cached_property
    def _probe(self) -> Probe:
        return self.forecaster.probe(self.mesh.points_mm[self.mesh.modelled])

    def intrinsic(self, paced: Sites | ArrayLike | None = None, onset_ms: float = 0.0) -> Sites:
        """The sources of the patient's own beat, to forecast: alone, or fused with each of the `paced` beats.

        It starts `onset_ms` after the stimulus. If that is negative, times count from its start instead.
        """
        if not self.study.intrinsic:
            raise InputError("the twin has no intrinsic beat. Make it with a map whose `rhythm` is intrinsic.")
        if not abs(onset_ms) <= MAX_DELAY_MS:
            raise InputError(f"the intrinsic beat cannot start at {onset_ms:g} ms. Give at most ±{MAX_DELAY_MS:g} ms.")
        own = self.study.intrinsic[0]
        if paced is None:
            return Sites(own.sites_mm, np.zeros(len(own.sites_mm), int), own.delay_ms, (INTRINSIC,))
        paced = paced if isinstance(paced, Sites) else Sites.from_coordinates(paced, self.mesh)
        beats = len(paced.names)
        return Sites(
            np.vstack([paced.points_mm, np.tile(own.sites_mm, (beats, 1))]),
            np.concatenate([paced.beat, np.arange(beats).repeat(len(own.sites_mm))]),
            np.concatenate([paced.delay_ms, np.tile(own.delay_ms + onset_ms, beats)]) - min(onset_ms, 0),
            paced.names,
        )

    def forecast(self, sites: Sites | ArrayLike, *, frame_ms: float = 5.0, lat_only: bool = False) -> Forecast:
        """A beat per row of coordinates in the mesh file's frame and unit, or the beats of a `Sites`."""
        sites = self._checked(sites, frame_ms)
        beats = list(self._beats(sites))
        lat_ms, low_ms, high_ms = zip(*map(self._maps, beats), strict=True)
        potential_mv = time_ms = None
        if not lat_only:
            end_ms = max(beat.end_ms for beat in beats)
            time_ms = frame_ms * np.arange(frame_count(frame_ms, end_ms))
            potential_mv = np.empty((len(beats), len(time_ms), len(self.mesh.points_mm)), np.float32)
            for movie_mv, beat in zip(potential_mv, beats, strict=True):
                for index, frame_mv in enumerate(chain.from_iterable(beat.movie_mv(frame_ms, end_ms))):
                    movie_mv[index] = self._on_mesh(frame_mv)
        low, high = (None if maps[0] is None else np.stack(maps) for maps in (low_ms, high_ms))
        return Forecast(np.stack(lat_ms), low, high, potential_mv, time_ms, self.notes(sites))

    def write_forecast(
        self, sites: Sites | ArrayLike, path: str | Path, *, frame_ms: float = 5.0, lat_only: bool = False
    ) -> list[str]:
        """Like `forecast`, but a beat at a time to `.npz`, `.vtu`, `.xdmf` or `.igb`. Returns the notes."""
        sites = self._checked(sites, frame_ms)
        with write_beats(path, self.mesh, sites.names, None if lat_only else frame_ms) as out:
            for index, beat in enumerate(tqdm(self._beats(sites), "beats", len(sites.names), delay=1, disable=None)):
                out.add_maps(index, *self._maps(beat))
                for frames in beat.movie_mv(frame_ms, beat.end_ms) if out.wants_frames else ():
                    out.add_frames(index, self._on_mesh(frames))
            notes = self.notes(sites)
            out.extras["notes"] = np.array(notes, str)
        return notes

    def _checked(self, sites: Sites | ArrayLike, frame_ms: float) -> Sites:
        low, high = FRAME_RANGE_MS
        if not low <= frame_ms <= high:
            raise InputError(f"frames cannot be {frame_ms:g} ms apart. Give {low:g} to {high:g} ms.")
        return sites if isinstance(sites, Sites) else Sites.from_coordinates(sites, self.mesh)

    def _beats(self, sites: Sites) -> Iterator[Beat]:
        for index in range(len(sites.names)):
            rows = sites.beat == index
            yield pace(self._probe, sites.points_mm[rows], sites.delay_ms[rows], self.summary.interval_widening)

    def _maps(self, beat: Beat) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        low_ms, high_ms = (None if x is None else self._on_mesh(x) for x in (beat.lat_low_ms, beat.lat_high_ms))
        return self._on_mesh(beat.lat_ms), low_ms, high_ms

    def _on_mesh(self, values: np.ndarray) -> np.ndarray:
        return on_all_nodes(self.mesh, values)

    def notes(self, sites: Sites) -> list[str]:
        notes = []
        if not self.summary.time_zero_known and sites.names != (INTRINSIC,):
            notes.append(
                "No recording gave stimulus_ms, so a typical delay from stimulus to wavefront is assumed. "
                "A beat's times share that unknown offset, and the interval leaves it out."
            )
        in_scar = np.unique(sites.beat[self.forecaster.probe(sites.points_mm).silent])
        if names := ", ".join(sites.names[beat] for beat in in_scar):
            notes.append(
                f"Paced in probable scar, where a stimulus may not capture: {names}. The forecast assumes that it does."
            )
        if self.summary.duration_assumed:
            notes.append("No recovery was recorded, so the duration of the action potentials is assumed.")
        return notes


def on_all_nodes(mesh: Mesh, values: np.ndarray) -> np.ndarray:
    """(..., modelled node) to (..., node), with NaN at the rest."""
    if mesh.modelled.all():
        return values
    filled = np.full((*values.shape[:-1], len(mesh.modelled)), np.nan, np.float32)
    filled[..., mesh.modelled] = values
    return filled
