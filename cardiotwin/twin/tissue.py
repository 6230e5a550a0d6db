"""A twin's tissue as arrays on a mesh."""

import numpy as np

from cardiotwin.anatomy.coordinates import Coordinates
from cardiotwin.anatomy.heart import fibres_at, fibres_near
from cardiotwin.anatomy.wall import Wall
from cardiotwin.files import Mesh
from cardiotwin.files.annotations import anatomical_fibres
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
