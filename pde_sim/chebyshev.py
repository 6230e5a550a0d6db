"""A second-order explicit step for stiff diffusion, of the Runge-Kutta-Chebyshev family.

exp(step A) is replaced by (1 - share) + share T(shift + slope step A) / T(shift), with T a Chebyshev polynomial.
Its degree grows as the square root of the stiffness, where Euler's method needs steps in proportion to it.
"""

from itertools import count

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh_tridiagonal

# Rough modes shrink to 0.6 or less each step. The usual 0.95 would let the upstroke amplify them.
DAMPING = 2.0
LANCZOS_STEPS = 24
MARGIN = 1.03  # Lanczos approaches from below


def fastest_decay_per_ms(conductance: sparse.csr_array, volume_mm3: np.ndarray) -> float:
    """The spectral radius of the diffusion operator A. Gershgorin's bound would cost up to a third more stages."""
    scale, own_rate = volume_mm3**-0.5, conductance.sum(axis=1) / volume_mm3
    # The fastest mode may sit on a handful of nodes, so the start leans towards the quickest ones.
    vector = np.random.default_rng(0).normal(size=len(scale)) * (own_rate / own_rate.max()) ** 2
    previous, norms = np.zeros_like(vector), []
    diagonal: list[float] = []
    while len(diagonal) < LANCZOS_STEPS and (norm := np.sqrt((vector * vector).sum())) > 1e-12:
        vector /= norm
        image = own_rate * vector - scale * (conductance @ (scale * vector))
        norms.append(norm)
        diagonal.append((image * vector).sum())
        vector, previous = image - diagonal[-1] * vector - norm * previous, vector
    return MARGIN * float(eigvalsh_tridiagonal(np.array(diagonal), np.array(norms[1:]))[-1])


def stable_stages(step_ms: float, decay_per_ms: float) -> tuple[np.ndarray, float]:
    """Rows (gain, momentum) of y[j+1] = y[j] + gain A y[j] + momentum (y[j] - y[j-1]), and the last y's share."""
    for degree in count(2):
        shift = 1 + DAMPING / degree**2
        angle = np.arccosh(shift)
        value, derivative = np.cosh(degree * angle), degree * np.sinh(degree * angle) / np.sinh(angle)
        slope = derivative * (shift**2 - 1) / (degree**2 * value - shift * derivative)  # T' / T''
        if slope * step_ms * decay_per_ms <= 1 + shift:
            break
    values = np.cosh(np.arange(degree + 1) * angle)
    gain = 2 * slope * step_ms * values[:-1] / values[1:]
    gain[0] /= 2
    momentum = np.r_[0.0, values[:-2] / values[2:]]
    return np.c_[gain, momentum].astype(np.float32), float(value / (slope * derivative))
