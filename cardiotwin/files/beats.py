"""Forecast and simulation outputs. Beats are spooled to disk as they come, so memory holds one chunk at most."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cardiotwin.errors import InputError
from cardiotwin.files.atomic import check_output_file, scratch_folder
from cardiotwin.files.meshes.mesh import Mesh
from cardiotwin.files.meshes.vtu import per_node

SUFFIXES = (".npz", ".vtu", ".xdmf", ".igb")


class BeatWriter:
    """Takes the beats' frames and maps, in any order between beats. Made by `write_beats`."""

    def __init__(self, spool: Path, mesh: Mesh, names: Sequence[str], frame_ms: float | None) -> None:
        self.mesh, self.names, self.frame_ms = mesh, tuple(names), frame_ms
        self.extras: dict[str, ArrayLike] = {}  # more entries for a .npz: numbers, strings or lists of them
        self.map_keys: tuple[str, ...] = ()
        self.frame_counts = [0] * len(names)
        self.written: list[Path] = []  # the files, once the block has ended
        self._spool = spool

    @property
    def wants_frames(self) -> bool:
        """False if the output holds no movie, so that none need be computed."""
        return self.frame_ms is not None

    def add_frames(self, beat: int, potential_mv: np.ndarray) -> None:
        """Appends frames [frame, node] to a beat's movie, which starts at time 0."""
        if self.wants_frames:
            self.frame_counts[beat] += len(potential_mv)
            with (self._spool / f"{beat}-movie").open("ab") as file:
                file.writelines(self._encoded(frame) for frame in potential_mv)

    def add_maps(
        self, beat: int, lat_ms: np.ndarray, lat_low_ms: np.ndarray | None = None, lat_high_ms: np.ndarray | None = None
    ) -> None:
        """Sets a beat's activation map [node], with its interval if the method has one."""
        given = {"lat_ms": lat_ms, "lat_low_ms": lat_low_ms, "lat_high_ms": lat_high_ms}
        maps = {key: values for key, values in given.items() if values is not None}
        if self.map_keys not in ((), tuple(maps)):
            raise ValueError("either every beat has an interval or none has")
        self.map_keys = tuple(maps)
        for key, values in maps.items():
            (self._spool / f"{beat}-{key}").write_bytes(self._encoded(values))

    def stored_map(self, beat: int, key: str) -> np.ndarray:
        return np.fromfile(self._spool / f"{beat}-{key}", "<f4")

    def stored_frames(self, beat: int, count: int) -> Iterator[np.ndarray]:
        """A beat's frames, the last one held until there are `count`."""
        with (self._spool / f"{beat}-movie").open("rb") as file:
            for index in range(count):
                if index < self.frame_counts[beat]:
                    frame = np.frombuffer(file.read(4 * len(self.mesh.points_mm)), "<f4")
                yield frame
        (self._spool / f"{beat}-movie").unlink()  # so that the disk never holds all the movies twice

    def _encoded(self, values: np.ndarray) -> bytes:
        return per_node(self.mesh, np.asarray(values, "<f4")).tobytes()


def check_beats_path(path: str | Path, inputs: Sequence[Path] = ()) -> None:
    """Refuses an output that `write_beats` could not write, or that is one of the `inputs`, before the work."""
    path = Path(path)
    for file in filter(Path.exists, [path, heavy_data_path(path)] if path.suffix.lower() == ".xdmf" else [path]):
        if any(source.exists() and file.samefile(source) for source in inputs):
            raise InputError(f"{file}: is an input of this command, and would be lost. Give another name.")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: beats cannot be written in this format. End the name in {', '.join(SUFFIXES)}.")
    check_output_file(path)
    if path.suffix.lower() == ".xdmf" and heavy_data_path(path).exists() and not path.exists():
        raise InputError(f"{path}: its data would overwrite {heavy_data_path(path).name}. Choose another name.")


def heavy_data_path(xdmf: Path) -> Path:
    return xdmf.with_name(xdmf.stem.replace(":", "_") + ".h5")  # in XDMF a colon ends the file's name


@contextmanager
def write_beats(
    path: str | Path, mesh: Mesh, names: Sequence[str], frame_ms: float | None = None
) -> Iterator[BeatWriter]:
    """Writes the named beats when the block ends; with movies if `frame_ms` is given and the format holds them.

    with write_beats("beats.npz", mesh, sites.names, frame_ms=5) as out:
        out.add_frames(0, potential_mv)  # as often as needed
        out.add_maps(0, lat_ms)
        out.extras["solve_seconds"] = 1.5
    """
    from cardiotwin.files.beat_formats import WRITERS

    path = Path(path)
    check_beats_path(path)
    if frame_ms is not None and not 0 < frame_ms < np.inf:
        raise InputError(f"{path}: frames cannot be {frame_ms} ms apart. Give a positive time between frames.")
    suffix = path.suffix.lower()
    with scratch_folder(path) as spool:
        beats = BeatWriter(spool, mesh, names, None if suffix == ".vtu" else frame_ms)
        yield beats
        if not beats.map_keys or (beats.wants_frames and not all(beats.frame_counts)):
            raise ValueError("every beat needs its activation map, and frames if `frame_ms` is given")
        beats.written = WRITERS[suffix](path, beats)
