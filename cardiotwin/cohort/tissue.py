"""Random tissue for a heart: conduction, fibres, recovery and scar."""

from dataclasses import dataclass

import numpy as np

from cardiotwin.anatomy import Heart
from cardiotwin.anatomy.coordinates import fibre_directions, helix_radians, local_frames, unit
from cardiotwin.cohort.fields import log_uniform, smooth_field
from pde_sim import Tissue
from pde_sim.cell import HEALTHY_THRESHOLD, UNEXCITABLE_THRESHOLD


@dataclass(frozen=True)
class VirtualTissue:
    solver_tissue: Tissue
    scar: np.ndarray  # (node,) bool
    speed_m_s: np.ndarray  # (node,) geometric mean of the planar speeds along and across fibres


def random_tissue(
    rng: np.random.Generator, heart: Heart, points_mm: np.ndarray, scar_rng: np.random.Generator | None = None
) -> VirtualTissue:
    """Speeds are kept where the mesh resolves the front; stretching time afterwards widens their range.

    With a `scar_rng` of their own, the scars vary while the rest stays.
    """
    anatomy, voxel = heart.coordinates, heart.wall.nearest_voxel(points_mm)
    spacing_mm = heart.wall.grid.spacing_mm

    along = rng.triangular(0.45, 0.62, 1.05) * np.sqrt(spacing_mm / 2)
    along = along * np.exp(rng.uniform(0.02, 0.2) * smooth_field(rng, points_mm, log_uniform(rng, 10, 35)))
    anisotropy = rng.triangular(1, 1.7, 3)
    along = np.maximum(along, 0.11 * spacing_mm * anisotropy)
    layer_gain = rng.uniform(1.5, 3) if rng.random() < 0.3 else rng.uniform(1, 1.7)
    layer_mm = rng.uniform(1, 3.5)
    share = np.exp(-((anatomy.to_endocardium_mm[voxel] / layer_mm) ** 4))
    if rng.random() < 0.3:  # the fast layer ends short of the base
        share = share * (anatomy.height[voxel] < rng.uniform(0.6, 0.9))
    along = along * (1 + (layer_gain - 1) * share)

    outside_mm = distance_outside_scar(scar_rng or rng, spacing_mm, points_mm, anatomy.depth[voxel])
    scar = outside_mm < 0
    border = np.clip(1 - outside_mm / rng.uniform(3, 11), 0, 1)
    border = border if rng.random() < 0.6 else (border > 0.3) * 1.0
    along = along * (1 - rng.uniform(0.15, 0.6) * border)
    threshold = HEALTHY_THRESHOLD + border * (rng.uniform(0, 0.09) if rng.random() < 0.5 else 0)
    # Some scars insulate; others are unexcitable but still drain current from their border.
    drains = rng.random() < 0.6
    if drains:
        threshold = np.where(scar, UNEXCITABLE_THRESHOLD, threshold)
        along = np.where(scar, along * rng.uniform(0.25, 1), along)

    log_duration = (
        rng.normal(0, 0.12)
        + rng.uniform(0, 0.2) * smooth_field(rng, points_mm, log_uniform(rng, 15, 40))
        + rng.normal(-0.04, 0.08) * (anatomy.depth[voxel] - 0.5)
        + rng.normal(0, 0.1) * (anatomy.height[voxel] - 0.5)
        + rng.normal(0, 0.15) * border
    )
    tissue = Tissue(
        along_m_s=along,
        across_m_s=along / anisotropy,
        fibres=_random_fibres(rng, heart, points_mm, voxel),
        threshold=threshold,
        duration_scale=np.exp(log_duration),
        scar=None if drains else scar,
    )
    excitability = (UNEXCITABLE_THRESHOLD - threshold) / (UNEXCITABLE_THRESHOLD - HEALTHY_THRESHOLD)
    return VirtualTissue(tissue, scar, along / np.sqrt(anisotropy) * excitability * ~scar)


def _random_fibres(rng: np.random.Generator, heart: Heart, points_mm: np.ndarray, voxel: np.ndarray) -> np.ndarray:
    """The rule that the network is told is only roughly true: axis, angles and the septum's sense all vary."""
    anatomy = heart.coordinates
    depth, across = anatomy.depth[voxel], anatomy.across[voxel]
    if rng.random() < 0.6:  # both faces of the septum are endocardium
        inner, outer = anatomy.to_endocardium_mm[voxel], anatomy.to_epicardium_mm[voxel]
        septal = anatomy.septal[voxel]
        across = np.where((septal & (depth > 0.5) & (rng.random() < 0.5))[:, None], -across, across)
        depth = np.where(septal, inner / (inner + outer) if rng.random() < 0.6 else 1 - abs(2 * depth - 1), depth)
    frames = local_frames(across, unit(anatomy.long_axis + rng.normal(0, 0.12, 3)))
    helix = helix_radians(depth, (rng.uniform(30, 85), -rng.uniform(30, 85)))
    return fibre_directions(frames, helix + rng.uniform(0, 0.3) * smooth_field(rng, points_mm, 20))


def distance_outside_scar(
    rng: np.random.Generator, voxel_mm: float, points_mm: np.ndarray, depth: np.ndarray
) -> np.ndarray:
    """Roughly signed distance to up to three scars: round or ragged, transmural or not, some with a channel."""
    size = np.sqrt(voxel_mm / 2)
    outside_mm = np.full(len(points_mm), np.inf)
    for _ in range(rng.choice(4, p=[0.16, 0.42, 0.3, 0.12])):
        offsets = points_mm - points_mm[rng.integers(len(points_mm))]
        radius_mm = rng.uniform(9, 31) * size
        stretch = np.eye(3) + rng.uniform(0, 0.22) * rng.normal(size=(3, 3))
        distance = np.linalg.norm(offsets @ stretch, axis=1) - radius_mm
        distance += rng.uniform(0, 0.2) * radius_mm * smooth_field(rng, points_mm, rng.uniform(6, 16))
        if rng.random() < 0.25:
            side = depth if rng.random() < 0.7 else 1 - depth
            distance = np.maximum(distance, 10 * (side - rng.uniform(0.35, 0.8)))
        if rng.random() < 0.12:
            distance = np.maximum(distance, 4 * smooth_field(rng, points_mm, 4) - rng.uniform(0, 3))
        if rng.random() < 0.15:
            distance = np.maximum(distance, rng.uniform(2, 5) - abs(offsets @ unit(rng.normal(size=3))))
        outside_mm = np.minimum(outside_mm, distance)
    return outside_mm
