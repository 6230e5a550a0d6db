"""The solver's tissue from a mesh's own arrays, which for a twin's `tissue.vtu` are the personalised ones."""

from contextlib import suppress

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files import Mesh
from cardiotwin.files.meshes.annotations import fibre_array
from pde_sim import Tissue, duration_scale_for
from pde_sim.cell import DURATIONS_MS

DEFAULT_ALONG_M_S = 0.6
DEFAULT_ANISOTROPY = 2.0
FASTEST_M_S = 5.0  # Purkinje fibres reach 4
PLACEHOLDER_FIBRE = (1, 0, 0)


def tissue_of(
    mesh: Mesh, velocity_m_s: tuple[float, float] | None = None, anisotropy: float | None = None
) -> tuple[Tissue, list[str]]:
    """The tissue, and notes on what was used or assumed. A given velocity (along, across) overrides the mesh's."""
    if not len(mesh.tets):
        raise InputError(f"{mesh.path}: is a surface, but the solver needs a volume. Give a mesh of tetrahedra.")
    if velocity_m_s and not all(0 < speed <= FASTEST_M_S for speed in velocity_m_s):
        raise InputError(f"{mesh.path}: cannot conduct at {velocity_m_s}. Give speeds in m/s, up to {FASTEST_M_S:g}.")
    notes: list[str] = []
    scar_share = _node_values(mesh, ("scar", "scar_probability"), (0, 1), notes)
    scar = np.zeros(len(mesh.points_mm), bool) if scar_share is None else ~(scar_share < 0.5)
    duration_ms = _node_values(mesh, ("action_potential_duration_ms",), DURATIONS_MS, notes, ~scar)
    mean_m_s = None if velocity_m_s else _node_values(mesh, ("conduction_velocity",), (0, FASTEST_M_S), notes, ~scar)
    for values in duration_ms, mean_m_s:
        scar |= False if values is None else np.isnan(values)  # NaN marks a node that is not modelled
    if scar[mesh.tets].sum(axis=1).min() > 2 or (mean_m_s is not None and not mean_m_s[~scar].any()):
        raise InputError(f"{mesh.path}: nothing conducts: by its arrays, all is scar or has no speed. Correct them.")

    ratio = velocity_m_s[0] / velocity_m_s[1] if velocity_m_s else anisotropy or DEFAULT_ANISOTROPY
    fibres = None if ratio == 1 else _fibres(mesh, notes)
    if fibres is None and ratio != 1:
        if velocity_m_s or anisotropy:
            raise InputError(
                f"{mesh.path}: has no fibres, and no cavity to derive them from, so its speeds cannot depend on "
                "direction. Give equal speeds, as in --velocity 0.6,0.6, or add a point or cell array `fibres`."
            )
        ratio = 1.0
        notes.append("The mesh has no fibres and is no ventricle, so conduction is isotropic.")
    if mean_m_s is None:
        along_m_s = np.asarray(velocity_m_s[0] if velocity_m_s else DEFAULT_ALONG_M_S)
    else:
        along_m_s = _fill_scar(mean_m_s, scar) * np.sqrt(ratio)
    duration_scale = 1.0 if duration_ms is None else duration_scale_for(_fill_scar(duration_ms, scar))
    return Tissue(along_m_s, along_m_s / ratio, fibres, duration_scale=duration_scale, scar=scar), notes


def _fill_scar(values: np.ndarray, scar: np.ndarray) -> np.ndarray:
    """Elements at a scar's edge average over all their corners, so scar needs ordinary values too."""
    return np.where(scar, np.median(values[~scar]), values)


def _find(mesh: Mesh, names: tuple[str, ...]) -> tuple[str, np.ndarray, bool] | None:
    """The name and values of the first array with one of these names, and whether it is per cell."""
    for wanted in names:
        for per_cell, arrays in (False, mesh.point_data), (True, mesh.cell_data):
            for name, values in arrays.items():
                if name.casefold() == wanted:
                    return name, values.astype(float), per_cell
    return None


def _node_values(
    mesh: Mesh, names: tuple[str, ...], limits: tuple[float, float], notes: list[str], live: np.ndarray | bool = True
) -> np.ndarray | None:
    """NaN at nodes outside the cells. The limits hold at `live` nodes."""
    if (found := _find(mesh, names)) is None:
        return None
    name, values, per_cell = found
    if values.size != len(values):
        raise InputError(f"{mesh.path}: its array `{name}` has several components. Give one number, or rename it.")
    corners, count = mesh.tets.ravel(), len(mesh.points_mm)
    cell_counts = np.bincount(corners, minlength=count)
    if per_cell:
        values = np.bincount(corners, np.repeat(values, 4), count) / np.maximum(cell_counts, 1)
    values = np.where(cell_counts > 0, values.ravel(), np.nan)
    for node in np.flatnonzero(live & ((values < limits[0]) | (values > limits[1]))):
        raise InputError(
            f"{mesh.path}: its array `{name}` is {values[node]:g} at node {node}. "
            f"Give values from {limits[0]:g} to {limits[1]:g} (check the unit), or rename the array."
        )
    notes.append(f"Used the mesh's array `{name}`.")
    return values


def _fibres(mesh: Mesh, notes: list[str]) -> np.ndarray | None:
    """The mesh's, unless it is a ventricle with openCARP's placeholder; else by rule, if it is a ventricle."""
    name, fibres, _ = fibre_array(mesh) or ("", None, False)
    if fibres is not None and (fibres.shape[1:] != (3,) or not fibres.any()):
        raise InputError(f"{mesh.path}: its array `{name}` holds no directions. Give 3 components, or rename it.")
    if fibres is None or (fibres == PLACEHOLDER_FIBRE).all():
        from cardiotwin.anatomy import rule_based_fibres

        with suppress(InputError):
            derived = rule_based_fibres(mesh.points_mm, mesh.triangles)
            notes.append(f"The mesh has {'placeholders for' if name else 'no'} fibres, so they were derived by rule.")
            return derived
    if name:
        notes.append(f"Used the mesh's array `{name}`.")
    return fibres
