"""A cup of two half-ellipsoids, open towards +z, has known volume, depth and axis."""

import numpy as np
import pytest
import pyvista as pv
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from cardiotwin.anatomy import build_heart, rule_based_fibres
from cardiotwin.anatomy.description import doubts
from cardiotwin.anatomy.wall import build_wall
from cardiotwin.cohort.shapes import random_shape
from cardiotwin.errors import InputError
from cardiotwin.files import Mesh, read_mesh

INNER, OUTER = np.array([24, 26, 55]), np.array([34, 36, 65])
CUP_ML = 2 / 3 * np.pi * (OUTER.prod() - INNER.prod()) / 1000


def level(points, radii):
    return np.linalg.norm(points / radii, axis=1) - 1


def traced(field):
    image = pv.ImageData(dimensions=(60, 60, 104), spacing=(1.4,) * 3, origin=(-41.1, -41.2, -72.3))
    surface = image.contour([0.0], scalars=field(image.points))
    return np.array(surface.points, float), surface.regular_faces


def cup_surface(inner=INNER):
    return traced(lambda p: np.maximum.reduce([30 * level(p, OUTER), -30 * level(p, inner), p[:, 2]]))


def voxel_centres(wall):
    return wall.grid.to_mm(wall.voxels)


@pytest.fixture(scope="module")
def cup():
    return build_heart(*cup_surface())


@pytest.fixture(scope="module")
def pair():
    surface = random_shape(np.random.default_rng(1)).wall
    return surface, build_heart(surface.points_mm, surface.triangles)


def test_volume_axis_and_depth(cup):
    centres = voxel_centres(cup.wall)
    below_base = centres[:, 2] < -6
    inner, outer = level(centres, INNER) * 25, -level(centres, OUTER) * 35
    assert cup.wall.volume_ml == pytest.approx(CUP_ML, rel=0.03)
    assert cup.coordinates.long_axis[2] > 0.99
    assert cup.coordinates.chambers == 1
    assert np.mean(abs(cup.coordinates.depth - inner / (inner + outer))[below_base]) < 0.07
    assert doubts(cup, *cup_surface()) == []


def test_fibres_are_a_right_handed_helix_inside_and_a_left_handed_one_outside():
    points, triangles = cup_surface()
    fibres = rule_based_fibres(points, triangles)
    around = np.cross([0, 0, 1], points) / np.linalg.norm(points[:, :2], axis=1, keepdims=True)
    helix = np.degrees(np.arctan(fibres[:, 2] / np.sum(fibres * around, axis=1)))
    middle = (points[:, 2] > -25) & (points[:, 2] < -10)
    assert np.median(helix[middle & (level(points, INNER) < 0.1)]) == pytest.approx(55, abs=8)
    assert np.median(helix[middle & (level(points, OUTER) > -0.1)]) == pytest.approx(-55, abs=8)


def test_tetrahedra_give_the_same_wall_as_their_surface(cup):
    mesh = Mesh.from_arrays(*cup.wall.tetrahedra(0.5))
    assert build_wall(mesh.points_mm, mesh.triangles).volume_ml == pytest.approx(CUP_ML, rel=0.05)


def test_a_small_hole_and_flipped_normals_change_nothing(cup):
    points, triangles = cup_surface()
    kept = np.linalg.norm(points[triangles[:, 0]] - [0, 32, -30], axis=1) > 4
    assert not kept.all()
    wall = build_wall(points, triangles[kept, ::-1])
    assert wall.source == "wall"
    assert wall.volume_ml == pytest.approx(cup.wall.volume_ml, rel=0.01)


def test_two_sheets_with_no_base_between_them_are_a_wall():
    points, triangles = cup_surface()
    wall = build_wall(points, triangles[(points[triangles, 2] < -1).all(axis=1)])
    assert wall.source == "wall"
    assert wall.volume_ml == pytest.approx(CUP_ML, rel=0.08)


def test_a_sock_gets_a_wall_inside_it():
    points, triangles = traced(lambda p: level(p, OUTER))
    wall = build_wall(points, triangles[(points[triangles, 2] < 0).all(axis=1)], wall_mm=10)
    assert wall.source == "epicardium"
    assert wall.volume_ml == pytest.approx(CUP_ML, rel=0.12)
    assert level(voxel_centres(wall), OUTER).max() < 0.06


def test_a_closed_chamber_is_never_filled():
    wall = build_wall(*traced(lambda p: level(p, INNER)))
    assert wall.source == "endocardium"
    assert level(voxel_centres(wall), INNER).min() > -0.1


def test_a_chamber_with_a_wide_valve_and_an_outflow_is_no_sock():
    points, triangles = traced(lambda p: level(p, INNER))
    corners = points[triangles[:, 0]]
    kept = (corners[:, 2] < 10) & (np.linalg.norm(corners - [24, 0, -10], axis=1) > 8)
    assert build_wall(points, triangles[kept]).source == "endocardium"


def test_what_is_no_ventricle_is_refused():
    sheet = pv.Plane(i_size=80, j_size=60).triangulate()
    with pytest.raises(InputError, match="flat"):
        build_wall(np.array(sheet.points, float), sheet.regular_faces)
    with pytest.raises(InputError, match="no cavity"):
        build_wall(*traced(lambda p: level(p, INNER)), surface="wall")
    points, triangles = cup_surface()
    with pytest.raises(InputError, match="apart from its main piece"):
        build_wall(np.vstack([points, points * 0.8 + [80, 0, 0]]), np.vstack([triangles, triangles + len(points)]))
    with pytest.raises(InputError, match="wall_mm"):
        build_wall(*traced(lambda p: level(p, INNER)), wall_mm=500)


def test_an_atrium_is_named():
    points, triangles = traced(lambda p: level(p, np.array([30, 34, 38])))
    veins = [[30, 0, 0], [-30, 0, 0], [0, 34, 0], [0, -34, 0], [0, 0, 38]]
    triangles = triangles[KDTree(veins).query(points[triangles[:, 0]])[0] > 7]
    (warning,) = doubts(build_heart(points, triangles), points, triangles)
    assert "5 openings, like an atrium" in warning


@settings(max_examples=4)
@given(seed=st.integers(0, 10**6), scale=st.sampled_from([0.5, 1.0, 1.7]))
def test_pose_size_and_numbering_leave_the_graph_as_it_is(pair, seed, scale):
    surface, heart = pair
    rng = np.random.default_rng(seed)
    turn, shift, order = (
        Rotation.random(rng=rng).as_matrix(),
        rng.normal(0, 200, 3),
        rng.permutation(len(surface.points_mm)),
    )
    moved = build_heart(
        (scale * surface.points_mm @ turn + shift)[order], rng.permutation(order.argsort()[surface.triangles])
    )
    np.testing.assert_allclose(moved.graph.points_mm, scale * heart.graph.points_mm @ turn + shift, atol=1e-4)
    assert abs(moved.graph.features - heart.graph.features).mean() < 1e-3


def test_edges_stay_in_the_wall_and_between_neighbouring_layers(pair):
    graph, wall = pair[1].graph, pair[1].wall
    middles = graph.points_mm[graph.edges].mean(axis=0)
    gaps_mm = np.linalg.norm(voxel_centres(wall)[wall.nearest_voxel(middles)] - middles, axis=1)
    layer = np.repeat(np.arange(len(graph.layer_sizes)), graph.layer_sizes)
    assert pair[1].coordinates.chambers == 2
    assert np.quantile(gaps_mm, 0.999) < 1.2 * wall.grid.spacing_mm
    assert set(layer[graph.edges[1]] - layer[graph.edges[0]]) == {0, 1}


def test_attached_points_read_a_linear_field(cup):
    points = voxel_centres(cup.wall)[abs(cup.coordinates.depth - 0.5) < 0.2]
    attached = cup.attach(points)
    np.testing.assert_allclose(attached.weights.sum(axis=1), 1, atol=1e-5)
    assert np.linalg.norm(attached.interpolate(cup.graph.points_mm) - points, axis=1).mean() < 0.3


def test_surfaces_agree_with_the_labels_of_a_real_heart(shared):
    mesh = read_mesh(shared / "data/cobiveco-geo1/heart.vtp")
    heart = build_heart(mesh.points_mm, mesh.triangles)
    voxel, label, found = heart.wall.nearest_voxel(mesh.points_mm), mesh.point_data["class"], heart.coordinates
    assert np.mean(found.depth[voxel[label == 2]] > 0.4) > 0.9
    assert np.mean(found.depth[voxel[label == 3]] < 0.5) > 0.9
    assert np.mean(found.right[voxel[label == 4]]) > 0.9
    assert np.mean(found.right[voxel[label == 3]]) < 0.1
