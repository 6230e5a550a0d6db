"""The fibres and anatomical labels in a mesh file's arrays. Only names and conventions that leave no doubt count."""

import re

import numpy as np

from cardiotwin.files.meshes.cells import used_nodes
from cardiotwin.files.meshes.mesh import Mesh

_FIBRE_NAME = re.compile(r"fib(re|er)s?(_?(direction|orientation|field)s?|_?l(ong)?)?|f_?0", re.IGNORECASE)
_WORDS = {
    **dict.fromkeys(("endo", "endocardium", "endocardial"), "endo"),
    **dict.fromkeys(("epi", "epicardium", "epicardial"), "epi"),
    **dict.fromkeys(("lv", "left"), "lv"),
    **dict.fromkeys(("rv", "right"), "rv"),
    "base": "base",
    **dict.fromkeys(("surf", "surface", "mask", "nodes", "is", "ventricle"), ""),
}
_LABELS = {("endo",): "endo", ("endo", "lv"): "lv_endo", ("endo", "rv"): "rv_endo", ("base",): "base"}
_LABELS |= {("epi",): "epi", ("epi", "lv"): "lv_epi", ("epi", "rv"): "rv_epi", ("lv",): "lv", ("rv",): "rv"}
# Arrays whose values have a published meaning: Cobiveco's `class` and `tv`, and the universal ventricular coordinates.
_CONVENTIONS = {
    "class": {1: "base", 2: "epi", 3: "lv_endo", 4: "rv_endo"},
    "tv": {0: "lv", 1: "rv"},
    "uvc_intraventricular": {-1: "lv", 1: "rv"},
}
_PARALLEL = 0.9  # mean squared cosine to one direction; a heart's fibres have under 0.6


def label_meant_by(name: str) -> str | None:
    """'ENDO_LV', 'lvendo' and 'LV endocardium' all give 'lv_endo'."""
    words = re.findall(r"[lr]v|endo(?=[lr]v)|epi(?=[lr]v)|[^\W_]+", name.lower())
    if not all(word in _WORDS for word in words):
        return None
    return _LABELS.get(tuple(sorted({_WORDS[word] for word in words} - {""})))


def node_labels(mesh: Mesh) -> dict[str, np.ndarray]:
    """Masks [node] by label, from point or cell arrays of 0 and 1, or of a known convention."""
    masks: dict[str, np.ndarray] = {}
    for per_cell, arrays in (False, mesh.point_data), (True, mesh.cell_data):
        for name, values in arrays.items():
            label = label_meant_by(name)
            meanings = {0: "", 1: label} if label else _CONVENTIONS.get(name.lower())
            if not meanings or values.ndim != 1:
                continue
            if set(np.unique(values if per_cell else values[mesh.modelled]).tolist()) != set(meanings):
                continue
            for value, meaning in meanings.items():
                mask = used_nodes(mesh.cells[values == value], len(mesh.points_mm)) if per_cell else values == value
                masks[meaning] = masks.get(meaning, False) | mask
    masks.pop("", None)
    return masks


def fibre_array(mesh: Mesh) -> tuple[str, np.ndarray, bool] | None:
    """The name and values of the fibres' array, and whether it is per cell."""
    for per_cell, arrays in (False, mesh.point_data), (True, mesh.cell_data):
        for name, values in arrays.items():
            if _FIBRE_NAME.fullmatch(name):
                return name, np.where(np.isfinite(values), values, 0).astype(float), per_cell
    return None


def anatomical_fibres(mesh: Mesh) -> np.ndarray | None:
    """Unit fibres [node, 3], zero where there is none, if the file has real ones through the wall."""
    if (found := fibre_array(mesh)) is None or _fibre_fault(mesh, *found[1:]):
        return None
    _, vectors, per_cell = found
    if per_cell:
        return _at_nodes(mesh, _unit(vectors))
    return _unit(vectors) * mesh.modelled[:, None]


def fibre_notes(mesh: Mesh) -> list[str]:
    fault = (found := fibre_array(mesh)) and _fibre_fault(mesh, *found[1:])
    return [f"Ignored the mesh's fibres, which {fault}."] if fault else []


def _fibre_fault(mesh: Mesh, vectors: np.ndarray, per_cell: bool) -> str | None:
    if vectors.shape[1:] != (3,):
        return "do not have three components"
    given = _unit(vectors if per_cell else vectors[mesh.modelled])
    shares = np.linalg.eigvalsh(given.T @ given) / len(given)
    if shares.sum() < 0.5:
        return "are mostly zero"
    if shares[-1] > _PARALLEL * shares.sum():
        return "all point one way, as a placeholder does"
    return None if len(mesh.tets) else "cover only the surface"


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def _at_nodes(mesh: Mesh, per_tet: np.ndarray) -> np.ndarray:
    """A fibre has no sign, so each cell's is first turned to agree with one of those at the node."""
    count = len(mesh.points_mm)
    guide, total = np.zeros((count, 3)), np.zeros((count, 3))
    given = per_tet.any(axis=1)
    tets, per_tet = mesh.tets[given], per_tet[given]
    for corner in tets.T:
        guide[corner] = per_tet
    for corner in tets.T:
        turned = per_tet * np.copysign(1, np.einsum("cx,cx->c", per_tet, guide[corner]))[:, None]
        total += np.column_stack([np.bincount(corner, column, count) for column in turned.T])
    return _unit(total)
