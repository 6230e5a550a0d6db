import meshio
import numpy as np
import pytest
import pyvista as pv
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from cardiotwin.errors import InputError
from cardiotwin.files import MM_PER_UNIT, Mesh, read_mesh, write_mesh

CUP_MM3 = 60 * 60 * 70 - 40 * 40 * 60
CUP_MM2 = 2 * 60 * 60 + 4 * 60 * 70 + 4 * 40 * 60


def enclosed_mm3(mesh):
    return np.linalg.det(mesh.points_mm[mesh.triangles]).sum() / 6


def assert_is_cup(mesh):
    """No face from inside the wall is on the surface, and the surface faces outwards."""
    assert pv.PolyData.from_regular_faces(mesh.points_mm, mesh.triangles).area == pytest.approx(CUP_MM2)
    assert enclosed_mm3(mesh) == pytest.approx(CUP_MM3)


def save(path, points, cells, binary=True):
    """Writes a mesh with other software than ours."""
    kind = "tetra" if cells.shape[1] == 4 else "triangle"
    if path.suffix == ".node":
        for file, rows, header in ((path, points, "3 0 0"), (path.with_suffix(".ele"), cells + 1, "4 0")):
            numbered = np.column_stack([np.arange(len(rows)) + 1, rows])
            np.savetxt(file, numbered, "%g", "\t", header=f"{len(rows)} {header}", footer="# end", comments="")
    elif path.suffix == ".pts":
        np.savetxt(path, points)
        np.savetxt(path.with_suffix(".fac"), cells + 1, "%d")
    elif path.suffix == ".mat":
        savemat(path, {"geom": {"node": points.T, "tet" if kind == "tetra" else "face": cells.T + 1}})
    elif path.suffix in (".msh", ".xdmf", ".obj"):
        meshio.write(path, meshio.Mesh(points, [(kind, cells)]), "gmsh" if path.suffix == ".msh" else None)
    elif kind == "tetra":
        pv.UnstructuredGrid({pv.CellType.TETRA: cells}, points).save(path, binary=binary)
    else:
        pv.PolyData.from_regular_faces(points, cells).save(path, binary=binary)
    return path


def reread(grid, tmp_path, **options):
    grid.save(tmp_path / "heart.vtu")
    return read_mesh(tmp_path / "heart.vtu", **options)


@pytest.mark.parametrize("suffix", [".vtu", ".vtk", ".msh", ".xdmf", ".node", ".mat"])
def test_volume_formats(tmp_path, mesh, suffix):
    path = save(tmp_path / f"cœur 1{suffix}", mesh.points_mm, mesh.tets)
    read = read_mesh(path.rename(path.with_suffix(suffix.upper())))
    assert_array_equal(read.points_mm, mesh.points_mm)
    assert_array_equal(read.tets, mesh.tets)
    assert_is_cup(read)


@pytest.mark.parametrize("suffix", [".vtp", ".vtk", ".ply", ".obj", ".stl", ".pts", ".mat"])
def test_surface_formats(tmp_path, mesh, suffix):
    read = read_mesh(save(tmp_path / f"heart{suffix}", mesh.points_mm, mesh.triangles))
    assert read.tets.shape == (0, 4)
    assert_array_equal(read.points_mm[read.triangles], mesh.points_mm[mesh.triangles])
    if suffix != ".stl":  # which has no node numbers
        assert_array_equal(read.triangles, mesh.triangles)


@pytest.mark.parametrize(
    "name", ["a.vtu", "a.vtk", "text.vtk", "a.msh", "a.xdmf", "a.node", "a.mat", "a.ply", "text.ply", "a.stl", "a.obj"]
)
def test_truncated_files_are_refused_quietly(tmp_path, mesh, capfd, name):
    cells = mesh.triangles if name.endswith(("ply", "stl", "obj")) else mesh.tets
    path = save(tmp_path / name, mesh.points_mm, cells, binary="text" not in name)
    whole = path.read_bytes()
    capfd.readouterr()
    for share in (0, 0.1, 0.8):
        path.write_bytes(whole[: int(share * len(whole))].rstrip())
        with pytest.raises(InputError, match=rf"{name}.*(truncated|empty)"):
            read_mesh(path)
    assert capfd.readouterr() == ("", "")


def test_obj_keeps_its_node_order_despite_normals(tmp_path):
    text = "v 0 0 0\nv 50 0 0\nv 50 50 0\nv 0 50 0\nvn 0 0 1\nvt 0 0\nf 4/1/1 -4/1/1 2/1/1 3/1/1\n"
    (tmp_path / "a.obj").write_text(text)
    read = read_mesh(tmp_path / "a.obj")
    assert_array_equal(read.points_mm[:, :2], [[0, 0], [50, 0], [50, 50], [0, 50]])
    assert read.triangles.shape == (2, 3)


def test_ten_node_tetgen_models_its_edge_nodes(tmp_path):
    corners = 60 * np.eye(4, 3, -1)
    points = np.vstack([corners, corners[[[2, 3], [0, 3], [0, 1], [1, 2], [1, 3], [0, 2]]].mean(axis=1)])
    np.savetxt(tmp_path / "a.node", np.column_stack([np.arange(10), points]), "%g", header="10 3 0 0", comments="")
    (tmp_path / "a.ele").write_text("1 10 0\n0 0 1 2 3 4 5 6 7 8 9\n")
    read = read_mesh(tmp_path / "a.node")
    assert read.modelled.all()
    assert enclosed_mm3(read) == pytest.approx(60**3 / 6)


def test_unjoined_hexahedra_among_other_cells_keep_their_tags(tmp_path, cup_voxels):
    soup = cup_voxels.separate_cells()
    soup.cell_data["region"] = 1 + (soup.cell_centers().points[:, 0] > 25)
    patch = pv.Triangle(soup.points[:3])
    patch.cell_data["region"] = [7]
    read = reread(pv.merge([patch, soup], merge_points=False), tmp_path)
    assert_is_cup(read)
    assert len(read.points_mm) == soup.n_points + 3 and read.modelled.all()
    assert_array_equal(read.cell_data["region"], 1 + (read.points_mm[read.tets].mean(axis=1)[:, 0] > 25))


@given(seed=st.integers(0, 1000))
def test_untidy_meshes_give_the_same_wall(mesh, seed):
    rng, n = np.random.default_rng(seed), len(mesh.points_mm)
    fragment_and_unused = 100 + 5 * np.eye(5, 3)[[0, 1, 2, 3]], [[900.0, 0, 0]]
    points = np.vstack([mesh.points_mm, mesh.points_mm, *fragment_and_unused])
    tets = rng.permuted(mesh.tets + n * rng.integers(2, size=mesh.tets.shape), axis=1)
    read = Mesh.from_arrays(points, np.vstack([tets, tets[:5], [[0, n, 1, 2]], [2 * n + np.arange(4)]]))
    assert_is_cup(read)
    assert_array_equal(np.sort(read.tets), np.sort(mesh.tets))
    assert_array_equal(read.modelled, np.arange(len(points)) < 2 * n)
    assert "stray" in read.notes[0]


@pytest.mark.parametrize("unit", MM_PER_UNIT)
def test_unit_follows_from_size_in_any_pose(tmp_path, cup, unit):
    points_mm = Rotation.random(rng=1).apply(cup.points) + 500
    cup.points = points_mm / MM_PER_UNIT[unit]
    read = reread(cup, tmp_path)
    assert_allclose(read.points_mm, points_mm)
    assert f"in {unit}:" in read.notes[0]


def test_a_rats_heart_needs_its_unit(tmp_path, cup):
    cup.points *= 0.18
    with pytest.raises(InputError, match=r"in doubt.*patient\.toml.*--unit"):
        reread(cup, tmp_path)
    assert_array_equal(reread(cup, tmp_path, unit="mm").points_mm, cup.points)


def test_tags_of_ventricles_pass_but_a_whole_heart_needs_regions(tmp_path, cup):
    for n_tags in (2, 5):
        cup.cell_data["elemTag"] = np.arange(cup.n_cells) * n_tags // cup.n_cells
        assert_is_cup(reread(cup, tmp_path))
    lid = pv.ImageData(dimensions=(7, 7, 2), spacing=(10, 10, 10), origin=(-5, -5, 65)).triangulate()
    lid.cell_data["elemTag"] = np.full(lid.n_cells, 9)
    whole = cup.merge(lid)
    with pytest.raises(InputError, match=r"whole heart.*9 \(19%\).*regions"):
        reread(whole, tmp_path)
    with pytest.raises(InputError, match=r"\[1, 8\].*has 0, 1, 2, 3, 4, 9"):
        reread(whole, tmp_path, regions=[1, 8])
    read = reread(whole, tmp_path, regions=range(5))
    assert_is_cup(read)
    assert read.modelled.sum() == cup.n_points < len(read.modelled)


def test_two_tags_on_something_larger_than_ventricles_need_regions(tmp_path, cup):
    whole = cup.merge(cup.translate((0, 0, 70)))
    whole.cell_data["region"] = whole.cell_centers().points[:, 2] > 65
    with pytest.raises(InputError, match="whole heart"):
        reread(whole, tmp_path)


def test_gmsh_regions_are_the_physical_tags_of_its_volume(tmp_path):
    nodes = ["10 0 0 0", "20 60 0 0", "30 0 60 0", "40 0 0 60", "50 0 0 -60"]
    elements = ["1 2 2 7 1 10 20 30", "2 4 2 7 2 10 20 30 40", "3 4 2 8 7 10 20 30 50"]
    lines = ["$MeshFormat", "2.2 0 8", "$EndMeshFormat", "$Nodes", "5", *nodes, "$EndNodes"]
    (tmp_path / "a.msh").write_text("\n".join([*lines, "$Elements", "3", *elements, "$EndElements", ""]))
    assert_array_equal(read_mesh(tmp_path / "a.msh", regions=[7]).tets, [[0, 1, 2, 3]])


def test_bad_nodes_are_refused(tmp_path, mesh):
    with pytest.raises(InputError, match="out of range"):
        read_mesh(save(tmp_path / "a.node", mesh.points_mm[:-1], mesh.tets))
    points = mesh.points_mm.copy()
    points[7, 1] = np.nan
    with pytest.raises(InputError, match="node 7 has a NaN"):
        read_mesh(save(tmp_path / "a.vtu", points, mesh.tets))


@pytest.mark.parametrize(
    ("name", "text"), [("a.node", "99000000 3 0 0\n"), ("a.vtk", "# vtk DataFile\nPOINTS 99000000 float\n")]
)
def test_oversized_meshes_are_refused_by_their_header(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="99,000,000 nodes, above the limit"):
        read_mesh(tmp_path / name)


@given(mm_per_unit=st.sampled_from(list(MM_PER_UNIT.values())), scale=st.floats(0.01, 3), volume=st.booleans())
def test_written_mesh_reads_back_the_same(tmp_path_factory, mesh, mm_per_unit, scale, volume):
    points = np.vstack([mesh.points_mm, [[1, 2, 3]], mesh.points_mm[:2]]) * scale / mm_per_unit
    cells = mesh.tets if volume else mesh.triangles
    source = Mesh.from_arrays(points * mm_per_unit, cells, mm_per_unit=mm_per_unit, point_data={"Doe": points})
    path = tmp_path_factory.mktemp("out") / "tissue.vtu"
    write_mesh(path, source, {"fibre": points, "kept": source.modelled})
    read = read_mesh(path)
    for name in ("points_mm", "tets", "triangles", "modelled", "mm_per_unit"):
        assert_array_equal(getattr(read, name), getattr(source, name))
    assert_array_equal(read.point_data["fibre"], np.where(source.modelled[:, None], points, np.nan))
    assert_allclose(meshio.read(path).points, points)
    assert b"Doe" not in path.read_bytes()


def test_stored_surface_is_not_trusted_after_editing(tmp_path, mesh):
    write_mesh(tmp_path / "ours.vtu", mesh)
    ours = pv.read(tmp_path / "ours.vtu")
    half = pv.UnstructuredGrid({pv.CellType.TETRA: mesh.tets[mesh.points_mm[mesh.tets, 0].max(1) <= 25]}, ours.points)
    half.field_data.update(ours.field_data)
    assert enclosed_mm3(reread(half, tmp_path)) == pytest.approx(CUP_MM3 / 2)


@pytest.mark.parametrize(
    ("name", "options", "counts"),
    [
        ("cobiveco-geo1/heart.vtp", {}, (24991, 24991, 49978, 1)),
        ("fallot/biven_surface.vtk", {}, (37483, 37483, 74962, 1)),
        ("kit-four-chamber/heartT4.node", {"regions": [30, 31]}, (32505, 19721, 77797, 1)),
        ("pignn-lv/sim_output.xdmf", {}, (1570, 1570, 6176, 10)),
        ("chaste-ucsd/UCSD_heart_decimated_173nodes.node", {"unit": "cm"}, (173, 172, 610, 10)),
        ("map3d/490sock.pts", {}, (490, 490, 939, 1)),
        ("utah-sock/epigeom490corrected.mat", {}, (490, 490, 939, 1)),
        ("carto-oc59/OC59_MV_only.mesh", {}, (3973, 3973 - 187, 7481, 1)),
        ("carto-openep/2-Map.mesh", {}, (2916, 2916, 5828, 1)),
        ("carto-openep/3-Map.mesh", {}, (2083, 2083, 4162, 1)),
        ("opencarp-atrium/LA_1.pts", {}, (12639, 12639, 24854, 1)),
    ],
)
def test_real_meshes(shared, name, options, counts):
    read = read_mesh(shared / "data" / name, **options)
    assert (len(read.points_mm), read.modelled.sum(), len(read.cells), read.mm_per_unit) == counts


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("kit-four-chamber/heartT4.node", "whole heart"),
        ("chaste-ucsd/UCSD_heart_decimated_173nodes.node", "unit in doubt"),
        ("map3d/cool1-atdr-run1.mat", "holds 0 geometries"),
        ("map3d/490sock.mat", "unsigned bytes.*save -v7"),
    ],
)
def test_real_meshes_that_are_refused(shared, name, cause):
    with pytest.raises(InputError, match=cause):
        read_mesh(shared / "data" / name)
