"""Random ventricles: warped ellipsoids in implicit form, negative inside, with the long axis along z."""

from dataclasses import dataclass

import numpy as np
import pyvista as pv
from scipy.spatial.transform import Rotation

from cardiotwin.cohort.fields import smooth_field

SAMPLES = 72  # per axis of the box in which the surfaces are traced
HALF_BOX_MM = 72.0


@dataclass(frozen=True)
class Surface:
    points_mm: np.ndarray
    triangles: np.ndarray


@dataclass(frozen=True)
class Shape:
    wall: Surface  # closed
    epicardium: Surface  # open at the base, as a sock
    endocardium: Surface  # the left cavity, as a mapped chamber


def random_shape(rng: np.random.Generator) -> Shape:
    """One ventricle or two, cut at the base or closed around valves and outflow tracts, from dog to dilated human."""
    line = np.linspace(-HALF_BOX_MM, HALF_BOX_MM, SAMPLES, dtype=np.float32)
    box = np.stack(np.meshgrid(line, line, line, indexing="ij"), axis=-1).reshape(-1, 3)
    closed = rng.random() < 0.45
    box += np.array([8, 0, -14 if closed else -22], np.float32)
    warp_mm = rng.uniform(0, 3.5)
    points = box + warp_mm * np.column_stack([smooth_field(rng, box, 35, waves=6) for _ in range(3)])
    unevenness = np.exp(rng.uniform(0, 0.2) * smooth_field(rng, box, 25, waves=6))

    radius = rng.uniform(19, 31)
    length = rng.uniform(46, 60) if closed else rng.uniform(48, 70)
    roof = rng.uniform(0.3, 0.55) if closed else rng.uniform(0.6, 1)
    radii = np.array([radius, radius * rng.uniform(0.85, 1.15), length])
    apex_thinning = 1 - rng.uniform(0, 0.45) * np.clip(-points[:, 2] / length, 0, 1) ** 3
    left = _ellipsoid(points, np.zeros(3), radii, roof)
    outer = left - rng.uniform(6, 13) * unevenness * apex_thinning
    cavity, left_wall, valves = left, outer, [(np.array([-3.0, 0, 0]), radius * rng.uniform(0.45, 0.7))]
    if rng.random() < 0.82:
        centre = np.array([radius * rng.uniform(0.5, 1.0), rng.uniform(-6, 6), rng.uniform(-3, 6)])
        reach = radius + rng.uniform(22, 38) - centre[0]
        right_radii = np.array([reach, radii[1] * rng.uniform(1.1, 1.55), length * rng.uniform(0.78, 1.05)])
        right = _ellipsoid(points, centre, right_radii, roof)
        cavity = np.minimum(left, np.maximum(right, -outer - rng.uniform(0, 2)))
        outer = np.minimum(outer, right - rng.uniform(3, 6.5) * unevenness)
        for side in (-1, 1):  # tricuspid and pulmonary
            valves.append((np.array([radius + 17, side * rng.uniform(10, 19), 0]), rng.uniform(8, 14)))

    tilt = np.array([*rng.normal(0, 0.12, 2), 1])
    above_base = points @ tilt - (roof * length + rng.uniform(-2, 12) if closed else rng.uniform(-4, 14))
    blood = cavity
    if closed:
        for index, (centre, valve_radius) in enumerate(valves):
            direction = np.array([*rng.normal(0, 0.2 if index else 0.08, 2), 1])
            height = points[:, 2]
            tube = np.linalg.norm((points - centre - height[:, None] * direction)[:, :2], axis=1) - valve_radius
            tube = np.maximum(tube, 5 - height)
            blood = np.minimum(blood, np.maximum(tube, -left_wall) if index else tube)
            if index == 2:  # an outflow tract
                outer = np.minimum(outer, np.maximum(tube - 4, 12 - height))

    scale = rng.uniform(0.6, 0.85) if rng.random() < 0.2 else rng.uniform(0.82, 1.2)
    pose = scale * Rotation.random(rng=rng).as_matrix()
    return Shape(
        wall=_trace(np.maximum.reduce([outer, -blood, above_base]), pose),
        epicardium=_trace(outer, pose, cut=above_base + (20 if closed else 0)),
        endocardium=_trace(left, pose, cut=above_base),
    )


def _ellipsoid(points: np.ndarray, centre: np.ndarray, radii: np.ndarray, roof: float) -> np.ndarray:
    """Approximate signed distance to an ellipsoid whose upper half is flattened by the factor `roof`."""
    offsets = points - centre.astype(np.float32)
    radii = np.where(offsets[:, 2:] > 0, radii * [1, 1, roof], radii).astype(np.float32)
    level = np.linalg.norm(offsets / radii, axis=1)
    return level * (level - 1) / np.maximum(np.linalg.norm(offsets / radii**2, axis=1), 1e-9)


def _trace(field: np.ndarray, pose: np.ndarray, cut: np.ndarray | None = None) -> Surface:
    """The zero level of a field, where `cut` is negative."""

    def as_image(values: np.ndarray) -> np.ndarray:
        return np.pad(values.reshape((SAMPLES,) * 3), 1, constant_values=1.0).ravel(order="F")

    step = 2 * HALF_BOX_MM / (SAMPLES - 1)
    image = pv.ImageData(dimensions=(SAMPLES + 2,) * 3, spacing=(step,) * 3, origin=(-HALF_BOX_MM - step,) * 3)
    image["field"], image["cut"] = as_image(field), as_image(np.zeros_like(field) if cut is None else cut)
    surface = image.contour([0.0], scalars="field")
    triangles = surface.regular_faces
    if cut is not None:
        triangles = triangles[(surface["cut"][triangles] < 0).all(axis=1)]
    used, triangles = np.unique(triangles, return_inverse=True)
    return Surface(np.asarray(surface.points[used], float) @ pose, triangles.reshape(-1, 3))
