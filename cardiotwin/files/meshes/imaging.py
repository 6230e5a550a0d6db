"""Scar from imaging, as an array of the mesh file."""

import re
from collections.abc import Sequence

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.folders import folded
from cardiotwin.files.guard import listing
from cardiotwin.files.meshes.cells import first_copies, used_nodes
from cardiotwin.files.meshes.mesh import Mesh

BORDER_ZONE = 0.5
_MOST_SCAR = 0.75  # share of the nodes; an array that marks more marks the healthy muscle
_LIKELY_NAME = re.compile(r"scar|infarct|fibros|enhance|(?<![a-z])lge", re.IGNORECASE)


def likely_scar_arrays(mesh: Mesh) -> list[str]:
    arrays = {**mesh.point_data, **mesh.cell_data}
    return [name for name, values in arrays.items() if _LIKELY_NAME.search(name) and values.ndim == 1]


def imaging_scar(
    mesh: Mesh, name: str, scar_tags: Sequence[int] | None, border_tags: Sequence[int] | None
) -> np.ndarray:
    """[node] from 0 to 1; NaN where not imaged or not modelled."""
    values, per_cell = _named_array(mesh, name)
    source, imaged = f"{mesh.path}: the array `{name}`", np.isfinite(values) & (per_cell or mesh.modelled)
    found = np.unique(values[imaged])
    if not len(found):
        raise InputError(f"{source} has no values on the modelled part of the mesh. Name another as `scar`.")
    held = listing(f"{value:g}" for value in found) if len(found) <= 30 else f"{found[0]:g} to {found[-1]:g}"
    if scar_tags or border_tags:
        if absent := sorted({*(scar_tags or ()), *(border_tags or ())} - set(found.tolist())):
            raise InputError(f"{source} has no tag {listing(absent)}, only {held}. Correct the tags in patient.toml.")
        values = np.maximum(np.isin(values, scar_tags or ()), BORDER_ZONE * np.isin(values, border_tags or ()))
    elif found.tolist() == [0, 255]:  # a mask as image formats store it
        values = values / 255
    elif found[0] < -1e-3 or found[-1] > 1 + 1e-3:
        raise InputError(
            f"{source} holds {held}, so it is no mask or probability. List the values that mean scar as `scar_tags` "
            "in patient.toml, or scale it from 0 (healthy) to 1 (scar), with NaN where it is not known."
        )
    values = np.where(imaged, values.clip(0, 1), np.nan)
    scar = _at_nodes(mesh, values) if per_cell else values
    if (share := np.mean(scar[mesh.modelled] > BORDER_ZONE)) > _MOST_SCAR:
        raise InputError(
            f"{source} marks {share:.0%} of the heart as scar. If it is 0 in scar, set scar_tags = [0] in patient.toml."
        )
    return scar


def _named_array(mesh: Mesh, name: str) -> tuple[np.ndarray, bool]:
    """The values, and whether they are per cell. A point array wins, and so does the exact spelling."""
    arrays = [(*entry, False) for entry in mesh.point_data.items()] + [
        (*entry, True) for entry in mesh.cell_data.items()
    ]
    found = [a for a in arrays if a[0] == name] or [a for a in arrays if folded(a[0]).strip() == folded(name).strip()]
    if not found or found[0][1].size != len(found[0][1]):
        present = listing(key for key, values, _ in arrays if values.size == len(values)) or "none"
        raise InputError(
            f"{mesh.path}: has no array `{name}` of one value per node or cell; it has {present}. "
            "Correct `scar` in patient.toml."
        )
    return found[0][1].astype(float).ravel(), found[0][2]


def _at_nodes(mesh: Mesh, per_cell: np.ndarray) -> np.ndarray:
    """The mean over the imaged cells around each node."""
    count, imaged = len(mesh.points_mm), np.isfinite(per_cell)
    corners = mesh.cells[imaged].T
    totals = sum(np.bincount(corner, per_cell[imaged], count) for corner in corners)
    counts = sum(np.bincount(corner, minlength=count) for corner in corners)
    means, used = totals / np.where(counts, counts, np.nan), used_nodes(mesh.cells, count)
    return means if (used == mesh.modelled).all() else means[first_copies(mesh.points_mm, mesh.modelled)]
