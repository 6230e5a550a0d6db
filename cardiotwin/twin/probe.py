"""A forecaster read at fixed points. Everything downstream sees a twin through one."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from cardiotwin.network import waveform
from cardiotwin.network.clock import Points
from cardiotwin.network.fronts import LOG_TAU_MS
from cardiotwin.network.physiology import Beats


@dataclass(frozen=True)
class Movie:
    """Potentials on a model's own nodes, in even frames from time zero, and the points that read them."""

    potential_mv: Tensor  # (frame, node)
    frame_ms: float
    points: Points

    @property
    def end_ms(self) -> float:
        return (len(self.potential_mv) - 1) * self.frame_ms

    def on_nodes_mv(self, time_ms: Tensor) -> Tensor:
        """(time, node), holding the first and last frames."""
        position = (time_ms / self.frame_ms).clamp(0, len(self.potential_mv) - 1.001)
        below = position.long()
        return self.potential_mv[below].lerp(self.potential_mv[below + 1], position.frac().float()[:, None])

    def at_mv(self, time_ms: Tensor) -> Tensor:
        """(time, point)."""
        return self.points.read(self.on_nodes_mv(time_ms).T.contiguous()).T


@dataclass(frozen=True)
class Probe:
    """Without a `movie` of its own, a beat's potentials are the `waveforms`, started at the times of `pace`."""

    pace: Callable[[np.ndarray], Beats]  # from sites (site, 3) in mm
    scar_probability: np.ndarray
    silent: np.ndarray  # bool: not expected to activate
    speed_m_s: np.ndarray
    duration_ms: np.ndarray
    # (row, phase), see `network.waveform`; and each point's row
    waveforms: Tensor = field(default_factory=lambda: waveform.tabulate(waveform.generic_shape()[None]))
    waveform_row: Tensor = field(default_factory=lambda: torch.zeros((), dtype=torch.long))
    tau_ms: float = float(np.exp(LOG_TAU_MS))
    movie: Callable[[np.ndarray, np.ndarray], Movie] | None = None  # of one beat, from its sites and their delays

    def __post_init__(self) -> None:
        object.__setattr__(self, "waveform_row", self.waveform_row.expand(len(self.silent)))
