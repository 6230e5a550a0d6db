import numpy as np
import pytest
import pyvista as pv
from scipy.spatial.transform import Rotation

from cardiotwin.anatomy.coordinates import find_coordinates
from cardiotwin.anatomy.segments import SEGMENT_BOUNDS, SEGMENT_NAMES, segments_at
from cardiotwin.anatomy.wall import build_wall

LEFT_RADII_MM, CAVITY_MM = np.array([30, 30, 70]), 60


def anatomy(pose, right_ventricle=True):
    """In a patient's axes before the pose: x to the left, y to the back, z to the base."""
    image = pv.ImageData(dimensions=(56, 42, 42), spacing=(2, 2, 2), origin=(-69, -41, -77))
    points = image.points

    def level(radii, centre=(0, 0, 0)):
        return np.linalg.norm((points - centre) / radii, axis=1) - 1

    field = np.maximum(level(LEFT_RADII_MM), -level([20, 20, CAVITY_MM]))
    if right_ventricle:
        free_wall = np.maximum(level([40, 30, 62], (-22, 0, 0)), -level([35, 25, 57], (-22, 0, 0)))
        field = np.minimum(field, np.maximum(free_wall, -level([26, 26, 66])))
    image["field"] = np.maximum(field, points[:, 2] / 30)
    surface = image.contour([0.0])
    wall = build_wall(pose.apply(surface.points), surface.regular_faces, "wall")
    return wall, find_coordinates(wall)


def in_wall_mm(degrees, z_mm):
    """Anticlockwise from the lateral wall as seen from the apex, so that 90 is in front."""
    radius_mm = 25 * np.sqrt(1 - (z_mm / 65) ** 2)
    return [radius_mm * np.cos(np.radians(degrees)), -radius_mm * np.sin(np.radians(degrees)), z_mm]


CENTRES_MM = np.array(
    [in_wall_mm(90 + 60 * side, z_mm) for z_mm in (-10, -30) for side in range(6)]
    + [in_wall_mm(90 + 90 * side, -50) for side in range(4)]
    + [[0, 0, -66]]
)


@pytest.mark.parametrize("seed", [0, 1])
def test_each_segment_lies_where_its_name_says_in_any_pose(seed):
    pose = Rotation.random(rng=seed)
    found = segments_at(*anatomy(pose), pose.apply(np.vstack([CENTRES_MM, [-59, 0, -10]])))
    assert found.oriented and found.segment.tolist() == [*range(1, 18), 0]
    assert np.isnan(found.radius[-1]) and np.isnan(found.angle_degrees[-1])
    assert [SEGMENT_NAMES[number - 1] for number in (2, 11, 15)] == [
        "basal anteroseptal",
        "mid inferolateral",
        "apical inferior",
    ]


def test_the_bullseye_draws_each_point_in_its_own_segment(twin):
    wall = twin.forecaster.wall
    found = segments_at(wall, twin.study.coordinates, wall.grid.to_mm(wall.voxels))
    for number, (inner, outer, start, end) in enumerate(SEGMENT_BOUNDS, 1):
        own = found.segment == number
        assert own.sum() > 20
        assert np.all((inner <= found.radius[own]) & (found.radius[own] <= outer))
        assert np.all((found.angle_degrees[own] - start) % 360 <= end - start)
    values = np.where(found.segment == 4, np.nan, 2.0 * found.segment)
    np.testing.assert_allclose(found.means(values), [np.nan if n == 4 else 2 * n for n in range(1, 18)])


def test_one_ventricle_has_rings_and_a_cap_but_no_walls():
    found = segments_at(*anatomy(Rotation.identity(), right_ventricle=False), CENTRES_MM)
    assert not found.oriented and found.segment.tolist() == [0] * 16 + [17]
    assert (found.radius // 0.25).tolist() == [3] * 6 + [2] * 6 + [1] * 4 + [0]
    np.testing.assert_allclose(np.diff(found.angle_degrees[:6]) % 360, 60, atol=5)
