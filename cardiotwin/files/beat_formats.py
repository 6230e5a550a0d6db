"""One writer per output format, each reading the spooled beats a frame at a time, and giving its files."""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement
from zipfile import ZipFile

import numpy as np

from cardiotwin.files.atomic import atomic_file, atomic_files, link_or_copy
from cardiotwin.files.beats import BeatWriter, heavy_data_path
from cardiotwin.files.folders import folded
from cardiotwin.files.guard import head
from cardiotwin.files.meshes.vtu import printable, write_mesh


def _distinct(labels: Sequence[str]) -> Sequence[str]:
    """Numbers the labels if making them safe has made two alike."""
    if len(set(map(folded, labels))) == len(labels):
        return labels
    return [f"{number}_{label}" for number, label in enumerate(labels, 1)]


def _array_labels(beats: BeatWriter) -> Sequence[str]:
    return _distinct([printable(name) for name in beats.names])


def _named_maps(beats: BeatWriter) -> Iterator[tuple[str, np.ndarray]]:
    for key in beats.map_keys:
        for beat, label in enumerate(_array_labels(beats)):
            yield f"{key}_{label}", beats.stored_map(beat, key)


def _write_vtu(path: Path, beats: BeatWriter) -> list[Path]:
    write_mesh(path, beats.mesh, _named_maps(beats))
    return [path]


def _write_npz(path: Path, beats: BeatWriter) -> list[Path]:
    n_beats, n_frames, n_nodes = len(beats.names), max(beats.frame_counts), len(beats.mesh.points_mm)
    small = {"beat_names": beats.names, **beats.extras}
    with atomic_file(path) as temporary, ZipFile(temporary, "w") as archive:

        def stream(key: str, shape: tuple[int, ...], rows: Iterable[np.ndarray]) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
                file.writelines(row.tobytes() for row in rows)

        for key in beats.map_keys:
            stream(key, (n_beats, n_nodes), (beats.stored_map(beat, key) for beat in range(n_beats)))
        if beats.frame_ms:
            frames = (frame for beat in range(n_beats) for frame in beats.stored_frames(beat, n_frames))
            stream("potential_mv", (n_beats, n_frames, n_nodes), frames)
            small["time_ms"] = np.arange(n_frames) * float(beats.frame_ms)
        for key, value in small.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(value), allow_pickle=False)
    return [path]


def _write_igb(path: Path, beats: BeatWriter) -> list[Path]:
    """A file per beat: its movie, or its activation map as one frame."""
    labels = _distinct([re.sub(r"[^\w-]+", "_", name)[:40] for name in beats.names])
    paths = [path] if len(labels) == 1 else [path.with_stem(f"{path.stem}_{label}") for label in labels]
    with atomic_files(paths) as temporaries:
        for beat, temporary in enumerate(temporaries):
            count, step_ms = beats.frame_counts[beat] or 1, beats.frame_ms or 1
            frames = beats.stored_frames(beat, count) if beats.frame_ms else [beats.stored_map(beat, "lat_ms")]
            header = (
                f"x:{len(beats.mesh.points_mm)} y:1 z:1 t:{count} type:float systeme:little_endian\r\n"
                f"org_t:0 inc_t:{step_ms:.9g} dim_t:{(count - 1) * step_ms:.9g}\r\n"
                f"unites_t:ms unites:{'mV' if beats.frame_ms else 'ms'} facteur:1 zero:0\r\n"
            )
            with temporary.open("wb") as file:
                file.write(header.ljust(1021).encode() + b"\r\n\f")
                file.writelines(frame.tobytes() for frame in frames)
    return paths


def _write_xdmf(path: Path, beats: BeatWriter) -> list[Path]:
    """Two files cannot be replaced at once, so in between the .xdmf refers to the new data under a passing name."""
    heavy = heavy_data_path(path)
    passing = heavy.with_stem(f"{heavy.stem}-{secrets.token_hex(4)}")
    try:
        with atomic_files([passing, path, heavy, path]) as (data, interim_text, same_data, text):
            root = _store_series(data, beats)
            link_or_copy(data, same_data)
            keys = {item: item.text for item in root.iter("DataItem")}
            for file, name in (interim_text, passing.name), (text, heavy.name):
                for item, key in keys.items():
                    item.text = f"{name}:/{key}"
                ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)
    finally:
        if passing.exists() and not (path.exists() and passing.name.encode()[-12:] in head(path)):
            passing.unlink()
    return [path, heavy]


def _store_series(data: Path, beats: BeatWriter) -> Element:
    """One time series, with each beat's movie and maps as point arrays. Its data items hold their bare keys."""
    import h5py

    mesh, n_frames = beats.mesh, max(beats.frame_counts)
    # Given a Python file, h5py reports a full disk as an OSError like any other.
    with data.open("wb+") as file, h5py.File(file, "w") as store:

        def stored(parent: Element, key: str, values: np.ndarray) -> Element:
            store[key] = values
            kind, shape = "Float" if values.dtype.kind == "f" else "Int", " ".join(map(str, values.shape))
            layout = {"DataType": kind, "Precision": str(values.itemsize), "Dimensions": shape, "Format": "HDF"}
            SubElement(parent, "DataItem", layout).text = key
            return parent

        def attribute(name: str, key: str, values: np.ndarray) -> Element:
            return stored(Element("Attribute", Name=name, AttributeType="Scalar", Center="Node"), key, values)

        kind = "Tetrahedron" if len(mesh.tets) else "Triangle"
        constant = [
            stored(Element("Topology", TopologyType=kind, NumberOfElements=str(len(mesh.cells))), "cells", mesh.cells),
            stored(Element("Geometry", GeometryType="XYZ"), "points", mesh.points_mm / mesh.mm_per_unit),
            *(attribute(name, f"maps/{index}", values) for index, (name, values) in enumerate(_named_maps(beats))),
        ]
        root = Element("Xdmf", Version="3.0")
        series = SubElement(SubElement(root, "Domain"), "Grid", GridType="Collection", CollectionType="Temporal")
        for index in range(n_frames or 1):
            grid = SubElement(series, "Grid", Name="heart", GridType="Uniform")
            grid.extend([Element("Time", Value=f"{index * (beats.frame_ms or 0):.9g}"), *constant])
        for beat, label in enumerate(_array_labels(beats) if n_frames else ()):
            for index, frame in enumerate(beats.stored_frames(beat, n_frames)):
                series[index].append(attribute(f"potential_mv_{label}", f"potential_mv/{beat}/{index}", frame))
    return root


WRITERS = {".npz": _write_npz, ".vtu": _write_vtu, ".xdmf": _write_xdmf, ".igb": _write_igb}
