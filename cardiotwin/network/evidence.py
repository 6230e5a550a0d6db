"""A support set as the network sees it: the points of all its recordings, tied to the graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from cardiotwin.anatomy import Attachment, Graph
from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.network.clock import Points, Sources

MAX_PATCHES = 159


@dataclass(frozen=True)
class Support:
    """One paced beat. Per point, NaN means unknown."""

    site: Attachment  # one row, from `attach_stimulus`
    points: Attachment
    lat_ms: np.ndarray
    silent: np.ndarray  # 1 never activated, 0 seen alive
    duration_ms: np.ndarray
    timed_from_stimulus: bool


class Evidence:
    """Rows with a time are pooled into patches that all beats share, which bounds the cost of the closed-form step."""

    def __init__(self, graph: Graph, supports: Sequence[Support], device: torch.device | str = "cpu") -> None:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.tensor(values, device=device, dtype=torch.float32 if values.dtype.kind == "f" else None)

        self.beat_count = len(supports)
        self.sites = Sources.of(Attachment.join([support.site for support in supports]), device)
        self.timed_from_stimulus = tensor(np.array([support.timed_from_stimulus for support in supports]))
        points = Attachment.join([support.points for support in supports])
        beat = np.repeat(np.arange(len(supports)), [len(support.lat_ms) for support in supports])
        lat_ms, silent, duration_ms = (
            np.concatenate([getattr(support, name) for support in supports]).astype(float)
            for name in ("lat_ms", "silent", "duration_ms")
        )
        timed = np.isfinite(lat_ms)
        self.all_points = Points.of(points, device)
        # (point, 3): alive, silent, or looked at with no result
        self.states = tensor(np.column_stack([timed & (silent != 1), silent == 1, ~timed & (silent != 1)]) * 1.0)
        self.tagged_share = float(np.isfinite(silent).mean())
        self.points, self.beat = self.all_points[tensor(timed)], tensor(beat[timed])
        self.lat_ms, self.log_duration = tensor(lat_ms[timed]), tensor(duration_ms[timed]).log()

        positions = points[timed].interpolate(graph.points_mm)
        patch = KDTree(positions[spread_evenly(positions, MAX_PATCHES)]).query(positions)[1]
        shape = len(graph.volume), patch.max() + 1
        patches = self.points.spread(torch.ones_like(self.lat_ms)[:, None], tensor(patch), shape)[..., 0]
        self.patches = patches / patches.sum(0).clamp(min=1e-6)  # (node, patch)
        # A row is one patch in one beat.
        keys, row = np.unique(beat[timed] * MAX_PATCHES + patch, return_inverse=True)
        self.row, self.row_beat, self.row_patch = tensor(row), tensor(keys // MAX_PATCHES), tensor(keys % MAX_PATCHES)
        self.rows_per_beat: list[int] = np.bincount(keys // MAX_PATCHES, minlength=len(supports)).tolist()

    def sum_rows(self, values: Tensor) -> Tensor:
        """(point, ...) to (row, ...)."""
        return values.new_zeros(len(self.row_beat), *values.shape[1:]).index_add(0, self.row, values)

    def beat_medians(self, values: Tensor) -> Tensor:
        """(point,) to (beat,)."""
        return torch.stack([values[self.beat == beat].nanmedian() for beat in range(self.beat_count)]).nan_to_num()
