"""Cell tags: which array holds them, and whether the tagged cells can all be ventricle."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.guard import listing
from cardiotwin.files.meshes.cells import euler_characteristic, signed_measures
from cardiotwin.files.meshes.mesh import Mesh
from cardiotwin.files.units import MAX_VENTRICLES_MM

_TAG_NAME = re.compile(r"region|tag|physical|material|label|entity|:ref|^ids?$", re.IGNORECASE)
_MAX_TAGS = 200  # more values than this number the cells, they do not group them
_MAX_HULL_SHARE = 0.8  # muscle around a cavity fills less of its convex hull than this


def _all_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool(np.isfinite(values).all() and (values == np.rint(values)).all())


def _tag_arrays(cell_data: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Arrays of a few whole numbers; only those named like tags, if there are such."""
    arrays = {
        name: values
        for name, values in cell_data.items()
        if values.ndim == 1 and _all_whole(values) and len(np.unique(values)) <= _MAX_TAGS
    }
    return {name: values for name, values in arrays.items() if _TAG_NAME.search(name)} or arrays


def cells_in_regions(source: object, cell_data: Mapping[str, np.ndarray], regions: Sequence[int]) -> np.ndarray:
    arrays = _tag_arrays(cell_data)
    choices = {name: np.isin(tags, regions) for name, tags in arrays.items() if np.isin(regions, tags).all()}
    if not choices or not len(regions):
        found = "; ".join(f"`{name}` has {listing(np.unique(tags).astype(int))}" for name, tags in arrays.items())
        raise InputError(
            f"{source}: `regions` asks for the cell tags {list(regions)}, but {found or 'the mesh has no tags'}. "
            "Correct or remove `regions`."
        )
    chosen, *others = choices.values()
    if any((other != chosen).any() for other in others):
        raise InputError(
            f"{source}: `regions` could refer to any of the cell arrays {listing(choices)}. "
            "Name the right one `region` and remove the others."
        )
    return chosen


def check_only_ventricles(mesh: Mesh) -> tuple[str, ...]:
    """Refuses what may be a whole heart. Two tags may be LV and RV, and a surface's tags may name its sides."""
    notes, is_volume = [], len(mesh.tets) > 0
    for name, tags in _tag_arrays(mesh.cell_data).items():
        values, index = np.unique(tags.astype(int), return_inverse=True)
        if len(values) == 1:
            continue
        suspect = mesh.size_mm > MAX_VENTRICLES_MM or (is_volume and len(values) > 2)
        if suspect and not (is_volume and _is_plain_wall(mesh)):
            sizes = np.bincount(index, signed_measures(mesh.points_mm, mesh.cells))
            shares = (f"{tag} ({share:.0%})" for tag, share in zip(values, sizes / sizes.sum(), strict=True))
            raise InputError(
                f"{mesh.path}: may be a whole heart: its cell array `{name}` has the tags (and shares of the mesh) "
                f"{listing(shares, 30)}. List the tags of ventricular muscle as `regions` in patient.toml, or as "
                "--regions where the mesh is given directly."
            )
        if is_volume:
            notes.append(f"Took all cell tags ({listing(values)}) as ventricular muscle; `regions` chooses among them.")
    return tuple(notes[:1])


def _is_plain_wall(mesh: Mesh) -> bool:
    """Atria and vessels add handles, valves close off cavities, and blood pools or a bath fill the hull."""
    from scipy.spatial import ConvexHull

    hull = ConvexHull(mesh.points_mm[np.unique(mesh.triangles)], qhull_options="QJ")
    volume = signed_measures(mesh.points_mm, mesh.tets).sum()
    return euler_characteristic(mesh.triangles) == 2 and volume < _MAX_HULL_SHARE * hull.volume
