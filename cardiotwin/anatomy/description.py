"""What was understood of a mesh, in words."""

import numpy as np

from cardiotwin.anatomy.heart import Heart
from cardiotwin.anatomy.wall import OPENING_PER_RADIUS, cap_rims
from cardiotwin.files.units import MAX_VENTRICLES_MM, size_of

ATRIAL_OPENINGS = 4  # veins and a valve; a ventricle has two openings at most
ATRIAL_THINNESS = 0.08  # wall thickness per heart radius; a left ventricle has 0.15 or more
MAX_ELONGATION = 2.6


def describe(heart: Heart) -> str:
    wall = heart.wall
    if wall.source == "wall":
        chambers = "two ventricles" if heart.coordinates.chambers == 2 else "one ventricle"
        finding = f"Took the mesh to be the wall of {chambers}, with {wall.volume_ml:.0f} mL of muscle."
        return f"{finding} {heart.remarks}".strip()
    return (
        f"Took the mesh to be an {wall.source} and put a wall of {wall.assumed_mm:.1f} mm behind it. "
        "`surface` and `wall_mm` in patient.toml change this."
    )


def doubts(heart: Heart, points_mm: np.ndarray, triangles: np.ndarray) -> list[str]:
    """Warnings for a shape unlike the ventricles that the model has learned from."""
    wall = heart.wall
    radius_mm = wall.grid.radius_mm
    extents = np.sqrt(np.linalg.eigvalsh(np.cov(wall.voxels.T)))
    if (
        wall.source != "wall"
        and (openings := np.sum(cap_rims(points_mm, triangles)[2] > OPENING_PER_RADIUS * radius_mm)) >= ATRIAL_OPENINGS
    ):
        finding = f"has {openings} openings, like an atrium"
    elif np.quantile(heart.coordinates.thickness_mm, 0.8) < ATRIAL_THINNESS * radius_mm:
        finding = "has a thin wall throughout, like an atrium"
    elif extents[-1] > MAX_ELONGATION * extents[0]:
        finding = "is too long or too flat for a ventricle"
    elif wall.source == "wall" and (size_mm := size_of(wall.grid.to_mm(wall.voxels))) > MAX_VENTRICLES_MM:
        finding = f"is {size_mm:.0f} mm across, so it may include the atria"
    else:
        return []
    return [f"The mesh {finding}. The model knows only ventricles, so its fibres and forecasts may be wrong here."]
