"""The image metrics of Jiang et al. (2023), as their code defines them."""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from pde_sim.caching import CAN_CACHE

LEAST_THRESHOLD = 0.27
VALID_MSE, VALID_DIST = 0.02, 10.0
BINS = 256


def image_scores(forecast: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """Probabilities and binary targets (frame, ..., y, x) to one figure per series.

    `blank` is ours: the share of frames whose mask is empty, which Dist counts as a ball in the corner.
    """
    flat = [images.flatten(0, -3).contiguous().cpu().numpy() for images in (forecast, truth)]
    error, distance, blank = torch.from_numpy(_frame_scores(*flat)).view(3, *forecast.shape[:-2])
    return {
        "dist": distance.mean(0),
        "vpt_dist": _valid_time(distance, VALID_DIST),
        "mse": error.mean(0),
        "vpt_mse": _valid_time(error, VALID_MSE),
        "blank": blank.mean(0),
    }


def _valid_time(errors: Tensor, limit: float) -> Tensor:
    return (errors < limit).cumprod(0).double().mean(0)


@njit(cache=CAN_CACHE)
def _frame_scores(forecast: np.ndarray, truth: np.ndarray) -> np.ndarray:
    scores = np.empty((3, len(forecast)))
    for frame, image in enumerate(forecast):
        x, y, lit = _centroid(image, max(LEAST_THRESHOLD, otsu(image)))
        true_x, true_y, truly_lit = _centroid(truth[frame], 0.5)
        scores[0, frame] = np.mean((image - truth[frame]) ** 2)
        scores[1, frame] = np.hypot(x - true_x, y - true_y) if truly_lit else 0
        scores[2, frame] = lit == 0
    return scores


@njit(cache=CAN_CACHE)
def _centroid(image: np.ndarray, threshold: float) -> tuple[float, float, int]:
    """Row 0 and column 0 do not count."""
    sum_x = sum_y = lit = 0
    for y in range(1, image.shape[0]):
        for x in range(1, image.shape[1]):
            above = image[y, x] > threshold
            sum_x, sum_y, lit = sum_x + above * x, sum_y + above * y, lit + above
    return sum_x / max(lit, 1), sum_y / max(lit, 1), lit


@njit(cache=CAN_CACHE)
def otsu(image: np.ndarray) -> float:
    """The centre of the histogram's bin after which a cut leaves the most variance between the two classes."""
    low, high = image.min(), image.max()
    if not high - low > 1e-9:
        return high
    counts, width = np.zeros(BINS), (high - low) / BINS
    for value in image.flat:
        counts[min(int((value - low) / width), BINS - 1)] += 1
    mean = (counts * np.arange(BINS)).sum() / image.size
    below = excess = best = 0.0
    cut = 0
    for level in range(BINS - 1):
        below, excess = below + counts[level], excess + counts[level] * (level - mean)
        between = excess**2 / (below * (image.size - below))
        if between > best:
            best, cut = between, level
    return low + (cut + 0.5) * width
