"""A virtual patient's bipolar voltage and imaged scar, with the faults that real ones have.

Neither is simulated from the potentials. Each is a noisy view of the true scar.
"""

import numpy as np
from scipy.spatial import KDTree

from cardiotwin.cohort.fields import log_uniform, smooth_field
from cardiotwin.cohort.patient import VirtualPatient


def bipolar_mv(rng: np.random.Generator, patient: VirtualPatient, points_mm: np.ndarray) -> np.ndarray:
    """An electrode sees the muscle within a few mm. Poor contact and fat give low voltage over healthy muscle."""
    scar_share = _scar_share(patient, points_mm, reach_mm=rng.uniform(3, 6))
    healthy_mv, dense_mv = log_uniform(rng, 2, 6), log_uniform(rng, 0.1, 0.4)
    log_mv = np.log(healthy_mv) + np.log(dense_mv / healthy_mv) * scar_share ** rng.uniform(0.6, 1.2)
    log_mv += rng.uniform(0.1, 0.35) * smooth_field(rng, points_mm, 15)
    log_mv += rng.normal(0, rng.uniform(0.25, 0.6), len(points_mm))
    log_mv -= rng.uniform(1, 3, len(points_mm)) * (rng.random(len(points_mm)) < rng.uniform(0, 0.12))
    if rng.random() < 0.2:
        log_mv -= rng.uniform(1, 2.2) * healthy_patch(rng, patient, points_mm)
    return np.exp(log_mv)


def imaged_scar(rng: np.random.Generator, patient: VirtualPatient, points_mm: np.ndarray) -> np.ndarray:
    """A mask that is a few mm out of register, and drawn too wide or too narrow."""
    warp_mm = rng.uniform(0, 3) * np.column_stack([smooth_field(rng, points_mm, 30) for _ in range(3)])
    return _scar_share(patient, points_mm + warp_mm, reach_mm=3) > rng.uniform(0.25, 0.7)


def healthy_patch(rng: np.random.Generator, patient: VirtualPatient, points_mm: np.ndarray) -> np.ndarray:
    """A round mask, centred on healthy muscle."""
    centre_mm = rng.choice(patient.points_mm[~patient.scar])
    radius_mm = rng.uniform(10, 26) * np.sqrt(patient.wall.grid.spacing_mm / 2)
    return np.linalg.norm(points_mm - centre_mm, axis=1) < radius_mm * (1 + 0.1 * smooth_field(rng, points_mm, 10))


def _scar_share(patient: VirtualPatient, points_mm: np.ndarray, reach_mm: float) -> np.ndarray:
    distance_mm, near = KDTree(patient.points_mm).query(points_mm, 12)
    weights = np.exp(-(distance_mm**2 - distance_mm[:, :1] ** 2) / (2 * reach_mm**2))
    return (weights * patient.scar[near]).sum(axis=1) / weights.sum(axis=1)
