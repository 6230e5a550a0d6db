"""cardiotwin's own recordings: tables, and NumPy archives of signals."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.guard import MAX_FILE_BYTES, check_limit, listing, parsing
from cardiotwin.files.placement import table_places
from cardiotwin.files.recordings.measurements import Context, Measurements
from cardiotwin.files.recordings.point_arrays import Movie, from_point_arrays
from cardiotwin.files.recordings.waveforms import rests_like_a_cell
from cardiotwin.files.tables.reader import read_table
from cardiotwin.files.tables.vocabulary import STATUSES, meanings

_SIGNAL_KEYS = ("potential_mv", "electrogram_mv")


def read_times(path: Path, context: Context) -> Measurements:
    table = read_table(path, ("lat", "scar", "repolarization", "bipolar", "rejected", "accepted", "status"))
    if "lat" not in table.columns and context.needs_times:
        raise InputError(f"{path}: has no column `lat_ms`. Give that name to the column of activation times.")
    status = np.array(meanings(table, "status", STATUSES) if "status" in table.columns else [""])
    rejected = (table.flags("rejected") == 1) | (table.flags("accepted") == 0) | (status == "rejected")
    table, status = table.at(~rejected), np.broadcast_to(status, len(rejected))[~rejected]
    lat_ms = np.where(status == "missing", np.nan, table.times_ms("lat"))
    silent = np.where(status == "scar", 1, table.flags("scar"))
    if not np.isnan(silent).all():
        silent[np.isnan(silent) & ~np.isnan(lat_ms)] = 0  # people tag the scar and leave the rest blank
    others = table.times_ms("repolarization"), silent, table.voltages_mv("bipolar")
    count = int(rejected.sum())
    notes = (f"{path.stem}: left out {count} rejected points.",) if count else ()
    return Measurements(*table_places(table, context.mesh), lat_ms, *others, notes, rejected_count=count)


def read_archive(path: Path, context: Context) -> Measurements:
    arrays, mesh = _load_arrays(path), context.mesh
    key = next(key for key in _SIGNAL_KEYS if key in arrays)
    signals_mv, time_ms = arrays[key], arrays["time_ms"].astype(float).ravel()
    points_mm, nodes, counted = mesh.points_mm, np.arange(len(mesh.points_mm)), "nodes in the mesh"
    if "points" in arrays:
        points_mm = np.atleast_2d(arrays["points"]).astype(float) * mesh.mm_per_unit
        nodes, counted = np.full(len(points_mm), -1), "`points`"
    if points_mm.shape[1:] != (3,) or not points_mm.size or not np.isfinite(points_mm).all():
        raise InputError(f"{path}: `points` has NaN or the wrong shape, {points_mm.shape}. Save finite [point, 3].")
    if signals_mv.ndim == 3 and len(signals_mv) == 1:  # a single beat, as `simulate` writes it
        signals_mv = signals_mv[0]
    if signals_mv.shape != (len(time_ms), len(points_mm)):
        raise InputError(
            f"{path}: `{key}` has shape {signals_mv.shape}, but there are {len(time_ms)} times and "
            f"{len(points_mm)} {counted}. Save one beat as [time, point], with `points` unless they are the nodes."
        )
    if key == "potential_mv" and not rests_like_a_cell(signals_mv):
        raise InputError(
            f"{path}: `potential_mv` does not rest near -80 mV. Give transmembrane potentials in mV, or name "
            "unipolar electrograms `electrogram_mv`."
        )
    stored = {"lat": arrays["lat_ms"].ravel()} if "lat_ms" in arrays else {}
    return from_point_arrays(path, context, points_mm, nodes, stored, Movie(time_ms, signals_mv))


def holds_signals(path: Path) -> bool:
    with parsing(path, "a .npz file"), ZipFile(path) as archive:
        return not _members(archive).keys().isdisjoint(_SIGNAL_KEYS)


def _members(archive: ZipFile) -> dict[str, str]:
    return {name.lower().removesuffix(".npy"): name for name in archive.namelist()}


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    with parsing(path, "a .npz file of plain numeric arrays"), ZipFile(path) as archive:
        check_limit(path, sum(entry.file_size for entry in archive.infolist()), MAX_FILE_BYTES, "bytes unpacked")
        members = _members(archive)
        if "time_ms" not in members or members.keys().isdisjoint(_SIGNAL_KEYS):
            raise InputError(f"{path}: holds {listing(members)}. Save `potential_mv` and `time_ms` in it.")
        arrays = {}
        for key in members.keys() & {*_SIGNAL_KEYS, "time_ms", "points", "lat_ms"}:
            with archive.open(members[key]) as file:
                arrays[key] = np.lib.format.read_array(file, allow_pickle=False)
            if arrays[key].dtype.kind not in "iuf":
                raise ValueError(f"`{key}` does not hold real numbers")
        return arrays
