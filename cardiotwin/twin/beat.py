"""One forecast beat, from one pacing site or several."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from cardiotwin.network import waveform
from cardiotwin.twin.probe import Movie, Probe

VALUES_PER_CHUNK = 1 << 19  # of a movie; keeps the working arrays in cache


@dataclass(frozen=True)
class Beat:
    """Per point of the probe, NaN where no activation is forecast."""

    probe: Probe
    lat_ms: np.ndarray
    lat_low_ms: np.ndarray | None
    lat_high_ms: np.ndarray | None
    duration_ms: Tensor
    sites_mm: np.ndarray
    delay_ms: np.ndarray

    @cached_property
    def _movie(self) -> Movie | None:
        return self.probe.movie(self.sites_mm, self.delay_ms) if self.probe.movie else None

    @property
    def end_ms(self) -> float:
        """When all is at rest again."""
        if self._movie:
            return self._movie.end_ms
        recovered_ms = self.lat_ms + waveform.recovered_after_ms(self.probe.tau_ms, self.duration_ms).numpy()
        return float(np.nanmax(recovered_ms, initial=0))

    def movie_mv(self, frame_ms: float, end_ms: float) -> Iterator[np.ndarray]:
        """Chunks (frame, point) from time zero."""
        time_ms = frame_ms * torch.arange(frame_count(frame_ms, end_ms))
        return map(self.at_mv, time_ms.split(max(VALUES_PER_CHUNK // len(self.lat_ms), 1)))

    def at_mv(self, time_ms: Tensor) -> np.ndarray:
        """(time, point)."""
        if self._movie:
            return self._movie.at_mv(time_ms).numpy()
        probe, since_ms = self.probe, time_ms[:, None] - torch.from_numpy(self.lat_ms)
        return waveform.potential_mv(
            probe.waveforms, probe.waveform_row, since_ms, self.duration_ms, probe.tau_ms
        ).numpy()


def frame_count(frame_ms: float, end_ms: float) -> int:
    return int(np.ceil(end_ms / frame_ms)) + 1


@torch.inference_mode()
def pace(probe: Probe, sites_mm: np.ndarray, delay_ms: np.ndarray, widening: float) -> Beat:
    """Each point fires with the first front to reach it. `widening` scales the interval."""
    fronts = probe.pace(sites_mm)

    def earliest(times_ms: Tensor) -> np.ndarray:
        return np.where(probe.silent, np.nan, (times_ms.numpy() + delay_ms).min(axis=1)).astype(np.float32)

    first = (fronts.lat_ms + torch.from_numpy(delay_ms)).argmin(1, keepdim=True)
    low_ms = high_ms = None
    if fronts.half_width_ms is not None:
        low_ms = earliest((fronts.lat_ms - widening * fronts.half_width_ms).clamp(min=0))
        high_ms = earliest(fronts.lat_ms + widening * fronts.half_width_ms)
    duration_ms = fronts.duration_ms.gather(1, first)[:, 0]
    return Beat(probe, earliest(fronts.lat_ms), low_ms, high_ms, duration_ms, sites_mm, delay_ms)
