"""A twin's tissue as arrays on a mesh."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from cardiotwin.anatomy.coordinates import Coordinates
from cardiotwin.anatomy.heart import fibres_at, fibres_near
from cardiotwin.anatomy.wall import Wall
from cardiotwin.files import Mesh, Recording
from cardiotwin.files.meshes.annotations import anatomical_fibres
from cardiotwin.files.recordings.recording import REENTRANT
from cardiotwin.twin.forecasters import Forecaster
from cardiotwin.twin.twin import on_all_nodes
from pde_sim.cell import DURATIONS_MS


def tissue_arrays(mesh: Mesh, wall: Wall, coordinates: Coordinates, forecaster: Forecaster) -> dict[str, np.ndarray]:
    points_mm = mesh.points_mm[mesh.modelled]
    probe, voxel = forecaster.probe(points_mm), wall.nearest_voxel(points_mm)
    given = anatomical_fibres(mesh)
    arrays = {
        "scar_probability": probe.scar_probability,
        "conduction_velocity": probe.speed_m_s,
        "action_potential_duration_ms": probe.duration_ms.clip(*DURATIONS_MS),
        "wall_depth": coordinates.depth[voxel],
        "apex_to_base": coordinates.height[voxel],
        "fibres": (fibres_at(coordinates, voxel) if given is None else fibres_near(mesh.points_mm, given, points_mm)).T,
    }
    return {name: on_all_nodes(mesh, values.astype(np.float32)).T for name, values in arrays.items()}


def data_arrays(mesh: Mesh, recordings: Sequence[Recording]) -> dict[str, np.ndarray]:
    """Where the twin rests on measurement: how far each node is from a point whose time it was fitted to."""
    timed_mm = np.vstack([r.points_mm[np.isfinite(r.lat_ms)] for r in recordings if r.rhythm != REENTRANT])
    distance_mm = KDTree(timed_mm).query(mesh.points_mm[mesh.modelled], workers=-1)[0]
    return {"distance_to_data_mm": on_all_nodes(mesh, distance_mm.astype(np.float32))}
