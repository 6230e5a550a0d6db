"""What a beat is judged by. Neither figure depends on time zero, and each is a weighted sum of the beat's times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cardiotwin.twin.twin import Twin

OBJECTIVES = TOTAL, DYSSYNCHRONY = "total", "dyssynchrony"
TAIL_SHARE = 0.01  # of the muscle, at either end: the very last fibres lie in scar and make no part of a QRS
NORMAL_90 = 1.645
# A figure's spread is this multiple of its spread over the draws, and, for what no tissue explains, this share of
# its beat's total activation time. Set for 90% coverage on the validation hearts and those of seed 900.
DRAW_GAIN = {TOTAL: 1.4, DYSSYNCHRONY: 1.1}
UNEXPLAINED_SHARE = {TOTAL: 0.027, DYSSYNCHRONY: 0.016}


class Doubt(Protocol):
    """What is known of the errors of some maps (site, point)."""

    @property
    def half_width_ms(self) -> np.ndarray | None: ...

    def contrast_ms(self, weights: np.ndarray) -> np.ndarray | None:
        """(site, draw): how a weighted sum of each map moves over the posterior."""


@dataclass(frozen=True)
class Figure:
    """Per site. Its error has a part that sites share through the tissue, and a part of its own."""

    value_ms: np.ndarray
    draws_ms: np.ndarray  # (site, draw); with no columns for a twin that has no posterior
    own_spread_ms: np.ndarray  # zero for a twin that has no interval

    @classmethod
    def join(cls, parts: Sequence["Figure"]) -> "Figure":
        return cls(*map(np.concatenate, zip(*((p.value_ms, p.draws_ms, p.own_spread_ms) for p in parts), strict=True)))

    def spread_ms(self, widening: float) -> np.ndarray | None:
        shared = np.sum(self.draws_ms**2, axis=1) / max(self.draws_ms.shape[1], 1)
        return widening * np.sqrt(shared + self.own_spread_ms**2) if self.own_spread_ms.any() else None

    def change_from(self, baseline: "Figure") -> "Figure":
        """Of the size. A draw that slows both beats leaves their difference nearly as it was."""
        draws_ms = np.sign(self.value_ms)[:, None] * self.draws_ms
        if baseline.draws_ms.size:
            draws_ms = draws_ms - np.sign(baseline.value_ms)[:, None] * baseline.draws_ms
        own_spread_ms = np.hypot(self.own_spread_ms, baseline.own_spread_ms)
        return Figure(abs(self.value_ms) - abs(baseline.value_ms), draws_ms, own_spread_ms)


@dataclass(frozen=True)
class Measures:
    """For maps (..., point) whose points stand for equal volumes of living muscle."""

    side: np.ndarray  # (point,) 1 in the left ventricle's free wall, -1 in the right's, 0 in the septum

    @classmethod
    def at(cls, twin: Twin, points_mm: np.ndarray) -> "Measures":
        coordinates, voxel = twin.study.coordinates, twin.forecaster.wall.nearest_voxel(points_mm)
        return cls(np.where(coordinates.right[voxel], -1, 1) * ~coordinates.septal[voxel])

    @property
    def names(self) -> tuple[str, ...]:
        return OBJECTIVES if self.side.min() < 0 < self.side.max() else (TOTAL,)

    def value_ms(self, name: str, lat_ms: np.ndarray) -> np.ndarray:
        if name == DYSSYNCHRONY:
            return lat_ms @ self._left_minus_right()
        ordered, tail = np.sort(lat_ms), round(TAIL_SHARE * len(self.side))
        return ordered[..., -1 - tail] - ordered[..., tail]

    def figures(self, lat_ms: np.ndarray, doubt: Doubt) -> dict[str, Figure]:
        values_ms, figures = {name: self.value_ms(name, lat_ms) for name in self.names}, {}
        for name, value_ms in values_ms.items():
            weights, no_draws = self.weights(name, lat_ms), np.zeros((len(lat_ms), 0))
            if (draws_ms := doubt.contrast_ms(weights)) is not None:
                figures[name] = Figure(value_ms, DRAW_GAIN[name] * draws_ms, UNEXPLAINED_SHARE[name] * values_ms[TOTAL])
            elif doubt.half_width_ms is not None:  # errors are taken as alike within either term of the difference
                terms_ms = [np.sum(part.clip(0) * doubt.half_width_ms, axis=-1) for part in (weights, -weights)]
                figures[name] = Figure(value_ms, no_draws, np.hypot(*terms_ms) / NORMAL_90)
            else:
                figures[name] = Figure(value_ms, no_draws, np.zeros_like(value_ms))
        return figures

    def weights(self, name: str, lat_ms: np.ndarray) -> np.ndarray:
        """How the figure moves with each time. A quantile moves with the points ranked near it."""
        if name == DYSSYNCHRONY:
            return np.broadcast_to(self._left_minus_right(), lat_ms.shape)
        count = 2 * round(TAIL_SHARE * len(self.side)) + 1
        order, weights = np.argsort(lat_ms), np.zeros_like(lat_ms)
        np.put_along_axis(weights, order[..., :count], -1 / count, axis=-1)
        np.put_along_axis(weights, order[..., -count:], 1 / count, axis=-1)
        return weights

    def _left_minus_right(self) -> np.ndarray:
        left, right = self.side > 0, self.side < 0
        return (left / left.sum() - right / right.sum()).astype(np.float32)
