"""One forecast beat, from one pacing site or several."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cardiotwin.network import waveform
from cardiotwin.twin.forecasters import Probe

VALUES_PER_CHUNK = 1 << 19  # of a movie; keeps the working arrays in cache


@dataclass(frozen=True)
class Beat:
    """Per point of the probe, NaN where no activation is forecast."""

    probe: Probe
    lat_ms: np.ndarray
    lat_low_ms: np.ndarray | None
    lat_high_ms: np.ndarray | None
    duration_ms: Tensor

    @property
    def end_ms(self) -> float:
        """When all is at rest again."""
        recovered_ms = self.lat_ms + waveform.recovered_after_ms(self.probe.tau_ms, self.duration_ms).numpy()
        return float(np.nanmax(recovered_ms, initial=0))

    def movie_mv(self, frame_ms: float, end_ms: float) -> Iterator[np.ndarray]:
        """Chunks (frame, point) from time zero."""
        probe, lat_ms = self.probe, torch.from_numpy(self.lat_ms)
        time_ms = frame_ms * torch.arange(int(np.ceil(end_ms / frame_ms)) + 1)
        for chunk in time_ms.split(max(VALUES_PER_CHUNK // len(lat_ms), 1)):
            since_ms = chunk[:, None] - lat_ms
            yield waveform.potential_mv(
                probe.waveforms, probe.waveform_row, since_ms, self.duration_ms, probe.tau_ms
            ).numpy()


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
    return Beat(probe, earliest(fronts.lat_ms), low_ms, high_ms, fronts.duration_ms.gather(1, first)[:, 0])
