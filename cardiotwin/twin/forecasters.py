"""What a method leaves in a twin. Each kind can be stored as it is, and probed at any points of the heart."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch import Tensor

from cardiotwin.anatomy import Graph
from cardiotwin.anatomy.attachment import attach, attach_stimulus
from cardiotwin.anatomy.wall import Wall
from cardiotwin.network import waveform
from cardiotwin.network.clock import Lattice, Points, Sources
from cardiotwin.network.physiology import Beats, Pacer, Physiology
from cardiotwin.twin.probe import Probe
from cardiotwin.twin.recurrent import RecurrentForecaster
from cardiotwin.twin.simulated import SolverForecaster


@dataclass(frozen=True)
class ClockForecaster:
    wall: Wall
    graph: Graph
    physiology: Physiology
    scar_logit: np.ndarray  # (node,), like the next two
    silent_logit: np.ndarray
    log_speed_m_s: np.ndarray
    waveforms: Tensor  # (node, knot)

    @cached_property
    def _pacer(self) -> Pacer:
        return Pacer(Lattice(self.graph), self.physiology)

    @cached_property
    def _waveform_table(self) -> Tensor:
        return waveform.tabulate(self.waveforms)

    def probe(self, points_mm: np.ndarray) -> Probe:
        points = Points.of(attach(self.wall, self.graph, points_mm))
        fields = [self.scar_logit, self.silent_logit, self.log_speed_m_s, self.physiology.log_duration.numpy()]
        scar, silent, log_speed, log_duration = points.read(torch.from_numpy(np.column_stack(fields))).T
        return Probe(
            pace=lambda sites_mm: self._pacer(Sources.of(attach_stimulus(self.wall, self.graph, sites_mm)), points),
            scar_probability=scar.sigmoid().numpy(),
            silent=(silent > 0).numpy(),
            speed_m_s=(log_speed.exp() * (scar <= 0)).numpy(),
            duration_ms=log_duration.exp().numpy(),
            waveforms=self._waveform_table,
            waveform_row=points.nodes.gather(1, points.weights.argmax(1, keepdim=True))[:, 0],
            tau_ms=float(self.physiology.conduction.tau_ms),
        )


@dataclass(frozen=True)
class DistanceForecaster:
    """Time is a line in the straight distance from the site, and scar is the tag of the nearest electrode."""

    wall: Wall
    slowness_ms_mm: float
    latency_ms: float
    duration_ms: float
    electrodes_mm: np.ndarray
    scar: np.ndarray  # (electrode,) bool

    def probe(self, points_mm: np.ndarray) -> Probe:
        def pace(sites_mm: np.ndarray) -> Beats:
            lat_ms = torch.from_numpy(self.latency_ms + self.slowness_ms_mm * cdist(points_mm, sites_mm)).float()
            return Beats(lat_ms.clamp(min=0), None, torch.full_like(lat_ms, self.duration_ms))

        scar = self.scar[KDTree(self.electrodes_mm).query(points_mm)[1]]
        return Probe(
            pace=pace,
            scar_probability=scar * 1.0,
            silent=scar,
            speed_m_s=~scar / self.slowness_ms_mm,
            duration_ms=np.full(len(scar), self.duration_ms),
        )


Forecaster = ClockForecaster | DistanceForecaster | SolverForecaster | RecurrentForecaster
FORECASTERS: dict[str, type[Forecaster]] = {
    "clock": ClockForecaster,
    "distance": DistanceForecaster,
    "solver": SolverForecaster,
    "recurrent": RecurrentForecaster,
}
