"""A second-order explicit step for stiff diffusion (Runge-Kutta-Chebyshev; Verwer, Hundsdorfer and Sommeijer 1990).

exp(step A) is replaced by (1 - share) + share T(shift + slope step A) / T(shift), with T a Chebyshev polynomial.
Its degree grows only as the square root of the stiffness, where Euler's method needs steps in proportion.
"""

from itertools import count

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import sparse
from scipy.sparse.linalg import eigsh

DAMPING = 2.0


def fastest_decay_per_ms(conductance: sparse.csr_array, volume_mm3: np.ndarray) -> float:
    """The spectral radius of the diffusion operator, with a margin."""
    scale = sparse.diags_array(volume_mm3**-0.5)
    symmetric = scale @ (sparse.diags_array(conductance.sum(axis=1)) - conductance) @ scale
    start = np.random.default_rng(0).normal(size=len(volume_mm3))
    return 1.03 * float(eigsh(symmetric, k=1, which="LA", v0=start, tol=0.01, return_eigenvectors=False)[0])


def stages(step_ms: float, decay_per_ms: float) -> tuple[np.ndarray, float]:
    """Rows (gain, momentum) of y[j+1] = y[j] + gain A y[j] + momentum (y[j] - y[j-1]), and the last y's share."""
    for degree in count(2):
        shift = 1 + DAMPING / degree**2
        polynomial = Chebyshev.basis(degree)
        slope = polynomial.deriv()(shift) / polynomial.deriv(2)(shift)
        if slope * step_ms * decay_per_ms <= 1 + shift:
            break
    values = np.cosh(np.arange(degree + 1) * np.arccosh(shift))
    gain = 2 * slope * step_ms * values[:-1] / values[1:]
    gain[0] /= 2
    momentum = np.r_[0.0, values[:-2] / values[2:]]
    return np.c_[gain, momentum].astype(np.float32), float(values[-1] / (slope * polynomial.deriv()(shift)))
