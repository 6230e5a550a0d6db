"""What is already firing, as one map of times, and its fusion with new sites: each point fires with the first front."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from cardiotwin.errors import InputError
from cardiotwin.twin.paced import Maps, Stimulator
from cardiotwin.twin.twin import Twin

TimeMap = ArrayLike | Callable[[np.ndarray], np.ndarray]  # ms per node of the mesh file, or a function of points in mm
MAX_LEADS = 16


@dataclass(frozen=True)
class OneMap:
    lat_ms: np.ndarray  # (point,)
    half_width_ms: np.ndarray | None = None
    departures_ms: np.ndarray | None = None  # (draw, point)

    def contrast_ms(self, weights: np.ndarray) -> np.ndarray | None:
        return None if self.departures_ms is None else weights @ self.departures_ms.T

    def later(self, delay_ms: float) -> "OneMap":
        return replace(self, lat_ms=self.lat_ms + np.float32(delay_ms))

    def fused(self, other: "OneMap") -> "OneMap":
        wins = self.lat_ms <= other.lat_ms
        return OneMap(
            np.minimum(self.lat_ms, other.lat_ms),
            _either(wins, self.half_width_ms, other.half_width_ms),
            _either(wins, self.departures_ms, other.departures_ms),
        )


@dataclass(frozen=True)
class Fusion:
    """The errors of fused beats: at each point, those of the front that wins there."""

    sites: Maps
    firing: OneMap
    site_wins: np.ndarray  # (site, point)

    @property
    def half_width_ms(self) -> np.ndarray | None:
        return _either(self.site_wins, self.sites.half_width_ms, self.firing.half_width_ms)

    def contrast_ms(self, weights: np.ndarray) -> np.ndarray | None:
        own, other = (
            self.sites.contrast_ms(weights * self.site_wins),
            self.firing.contrast_ms(weights * ~self.site_wins),
        )
        return own if own is None or other is None else own + other


def paced_beat(stimulator: Stimulator, sites_mm: np.ndarray) -> OneMap:
    """From all of the sites at once."""
    if len(sites_mm) > MAX_LEADS:
        raise InputError(f"one beat cannot be paced from {len(sites_mm)} leads. Give at most {MAX_LEADS}.")
    return reduce(OneMap.fused, (_alone(stimulator, site_mm) for site_mm in sites_mm))


def intrinsic_beat(stimulator: Stimulator, twin: Twin) -> OneMap:
    """From time zero on. Its fronts carry the doubt about the tissue; its onsets are taken as known."""
    onsets = twin.intrinsic()
    fronts = (_alone(stimulator, site_mm) for site_mm in onsets.points_mm)
    return reduce(OneMap.fused, map(OneMap.later, fronts, onsets.delay_ms))


def _alone(stimulator: Stimulator, site_mm: np.ndarray) -> OneMap:
    (maps,) = stimulator.batches(site_mm[None])
    half_width_ms = None if maps.half_width_ms is None else maps.half_width_ms[0]
    return OneMap(maps.lat_ms[0], half_width_ms, maps.posterior.departures_ms()[0].T if maps.posterior else None)


def mapped_beat(twin: Twin, points_mm: np.ndarray, what: str, times: TimeMap | None) -> OneMap | None:
    """Each point takes the nearest time that is given."""
    if times is None:
        return None
    places_mm = points_mm if callable(times) else twin.mesh.points_mm
    lat_ms = np.asarray(times(points_mm) if callable(times) else times, np.float32)
    if lat_ms.shape != (len(places_mm),):
        raise InputError(f"{what}: got times of shape {lat_ms.shape}. Give one for each of {len(places_mm)} points.")
    known = np.isfinite(lat_ms)
    if known.sum() < 0.5 * (len(known) if callable(times) else twin.mesh.modelled.sum()):
        raise InputError(f"{what}: most of the heart has no time. Give a whole map, such as a forecast's.")
    return OneMap(lat_ms[known][KDTree(places_mm[known]).query(points_mm)[1]])


def _either(first_wins: np.ndarray, first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None and second is None:
        return None
    return np.where(first_wins, 0 if first is None else first, 0 if second is None else second)
