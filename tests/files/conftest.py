import contextlib
import shutil
from types import SimpleNamespace

import h5py
import meshio
import numpy as np
import openpyxl
import pytest
import pyvista as pv
from scipy.io import savemat
from scipy.special import expit

from cardiotwin.files import Mesh, Recording, write_patient


@pytest.fixture(scope="session")
def cup_voxels():
    """A 60 x 60 x 70 mm cup with a 10 mm wall, whose origin lies in the wall."""
    block = pv.ImageData(dimensions=(7, 7, 8), spacing=(10, 10, 10), origin=(-5, -5, -5))
    centres = block.cell_centers().points
    cavity = ((centres[:, :2] > 5) & (centres[:, :2] < 45)).all(axis=1) & (centres[:, 2] > 5)
    cup = block.extract_cells(~cavity)
    cup.clear_data()
    cup.points = cup.points.astype(float)
    return cup


@pytest.fixture
def cup(cup_voxels):
    return cup_voxels.triangulate().copy()


@pytest.fixture(scope="session")
def mesh(cup_voxels):
    grid = cup_voxels.triangulate()
    return Mesh.from_arrays(grid.points, grid.cell_connectivity.reshape(-1, 4))


@pytest.fixture
def recordings(mesh):
    points_mm = mesh.points_mm[::9] + 0.25
    return [
        Recording(name, site_mm, points_mm, np.linalg.norm(points_mm - site_mm, axis=1).round(2), True)
        for name, site_mm in (("apex", mesh.points_mm[3]), ("base", mesh.points_mm[-3]))
    ]


@pytest.fixture
def folder(tmp_path, mesh, recordings):
    """A clean patient folder, for tests to spoil."""
    write_patient(tmp_path / "Pätient 1", mesh, recordings)
    return tmp_path / "Pätient 1"


NAME = "Jane Doe"  # planted wherever a format has room for text


def carto_mesh(points, triangles, lat_ms, scar=None):
    """With a hidden triangle, an inactive vertex, and the quirks of real exports."""
    vertices = [f"{i} = {x} {y} {z} 0 0 1 0" for i, (x, y, z) in enumerate(points)] + [
        f"{len(points)} = 9 9 9 0 0 1 -1000000"
    ]
    faces = [f"{i} = {a} {b} {c} 0 0 1 0" for i, (a, b, c) in enumerate(triangles)]
    faces.append(f"{len(triangles)} = 0 100 200 0 0 1 -4")
    colours = [f"{i} = 3.0 1.5 {time} -10000 -10000" for i, time in enumerate([*lat_ms, -10000])]
    flags = [] if scar is None else [f"{i} = {int(flag)} 0" for i, flag in enumerate([*scar, 0])]
    lines = ["#TriangulatedMeshVersion2.0", "[GeneralAttributes]", f"MeshName = {NAME}"]
    lines += [f"NumVertex = {len(vertices)}", f"NumTriangle = {len(faces)}", "ColorsNames = Unipolar Bipolar LAT µBi"]
    lines += ["", "[VerticesSection]", "; X Y Z", *vertices, "[TrianglesSection]", *faces, "[VerticesColorsSection]"]
    lines += ["; Unipolar µBi[ColorsScaleSection]", *colours, "[VerticesAttributesSection]", "; Scar EML", *flags, ""]
    return "\r\n".join(lines).encode("latin-1")


def write_v73(path, variables):
    """As MATLAB lays out HDF5: axes reversed, text as UTF-16, and arrays of structs as references."""

    def store(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for key, item in value.items():
                store(node, key, item)
        elif isinstance(value, list):
            node, kind, hidden = group.create_group(name), "struct", group.file.require_group("#refs#")
            for key in value[0]:
                references = [[store(hidden, f"r{len(hidden)}", item[key]).ref] for item in value]
                node.create_dataset(key, data=references, dtype=h5py.ref_dtype)
        elif isinstance(value, str):
            node, kind = group.create_dataset(name, data=np.array([[ord(c)] for c in value], "u2")), "char"
        else:
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T.astype(float)), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            store(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def igb(frames, dtype="<f4", **header):
    kind = {"f4": "float", "f8": "double", "i2": "short"}[dtype[1:]]
    order = "little_endian" if dtype[0] == "<" else "big_endian"
    header = {"x": frames.shape[1], "y": 1, "z": 1, "t": len(frames), "type": kind, "systeme": order} | header
    text = " ".join(f"{key}:{value}" for key, value in header.items()) + f"\r\n# {NAME}"
    return text.ljust(1023).encode() + b"\f" + frames.astype(dtype).tobytes()


def potentials(time_ms, lat_ms):
    """Crossing -30 mV at `lat_ms`, and -70 mV 250 ms later."""
    since_ms = time_ms[:, None] - lat_ms
    return -80 + 100 * expit(since_ms / 4) * expit((250 - since_ms) / 10 - np.log(9))


def electrograms(time_ms, lat_ms):
    """The far field less the local action potential: falling fastest at `lat_ms`, and rising 230 ms later."""
    since_ms = time_ms[:, None] - lat_ms
    local = expit(since_ms / 1.5) * expit((230 - since_ms) / 10)
    far = expit((time_ms - np.median(lat_ms)) / 12) * expit((230 + np.median(lat_ms) - time_ms) / 20)
    return 25 * (far[:, None] - local)


@pytest.fixture(scope="session")
def writers():
    """Other software's formats, written from their published layouts."""
    functions = carto_mesh, write_v73, igb, potentials, electrograms
    return SimpleNamespace(**{function.__name__: function for function in functions})


@pytest.fixture(scope="session")
def beat(mesh):
    """A beat from one corner of the cup, at every node."""
    return SimpleNamespace(
        site_mm=mesh.points_mm[0], lat_ms=(30 + 1.25 * np.hypot.reduce(mesh.points_mm + 5, 1)).round(3)
    )


@pytest.fixture(scope="session")
def labs(tmp_path_factory, mesh, beat):
    """That beat as a patient folder in each family of formats. Copy one before changing it."""
    root, points, lat_ms, folders = tmp_path_factory.mktemp("labs") / NAME, mesh.points_mm, beat.lat_ms, {}

    def lab(name, unit_mm=1.0, own_mesh=True):
        folder = folders[name] = root / name
        (folder / "recordings").mkdir(parents=True)
        x, y, z = beat.site_mm / unit_mm
        (folder / "pacing.csv").write_text(f"recording,x,y,z\nmap,{x},{y},{z}\n")
        if not own_mesh:
            grid.save(folder / f"{NAME}.vtu")
        return folder

    grid = pv.UnstructuredGrid({pv.CellType.TETRA: mesh.tets}, points)
    grid.field_data["patient"], grid.point_data[NAME] = [NAME], lat_ms
    for name in "carto-mesh", "carto-points":
        (lab(name) / f"{NAME}.mesh").write_bytes(carto_mesh(points, mesh.triangles, lat_ms))
        (folders[name] / "recordings/map.mesh").write_bytes(carto_mesh(points, mesh.triangles, lat_ms))
    rows = [
        f"P\t{i}\t{i + 1}\t0\t{x}\t{y}\t{z}\t0\t0\t0\t3\t1.5\t{lat_ms[i]}\t99\t0" for i, (x, y, z) in enumerate(points)
    ]
    (folders["carto-points"] / "recordings/map_car.txt").write_text("\r\n".join([f"VERSION_5_0 {NAME}", *rows, ""]))
    (folders["carto-points"] / "recordings/map_P1_Point_Export.xml").write_text(
        f'<Point ID="1" Patient="{NAME}"><Annotations Reference_Annotation="2000" Map_Annotation="2030"/>'
        '<WOI From="-20" To="180"/></Point>'
    )

    frames_ms, samples_ms = np.arange(0.0, 450, 5), np.arange(1.0, 501)
    for name in "opencarp-dat", "opencarp-events", "opencarp-igb":
        base = lab(name, 0.001) / NAME
        np.savetxt(base.with_suffix(".pts"), 1000 * points, "%g", header=str(len(points)), comments="")
        np.savetxt(base.with_suffix(".elem"), mesh.tets, "Tt %d %d %d %d 1", header=str(len(mesh.tets)), comments="")
        base.with_suffix(".lon").write_text("1\n" + "1 0 0\n" * len(mesh.tets))
    np.savetxt(folders["opencarp-dat"] / "recordings/map.dat", lat_ms, "%g")
    (folders["opencarp-dat"] / "recordings/map.vtx").write_text("1\nintra\n0\n")
    events = [(node, lat_ms[node] + start) for start in (0, 600) for node in lat_ms.argsort()]
    np.savetxt(folders["opencarp-events"] / "recordings/map.dat", events, "%d\t%g")
    (folders["opencarp-igb"] / "recordings/map.igb").write_bytes(igb(potentials(frames_ms, lat_ms), inc_t=5))

    annotations = {"mapAnnot": 4000 + 2 * lat_ms, "referenceAnnot": np.full(len(points), 4000.0)}
    electric = {"egmX": points, "annotations": annotations | {"woi": np.tile([0, 400], (len(points), 1))}}
    electric |= {"sampleFrequency": 2000, "voltages": {"bipolar": np.full(len(points), 1.5)}}
    surface = {"triRep": {"X": points, "Triangulation": mesh.triangles + 1}}
    case = {"userdata": {"surface": surface, "electric": electric, "cartoFolder": NAME}}
    geometry = {"geom": {"node": points.T, "face": mesh.triangles.T + 1}}
    signals = {"potvals": 1000 * electrograms(samples_ms, lat_ms).T, "unit": "uV", "label": NAME}
    fiducials = [{"type": 2, "value": 10}, {"type": 10, "value": lat_ms}, {"type": 13, "value": lat_ms + 230}]
    for version, save in ("v5", savemat), ("v73", write_v73):
        save(lab(f"openep-{version}") / f"{NAME}.mat", case)
        shutil.copy(root / f"openep-{version}/{NAME}.mat", root / f"openep-{version}/recordings/map.mat")
        for name, more in ("electrograms", {}), ("fids", {"fids": fiducials, "potvals": np.zeros((len(points), 9))}):
            save(lab(f"{name}-{version}") / f"{NAME}.mat", geometry)
            save(folders[f"{name}-{version}"] / "recordings/map.mat", {"ts": signals | more})

    cloud = pv.PolyData(points[::-1])
    cloud["LAT (ms)"], cloud["Bipolar"], cloud[NAME] = lat_ms[::-1], np.full(len(points), 1.5), lat_ms
    cloud.save(lab("vtk", own_mesh=False) / "recordings/map.vtp")
    with (
        contextlib.chdir(lab("xdmf", own_mesh=False) / "recordings"),  # where meshio puts its .h5
        meshio.xdmf.TimeSeriesWriter("map.xdmf") as series,
    ):
        series.write_points_cells(points, [("tetra", mesh.tets)])
        for time_ms, frame in zip(frames_ms, potentials(frames_ms, lat_ms), strict=True):
            series.write_data(time_ms, point_data={"Vm": frame, "gate": 0 * frame})
    archive = lab("npz", own_mesh=False) / "recordings/map.npz"
    np.savez(archive, electrogram_mv=electrograms(samples_ms, lat_ms), time_ms=samples_ms)
    table = [
        ["X", "Y", "Z", "LAT (ms)", "Bipolar (uV)"],
        *np.column_stack([points, lat_ms, 0 * lat_ms + 1500]).tolist(),
    ]
    text = "\n".join(";".join(map(str, row)).replace(".", ",") for row in [[NAME], *table])
    (lab("csv", own_mesh=False) / "recordings/map.csv").write_text(text)
    book = openpyxl.Workbook()
    book.active.append(["Notes on", NAME])
    sheet = book.create_sheet(NAME)
    for row in [[NAME], [], *table]:
        sheet.append(row)
    book.save(lab("xlsx", own_mesh=False) / "recordings/map.xlsx")
    return folders


@pytest.fixture(
    params=[
        *("carto-mesh", "carto-points", "opencarp-dat", "opencarp-events", "opencarp-igb", "openep-v5", "openep-v73"),
        *("electrograms-v5", "electrograms-v73", "fids-v5", "fids-v73", "vtk", "xdmf", "npz", "csv", "xlsx"),
    ]
)
def each_lab(request, labs):
    return labs[request.param]


@pytest.fixture
def copy_of(labs, tmp_path):
    return lambda name: shutil.copytree(labs[name], tmp_path / name)
