"""Recordings as the paper's networks take them: movies at every node of the finest level."""

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch import Tensor

from cardiotwin.files import Recording
from cardiotwin.network import waveform
from cardiotwin.network.fronts import LOG_TAU_MS
from pde_sim.cell import AMPLITUDE_MV, REST_MV

FRAMES, FIRST_FRAMES, FRAME_MS = 55, 5, 10.0
TYPICAL_DURATION_MS = 320.0
FIRST_ARRIVAL_MS = 15.0  # where time zero is unknown
STIMULUS_MM, OPENING_SPEED_M_S = 6.0, 0.35
_TABLE = waveform.tabulate(waveform.generic_shape()[None])


def movie_of(lat_ms: np.ndarray, duration_ms: np.ndarray | float, frames: int = FRAMES) -> Tensor:
    """(..., node) times to (..., node, frame) plain action potentials on the scale 0 to 1."""
    since_ms = FRAME_MS * torch.arange(frames) - torch.tensor(lat_ms, dtype=torch.float32)[..., None]
    durations = torch.tensor(np.nan_to_num(duration_ms, nan=TYPICAL_DURATION_MS), dtype=torch.float32)[..., None]
    potential_mv = waveform.potential_mv(_TABLE, torch.tensor(0), since_ms, durations, float(np.exp(LOG_TAU_MS)))
    return (potential_mv - REST_MV) / AMPLITUDE_MV


def times_at(nodes_mm: np.ndarray, recording: Recording) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node takes the time and duration of the nearest electrode with a result; and how far that is."""
    known = recording.at(np.isfinite(recording.lat_ms) | (recording.silent == 1))
    gap_mm, nearest = KDTree(known.points_mm).query(nodes_mm)
    zero_ms = 0 if known.timed_from_stimulus else np.nanquantile(known.lat_ms, 0.03) - FIRST_ARRIVAL_MS
    return known.lat_ms[nearest] - zero_ms, (known.repolarization_ms - known.lat_ms)[nearest], gap_mm


def support_movie(nodes_mm: np.ndarray, recording: Recording) -> Tensor:
    """(node, frame, 2): the potential, and how near it was measured."""
    lat_ms, duration_ms, gap_mm = times_at(nodes_mm, recording)
    return with_nearness(movie_of(lat_ms, duration_ms), torch.tensor(np.exp(-gap_mm / 10), dtype=torch.float32))


def with_nearness(movie: Tensor, nearness: Tensor) -> Tensor:
    return torch.stack([2 * movie - 1, nearness[..., None].expand_as(movie) - 0.5], dim=-1)


def assumed_opening(nodes_mm: np.ndarray, sites_mm: np.ndarray) -> Tensor:
    """(site, node, FIRST_FRAMES) for beats that have not happened: a ball that grows at a typical speed."""
    lat_ms = np.maximum(cdist(sites_mm, nodes_mm) - STIMULUS_MM, 0) / OPENING_SPEED_M_S
    return movie_of(lat_ms, TYPICAL_DURATION_MS, FIRST_FRAMES)
