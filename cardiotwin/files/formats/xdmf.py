"""XDMF. VTK reads the mesh; a time series is read here, as VTK would build the mesh again for every frame."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.formats.grids import RawMesh
from cardiotwin.files.formats.vtk import read_in_child
from cardiotwin.files.guard import MAX_FILE_BYTES, check_file, check_limit, parsing
from cardiotwin.files.recordings.measurements import Context, Measurements
from cardiotwin.files.recordings.point_arrays import Movie, from_point_arrays, named_arrays, own_points, signal_name

Series = dict[str, list[tuple[float, Element]]]  # by array: its times and data items


def read_mesh(path: Path) -> RawMesh:
    with ExitStack() as stack:
        _datasets(path, _parse(path), stack)
    return RawMesh(read_in_child(path))


def read_recording(path: Path, context: Context) -> Measurements:
    root = _parse(path)
    with ExitStack() as stack:
        datasets = _datasets(path, root, stack)

        def values(item: Element) -> np.ndarray:
            if item.get("Format", "XML") not in ("HDF", "XML") or len(item):
                raise InputError(f"{path}: has data that are not plain HDF5 or XML. Export it again with HDF5 data.")
            stored = datasets[item][()] if item in datasets else (item.text or "").split()
            return np.asarray(stored, float).ravel()

        places = own_points(path, values(root.findall(".//Geometry/DataItem")[0]).reshape(-1, 3), context.mesh)
        series = _node_series(root)
        maps = {name: values(steps[-1][1]) for name, steps in named_arrays(path, series).items()}
        movie = None
        if name := signal_name(path, [name for name, steps in series.items() if len(steps) > 1]):
            steps = series[name]
            check_limit(path, 4 * len(steps) * len(places[0]), MAX_FILE_BYTES, "bytes of frames")
            frames = np.array([values(item).astype(np.float32) for _, item in steps])
            movie = Movie(np.array([time for time, _ in steps]), frames)
    return from_point_arrays(path, context, *places, maps, movie)


def array_names(path: Path) -> tuple[list[str], list[str]]:
    """The scalar point arrays, and those of them that have several frames."""
    series = _node_series(_parse(path))
    return list(series), [name for name, steps in series.items() if len(steps) > 1]


def data_files(path: Path) -> list[Path]:
    return sorted({file for _, file, _ in _heavy_items(path, _parse(path))})


def copy_renamed(path: Path, target: Path, names: dict[Path, str]) -> None:
    """Copies the XDMF file so that it refers to its data files by new names."""
    root = _parse(path)
    for item, file, key in _heavy_items(path, root):
        item.text = f"{names[file]}:{key}"
    ElementTree.register_namespace("xi", "http://www.w3.org/2001/XInclude")
    ElementTree.ElementTree(root).write(target, encoding="utf-8", xml_declaration=True)


def _parse(path: Path) -> Element:
    check_file(path)
    with parsing(path, "an XDMF file"):
        return ElementTree.parse(path).getroot()


def _heavy_items(path: Path, root: Element) -> Iterator[tuple[Element, Path, str]]:
    for item in root.iter("DataItem"):
        if item.get("Format") == "HDF":
            file, _, key = (item.text or "").strip().rpartition(":")
            yield item, path.parent / file, key


def _datasets(path: Path, root: Element, stack: ExitStack) -> dict[Element, Any]:
    import h5py

    opened = cache(lambda file: stack.enter_context(h5py.File(file)))
    datasets = {}
    for item, file, key in _heavy_items(path, root):
        if not file.is_file():
            raise InputError(f"{path}: its data file {file.name} is missing. Copy that file beside it.")
        with parsing(file, f"the HDF5 file of {path.name}"):
            datasets[item] = opened(file)[key]
            check_limit(file, datasets[item].nbytes, MAX_FILE_BYTES, "bytes")
    return datasets


def _node_series(root: Element) -> Series:
    listed: dict[Element, float] = {}  # a collection may list its grids' times in one place
    series: Series = defaultdict(list)
    for grid in root.iter("Grid"):
        if times := grid.findtext("Time[@TimeType='List']/DataItem"):
            listed |= zip(grid.findall("Grid"), map(float, times.split()), strict=True)
        stamp = grid.find("Time[@Value]")
        time = listed.get(grid, 0.0) if stamp is None else float(stamp.attrib["Value"])
        for array in grid.findall("Attribute[DataItem]"):
            if array.get("Center", "Node") == "Node" and array.get("AttributeType", "Scalar") == "Scalar":
                series[array.get("Name", "")].append((time, array.findall("DataItem")[0]))
    return series
