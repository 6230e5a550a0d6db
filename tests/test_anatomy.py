"""A cup of two half-ellipsoids, open towards +z, has known volume, depth and axis."""

from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from cardiotwin.anatomy import build_heart, rule_based_fibres
from cardiotwin.anatomy.description import describe, doubts
from cardiotwin.anatomy.wall import build_wall
from cardiotwin.cohort.shapes import random_shape
from cardiotwin.errors import InputError
from cardiotwin.files import Mesh, Patient, read_mesh
from cardiotwin.files.meshes.annotations import fibre_notes, label_meant_by
from cardiotwin.preparation import heart_of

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


@pytest.fixture(scope="module")
def cup_volume(cup):
    return Mesh.from_arrays(*cup.wall.tetrahedra(0.5))


def heart_with(mesh, **arrays):
    return heart_of(Patient(replace(mesh, **arrays), ()))


def test_the_files_fibres_reach_the_graph_whatever_their_sign(cup_volume):
    centres = cup_volume.points_mm[cup_volume.tets].mean(axis=1)
    around = np.cross([0, 0, 1], centres) / np.linalg.norm(centres[:, :2], axis=1, keepdims=True)
    fibres = (np.cos(np.pi / 6) * around + [0, 0, np.sin(np.pi / 6)]) * np.resize([2, -1], len(centres))[:, None]
    heart = heart_with(cup_volume, cell_data={"Fiber": fibres})
    middle = abs(heart.graph.points_mm[:, 2] + 13) < 6
    assert heart.graph.feature("fibre_cos")[middle] == pytest.approx(np.cos(np.pi / 3), abs=0.12)
    assert heart.graph.feature("fibre_sin")[middle] == pytest.approx(np.sin(np.pi / 3), abs=0.12)
    assert "Took the fibres" in describe(heart)


def test_placeholders_and_contradictory_labels_change_nothing(cup_volume):
    inner = level(cup_volume.points_mm, (INNER + OUTER) / 2) < 0
    arrays = {"fibres": np.tile([1.0, 0, 0], (len(inner), 1)), "epi": inner, "endo": ~inner}
    heart = heart_with(cup_volume, point_data=arrays)
    np.testing.assert_array_equal(heart.graph.features, heart_with(cup_volume).graph.features)
    assert heart.remarks.startswith("Ignored its surface labels")
    assert "placeholder" in fibre_notes(replace(cup_volume, point_data=arrays))[0]


def test_surface_labels_say_where_the_base_is(cup):
    mesh = Mesh.from_arrays(*cup_surface())
    inner, base = level(mesh.points_mm, (INNER + OUTER) / 2) < 0, mesh.points_mm[:, 2] > -0.01
    heart = heart_with(mesh, point_data={"ENDO_LV": inner & ~base, "Epicardium": ~inner & ~base, "base": base})
    centres = voxel_centres(heart.wall)
    true_depth = (lining := level(centres, INNER) * 25) / (lining - level(centres, OUTER) * 35)
    errors = [np.mean(abs(found.coordinates.depth - true_depth)[centres[:, 2] > -6]) for found in (heart, cup)]
    assert errors[0] < min(0.07, errors[1])


def test_ventricle_labels_overrule_the_walls_thickness(pair):
    surface, plain = pair
    is_right = plain.coordinates.right[plain.wall.nearest_voxel(surface.points_mm)]
    heart = heart_with(Mesh.from_arrays(surface.points_mm, surface.triangles), point_data={"tv": 1 - is_right})
    assert np.mean(heart.coordinates.right != plain.coordinates.right) > 0.97


@pytest.mark.parametrize(
    ("name", "label"),
    [("ENDO_LV", "lv_endo"), ("rvendo", "rv_endo"), (".epi.surf", "epi"), ("LA_endo", None), ("epi_distance", None)],
)
def test_only_plain_names_are_labels(name, label):
    assert label_meant_by(name) == label


def test_four_chambers_are_no_ventricles():
    def field(p):
        chambers = [((x, 0, z), (13, 22, half)) for x in (-15, 15) for z, half in ((-25, 33), (22, 16))]
        blood = np.min([15 * level(p - centre, np.array(radii)) for centre, radii in chambers], axis=0)
        return np.maximum(blood - 5, -blood)

    mesh = Mesh.from_arrays(*traced(field))
    with pytest.raises(InputError, match="like a whole heart"):
        heart_of(Patient(mesh, ()))
    assert heart_of(Patient(mesh, (), "wall")).wall.source == "wall"


def test_a_real_hearts_own_labels_are_used(shared):
    heart = heart_with(read_mesh(shared / "data/cobiveco-geo1/heart.vtp"))
    assert heart.remarks == "Took the surfaces and ventricles from the mesh file."
    assert heart.coordinates.chambers == 2 and 0.2 < heart.coordinates.right.mean() < 0.5
