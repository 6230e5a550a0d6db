"""Activation maps for many sites, with how they move over the twin's posterior where it has one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from cardiotwin.anatomy.attachment import attach, attach_stimulus
from cardiotwin.network.clock import Lattice, Points, Sources
from cardiotwin.network.fronts import Fronts
from cardiotwin.network.physiology import Pacer
from cardiotwin.twin.forecasters import ClockForecaster, Forecaster

SITES_PER_BATCH = 32
STALLED_SHARE = 0.3


@dataclass(frozen=True)
class Posterior:
    """The draws of a batch of maps, computed on demand."""

    pacer: Pacer
    points: Points
    sites: Sources
    fronts: Fronts

    def departures_ms(self) -> np.ndarray:
        """(site, point, draw)."""
        change = self.pacer.departures(self.sites, self.fronts)
        at_points = self.points.read(change.flatten(1)).view(len(self.points), *change.shape[1:])
        return self._in_ms(at_points.transpose(0, 1))

    def contrast_ms(self, weights: np.ndarray) -> np.ndarray:
        """(site, draw): the departures summed with (site, point) weights."""
        count, nodes = self.pacer.lattice.node_count, self.points.nodes.ravel()
        shares = torch.from_numpy(weights.T.astype(np.float32, order="C"))[:, None] * self.points.weights[..., None]
        by_node = shares.new_zeros(count, len(weights)).index_add_(0, nodes, shares.flatten(0, 1))
        return self._in_ms(self.pacer.contrast_departures(self.sites, self.fronts, by_node))

    def _in_ms(self, values: torch.Tensor) -> np.ndarray:
        return (values * self.pacer.physiology.conduction.tau_ms).numpy()


@dataclass(frozen=True)
class Maps:
    """A twin gives a posterior, half-widths, or neither."""

    lat_ms: np.ndarray  # (site, point)
    half_width_ms: np.ndarray | None = None
    posterior: Posterior | None = None

    @property
    def stalled(self) -> np.ndarray:
        """(site,): the wave died, and the forecaster gave what it never reached one last time."""
        return np.mean(self.lat_ms > self.lat_ms.max(axis=1, keepdims=True) - 0.01, axis=1) > STALLED_SHARE

    def contrast_ms(self, weights: np.ndarray) -> np.ndarray | None:
        return self.posterior.contrast_ms(weights) if self.posterior else None


class Stimulator:
    """Paces any kind of twin, and reads it at fixed points."""

    def __init__(self, forecaster: Forecaster, points_mm: np.ndarray) -> None:
        self._forecaster, self._probe = forecaster, forecaster.probe(points_mm)
        if isinstance(forecaster, ClockForecaster):
            self._pacer = Pacer(Lattice(forecaster.graph), forecaster.physiology)
            self._points = Points.of(attach(forecaster.wall, forecaster.graph, points_mm))

    def batches(self, sites_mm: np.ndarray) -> Iterator[Maps]:
        forecaster = self._forecaster
        starts = range(0, len(sites_mm), SITES_PER_BATCH)
        if isinstance(forecaster, ClockForecaster):
            stimuli = attach_stimulus(forecaster.wall, forecaster.graph, sites_mm)
            return (self._by_clock(Sources.of(stimuli[start : start + SITES_PER_BATCH])) for start in starts)
        return (self._by_probe(sites_mm[start : start + SITES_PER_BATCH]) for start in starts)

    def lat_ms(self, sites_mm: np.ndarray) -> np.ndarray:
        """(site, point)."""
        return np.vstack([maps.lat_ms for maps in self.batches(sites_mm)])

    @torch.no_grad()
    def _by_clock(self, sites: Sources) -> Maps:
        """The probe's maps without its interval, which costs several times as much as they do."""
        pacer, points = self._pacer, self._points
        fronts = pacer.physiology.conduction.fronts(pacer.clock, sites)
        lat_ms = pacer.lat_ms(points.read(fronts.waves), points.read(fronts.lag))
        return Maps(lat_ms.T.contiguous().numpy(), posterior=Posterior(pacer, points, sites, fronts))

    @torch.no_grad()
    def _by_probe(self, sites_mm: np.ndarray) -> Maps:
        beats = self._probe.pace(sites_mm)
        return Maps(beats.lat_ms.numpy().T, None if beats.half_width_ms is None else beats.half_width_ms.numpy().T)
