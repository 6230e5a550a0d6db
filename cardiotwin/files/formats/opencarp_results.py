"""openCARP's results: activation times in .dat, and movies or maps in .igb."""

import re
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from cardiotwin.errors import InputError
from cardiotwin.files.formats.opencarp import check_nodes
from cardiotwin.files.guard import head
from cardiotwin.files.recordings.measurements import Context, Measurements
from cardiotwin.files.recordings.point_arrays import Movie, from_point_arrays, mesh_nodes
from cardiotwin.files.tables.table import MISSING_CODE, MS_PER_UNIT

_IGB_HEADER_BYTES = 1024
_IGB_TYPES = {"byte": "u1", "char": "i1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_IGB_TYPES |= {"float": "f4", "double": "f8"}


def holds_times(path: Path) -> bool:
    """openCARP also gives the name .dat to its solvers' statistics, which have titles and many columns."""
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*(\d+[ \t]+)?[-+\d.enNa]+[ \t\r]*\n", head(path)))


def read_activation(path: Path, context: Context) -> Measurements:
    """A time per node, or a `node time` row per event."""
    mesh = context.mesh
    rows = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    if rows.shape[1] == 2:
        check_nodes(path, rows[:, 0], len(mesh.points_mm))
        events = rows[~(rows[:, 1] < context.stimulus_ms)]
        lat_ms = np.full(len(mesh.points_mm), np.nan)
        np.fmin.at(lat_ms, events[:, 0].astype(np.int64), events[:, 1])
        return _with_silent_nodes(path, context, lat_ms, np.isnan(lat_ms))
    if rows.shape[1] != 1:
        raise ValueError(f"it has {rows.shape[1]} columns, not a time per node or rows of `node time`")
    return _from_first_activations(path, context, rows[:, 0])


def read_igb(path: Path, context: Context) -> Measurements:
    """A movie of potentials, or an activation map as one frame."""
    words = head(path)[:_IGB_HEADER_BYTES].decode("latin-1").replace("\0", " ").split()
    header = dict(word.split(":", 1) for word in words if ":" in word)
    if missing := {"x", "y", "type"} - header.keys():
        raise ValueError(f"its header lacks `{min(missing)}`")
    if header["type"] not in _IGB_TYPES:
        raise InputError(f"{path}: holds values of the type '{header['type'][:20]}'. Give one number per node.")
    frame_count, node_count = int(header.get("t", 1)), int(header["x"]) * int(header["y"]) * int(header.get("z", 1))
    order = {"big_endian": ">", "little_endian": "<"}[header.get("systeme", "little_endian")]
    dtype = np.dtype(order + _IGB_TYPES[header["type"]])
    places = mesh_nodes(path, node_count, context.mesh)
    if (held := max(0, path.stat().st_size - _IGB_HEADER_BYTES) // (node_count * dtype.itemsize)) < frame_count:
        raise InputError(
            f"{path}: is truncated: its header promises {frame_count:,} frames but it holds {held:,}. "
            "Copy it again, or finish the simulation."
        )
    frames: np.ndarray = np.memmap(path, dtype, "r", _IGB_HEADER_BYTES, (frame_count, node_count))
    scale, zero = float(header.get("facteur", 1)), float(header.get("zero", 0))
    if (scale, zero) != (1, 0):
        frames = frames.astype(np.float32) * scale + zero
    if frame_count == 1:
        return _from_first_activations(path, context, np.array(frames[0], float))
    ms_per_unit = MS_PER_UNIT.get(header.get("unites_t", "ms").lower(), 1.0)
    step_ms = ms_per_unit * (float(header.get("inc_t", 0)) or float(header.get("dim_t", 0)) / (frame_count - 1))
    step_ms, notes = (step_ms, ()) if step_ms else context.sample_step_ms(None, ".igb")
    time_ms = ms_per_unit * float(header.get("org_t", 0)) + step_ms * np.arange(frame_count)
    return from_point_arrays(path, context, *places, {}, Movie(time_ms, frames), notes)


def _from_first_activations(path: Path, context: Context, lat_ms: np.ndarray) -> Measurements:
    """openCARP gives one negative number to nodes that never activated. Varied negative times are a measured map."""
    negative = (lat_ms < 0) & (lat_ms != MISSING_CODE)
    never = negative & (len(np.unique(lat_ms[negative])) == 1)
    return _with_silent_nodes(path, context, np.where(never, np.nan, lat_ms), never)


def _with_silent_nodes(path: Path, context: Context, lat_ms: np.ndarray, never: np.ndarray) -> Measurements:
    """Nodes that never activated are scar, unless the run ended just as the front was reaching them."""
    points_mm, nodes = mesh_nodes(path, len(lat_ms), context.mesh)
    arrays, notes = {"lat": lat_ms}, []
    live, never = np.isfinite(lat_ms) & (lat_ms != MISSING_CODE), never & context.mesh.modelled
    if live.any() and never.any():
        if not _front_was_stopped(points_mm[live], lat_ms[live], points_mm[never]):
            arrays["scar"] = np.where(never, 1.0, np.where(live, 0.0, np.nan))
            notes.append(f"{path.stem}: took {never.sum()} nodes that never activated as scar.")
        else:
            notes.append(f"{path.stem}: the run seems to have ended before {never.sum()} nodes could activate.")
    return from_point_arrays(path, context, points_mm, nodes, arrays, notes=notes)


def _front_was_stopped(live_mm: np.ndarray, lat_ms: np.ndarray, never_mm: np.ndarray) -> bool:
    """Whether the nodes beside the silent ones activated within two steps from node to node of the very last."""
    tree = KDTree(live_mm, balanced_tree=False)
    border = np.unique(tree.query(never_mm[:: len(never_mm) // 5000 + 1])[1])
    around = tree.query(live_mm[border], [*range(1, min(7, len(live_mm)) + 1)])[1]
    step_ms = np.median(abs(lat_ms[around] - lat_ms[border, None]).max(axis=1))
    return bool(np.median(lat_ms[border]) >= lat_ms.max() - 2 * step_ms)
