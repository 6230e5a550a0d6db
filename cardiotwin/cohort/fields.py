"""Smooth random fields, from which shapes and tissue get their unevenness."""

import numpy as np


def smooth_field(rng: np.random.Generator, points_mm: np.ndarray, length_mm: float, waves: int = 24) -> np.ndarray:
    """A draw of zero mean and unit variance with the given correlation length, as a sum of random plane waves."""
    frequencies = rng.normal(0, 1 / length_mm, (3, waves)).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, waves).astype(np.float32)
    return np.cos(points_mm.astype(np.float32) @ frequencies + phases).sum(axis=1) * np.float32(np.sqrt(2 / waves))


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
