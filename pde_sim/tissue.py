"""The properties of the muscle."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pde_sim.cell import HEALTHY_THRESHOLD

# Beyond these the reaction is too stiff for the time step, or the value is surely in another unit.
RANGES = {
    "along_m_s": (0.0, 20.0),
    "across_m_s": (0.0, 20.0),
    "threshold": (0.0, 1.0),
    "duration_scale": (0.2, 10.0),
    "recovery_threshold": (0.0, 1.0),
    "scar": (0.0, 1.0),
}


@dataclass(frozen=True, eq=False)
class Tissue:
    """Each property is one number or one per node.

    along_m_s, across_m_s: planar speeds along and across the fibres, in tissue with the healthy threshold.
    fibres: one direction, or one per node or per tetrahedron. Sign and length do not matter; zero means no fibre.
    threshold: the model's `a`. Higher is slower, and 0.5 is unexcitable but still passes current.
    duration_scale: multiplies the duration of the action potential, approximately.
    scar: true at nodes that neither conduct nor activate.
    recovery_threshold: the `a` of the recovery equation, for variants that set it apart as `b`.
    """

    along_m_s: ArrayLike
    across_m_s: ArrayLike
    fibres: ArrayLike | None = None
    threshold: ArrayLike = HEALTHY_THRESHOLD
    duration_scale: ArrayLike = 1.0
    scar: ArrayLike | None = None
    recovery_threshold: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class Medium:
    """A mesh with its tissue, checked and spelled out at every node."""

    points_mm: np.ndarray  # (nodes, 3)
    tets: np.ndarray  # (tets, 4)
    along_m_s: np.ndarray  # (nodes,), like all below but the fibres
    across_m_s: np.ndarray
    threshold: np.ndarray
    duration_scale: np.ndarray
    recovery_threshold: np.ndarray
    scar: np.ndarray  # 1 in scar
    fibres: np.ndarray  # (nodes, 3) or (tets, 3), unit or zero
    fibres_per_tet: bool

    @classmethod
    def of(cls, points_mm: ArrayLike, tets: ArrayLike, tissue: Tissue) -> "Medium":
        points, cells = np.ascontiguousarray(points_mm, dtype=float), np.asarray(tets)
        if points.shape[1:] != (3,) or cells.shape[1:] != (4,) or not len(cells) or cells.dtype.kind not in "iu":
            raise ValueError(
                f"Got points {points.shape} and tets {cells.shape}. Give (nodes, 3) and integer (tets, 4)."
            )
        if cells.min() < 0 or cells.max() >= len(points) or not np.isfinite(points).all():
            raise ValueError(f"Give finite points, and tets that number the nodes from 0 to {len(points) - 1}.")
        used = np.zeros(len(points), bool)
        used[cells] = True
        given = vars(tissue) | {
            "scar": 0 if tissue.scar is None else tissue.scar,
            "recovery_threshold": tissue.threshold if tissue.recovery_threshold is None else tissue.recovery_threshold,
        }
        values = {name: _at_nodes(name, given[name], used) for name in RANGES}
        if tissue.fibres is None and (values["along_m_s"] != values["across_m_s"]).any():
            raise ValueError("The speeds along and across fibres differ. Give fibres, or equal speeds.")
        fibres = _unit_fibres(np.zeros(3) if tissue.fibres is None else tissue.fibres, used, len(cells))
        per_tet = len(fibres) != len(points)
        return cls(points, np.ascontiguousarray(cells, np.int32), fibres=fibres, fibres_per_tet=per_tet, **values)


def _at_nodes(name: str, values: ArrayLike, used: np.ndarray) -> np.ndarray:
    values, (low, high) = np.asarray(values, dtype=float), RANGES[name]
    if values.shape not in ((), used.shape):
        raise ValueError(f"{name} has shape {values.shape}. Give one number, or one for each of {len(used)} nodes.")
    values = np.where(used, values, low)
    for node in np.flatnonzero(~((values >= low) & (values <= high))):
        raise ValueError(f"{name} is {values[node]:g} at node {node}. Give {low:g} to {high:g}.")
    return values


def _unit_fibres(given: ArrayLike, used: np.ndarray, tet_count: int) -> np.ndarray:
    fibres = np.asarray(given, dtype=float)
    if fibres.shape in ((3,), (len(used), 3)):
        fibres = np.where(used[:, None], fibres, 0.0)
    elif fibres.shape != (tet_count, 3):
        raise ValueError(f"fibres have shape {fibres.shape}. Give (3,), ({len(used)}, 3) or ({tet_count}, 3).")
    if not np.isfinite(fibres).all():
        raise ValueError("fibres hold NaN or infinity. Give a direction, or zeros where there is none.")
    return np.ascontiguousarray(fibres / np.sqrt(np.einsum("ij,ij->i", fibres, fibres) + 1e-300)[:, None])
