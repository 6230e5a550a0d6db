import re
from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from cardiotwin.anatomy.grid import triangle_areas
from cardiotwin.files import Mesh
from cardiotwin.planning import rank_sites
from cardiotwin.report import charts, cutting, spreading
from cardiotwin.report.deceleration import crowding
from cardiotwin.report.firing import Firing, Site
from cardiotwin.report.maps import ACTIVATION, BeatMaps, Reading, Style
from cardiotwin.report.scales import CLINICAL, MAX_BANDS, Scale
from cardiotwin.report.surface import as_mesh, drawn_surface, standard_views


@pytest.fixture(scope="module")
def surface(example_twin):
    return drawn_surface(example_twin.mesh, example_twin.heart.wall.grid.radius_mm, 8000)


def area_mm2(mesh):
    return triangle_areas(mesh.points_mm, mesh.triangles).sum()


@pytest.mark.parametrize("resolution", [12, 320])
def test_the_drawn_surface_is_neither_too_coarse_nor_too_fine(resolution):
    sphere = pv.Sphere(radius=40, theta_resolution=resolution, phi_resolution=resolution)
    drawn = drawn_surface(as_mesh(sphere), 40, 8000)
    corners = drawn.points_mm[drawn.triangles]
    assert len(corners) < 16_000 and np.linalg.norm(corners[:, 0] - corners[:, 1], axis=1).max() < 4.5
    assert abs(pv.PolyData(drawn.points_mm).compute_implicit_distance(sphere)["implicit_distance"]).max() < 0.2
    assert area_mm2(drawn) == pytest.approx(sphere.area, rel=0.01)


def test_the_steps_of_a_voxel_mesh_are_smoothed_but_stay_in_place(example_twin):
    wall = example_twin.heart.wall
    stepped = Mesh.from_arrays(*wall.tetrahedra())
    drawn = drawn_surface(stepped, wall.grid.radius_mm, 100_000)
    assert area_mm2(drawn) < 0.85 * area_mm2(stepped)
    assert KDTree(stepped.points_mm).query(drawn.points_mm)[0].max() < wall.grid.spacing_mm


def test_no_view_is_a_mirror_image(example_twin):
    views = standard_views(example_twin.study.view_axes, 2)
    assert [np.linalg.det(axes) for axes in views.values()] == pytest.approx([1] * 6)
    wall, right = example_twin.heart.wall, example_twin.heart.coordinates.right
    to_right_mm = np.subtract(*(wall.grid.to_mm(wall.voxels[side]).mean(axis=0) for side in (right, ~right)))
    assert views["Anterior"][0] @ to_right_mm < 0 and views["Apex"][0] @ to_right_mm < 0
    assert views["RV side"][1] @ to_right_mm < 0 < views["LV side"][1] @ to_right_mm


@pytest.mark.parametrize("view", ["Anterior", "Base"])
def test_a_cut_shows_as_much_muscle_as_the_plane_meets(example_twin, surface, view):
    axes = standard_views(example_twin.study.view_axes, 2)[view]
    cut = cutting.cut(surface, example_twin.heart.wall, axes, 0.5)
    depths_mm, whole_mm = cut.points_mm @ axes[1], surface.points_mm @ axes[1]
    level_mm = (whole_mm.min() + whole_mm.max()) / 2
    face = replace(cut, triangles=cut.triangles[(depths_mm[cut.triangles] < level_mm + 1e-3).all(axis=1)])
    # By the divergence theorem, the face closes what is left: their areas cancel when seen along the cut.
    a, b, c = cut.points_mm[cut.triangles[(depths_mm[cut.triangles] >= level_mm + 1e-3).any(axis=1)].T]
    assert depths_mm.min() == pytest.approx(level_mm, abs=1e-3)
    assert area_mm2(face) == pytest.approx(abs(np.cross(b - a, c - a).sum(axis=0) @ axes[1]) / 2, rel=0.12)


def test_a_deceleration_zone_is_where_three_eighths_of_a_beat_pass_within_a_centimetre():
    sheet = as_mesh(pv.Plane(i_size=100, j_size=30, i_resolution=100, j_resolution=30))
    x_mm = sheet.points_mm[:, 0]
    lat_ms = x_mm + 60.0 * (x_mm > 0)  # 20 ms across any such disc, and 60 more across a line of block
    assert np.array_equal(crowding(sheet, lat_ms, 160, 40) > 0, (x_mm > -9.5) & (x_mm < 10.5))
    assert (crowding(sheet, lat_ms, 220, 40) < 0).all()
    assert (crowding(sheet, x_mm, 25, 40) < 0).all()  # 1 m/s is not slow, however brief the beat
    assert (crowding(sheet, np.where(abs(x_mm) < 2, np.nan, lat_ms), 160, 40) < 0).all()


def test_an_electrode_colours_only_its_own_side_of_a_thin_wall():
    outer, inner = (pv.Sphere(radius=mm, theta_resolution=50, phi_resolution=50) for mm in (30, 27))
    wall = as_mesh(outer.append_polydata(inner.flip_faces()))
    points_mm = np.random.default_rng(0).permutation(outer.points)[:300]
    values = spreading.over_surface(wall, wall, points_mm, points_mm[:, 0])
    outside = np.linalg.norm(wall.points_mm, axis=1) > 29
    assert np.isnan(values[~outside]).all() and abs(values - wall.points_mm[:, 0])[outside].mean() < 1


def test_a_beat_has_the_figures_of_a_plan_whatever_is_cut_away(example_twin, surface):
    first_mm, second_mm = example_twin.study.sites_mm[:2]
    sites = Firing((Site(tuple(first_mm)), Site(tuple(second_mm), -30))).sites(example_twin)
    cut = cutting.cut(surface, example_twin.heart.wall, example_twin.study.view_axes, 0.8)
    whole, part = (BeatMaps(Reading(example_twin, shown), sites, Style()) for shown in (surface, cut))
    plan = rank_sites(example_twin, first_mm=first_mm, candidates_mm=second_mm, delays_ms=[-30])
    assert whole.figures_ms == pytest.approx({name: each.value_ms[0] for name, each in plan.figures.items()}, abs=0.1)
    assert [each.scale for each in whole.by_name.values()] == [each.scale for each in part.by_name.values()]


def test_the_bullseye_has_each_segment_in_its_place(example_twin, surface):
    reading = Reading(example_twin, surface)
    drawn = BeatMaps(reading, Firing.usual(example_twin).sites(example_twin), Style()).by_name[ACTIVATION]
    svg = str(charts.bullseye(replace(drawn, in_muscle=reading.segments.segment.astype(float)), reading.segments))
    labels = re.findall(r'translate\((\S+) (\S+)\)"[^>]*>(\d+)<', svg)
    across, down = ({int(label[2]): float(label[axis]) for label in labels} for axis in (0, 1))
    assert sorted(across) == [*range(1, 18)] and across[17] == down[17] == 0
    assert down[1] < down[7] < down[13] < 0 < down[15] < down[10] < down[4]
    assert max(across[2], across[3], across[14]) < 0 < min(across[5], across[6], across[16])


@given(st.lists(st.floats(-2000, 2000) | st.just(np.nan), max_size=40), st.sampled_from([5, 10, 20]))
def test_isochrones_are_whole_bands_from_red_to_purple(times_ms, band_ms):
    scale = Scale.isochrones(np.array(times_ms), CLINICAL, band_ms)
    assert scale.high - scale.low == len(scale.colours) * scale.band and 1 <= len(scale.colours) <= MAX_BANDS
    assert scale.low % band_ms == 0 and not (np.array(times_ms) < scale.low).any()
    assert scale.colours[0] == "#e3170d" and (len(scale.colours) == 1 or scale.colours[-1] == "#a420d8")


def test_a_brief_beat_gets_finer_isochrones():
    assert [Style().scale(np.linspace(0, ms, 100)).band for ms in (25, 50, 200)] == [2, 5, 10]
