"""MATLAB files as map3d and EDGAR write them: variable names vary, so structs are known by their fields."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.guard import check_file, parsing

Struct = dict[str, Any]
NODE_FIELDS = ("pts", "node")


def find_structs(path: Path, fields: Sequence[str]) -> list[Struct]:
    """The structs that have one of these fields; the file's loose variables count as a struct too."""
    from scipy.io.matlab import loadmat, matfile_version

    check_file(path)
    with parsing(path, "a MATLAB file that SciPy reads; MATLAB's `save -v7` writes one"):
        if matfile_version(path)[0] == 2:
            raise InputError(f"{path}: MATLAB v7.3 files are not supported. Save it again with `save -v7`.")
        variables = loadmat(path, simplify_cells=True)
    if "userdata" in variables:
        raise InputError(f"{path}: OpenEP files are not supported. Export the mesh as .vtk and the points as .csv.")
    return [struct for struct in _structs_in(variables) if field_of(struct, fields) is not None]


def field_of(struct: Struct, names: Sequence[str]) -> np.ndarray | None:
    """The first of these fields that holds numbers."""
    for name in names:
        value = struct.get(name)
        if isinstance(value, int | float | np.ndarray) and np.size(value) and np.asarray(value).dtype.kind in "biuf":
            return np.atleast_1d(value).astype(float)
    return None


def _structs_in(value: object) -> Iterator[Struct]:
    if isinstance(value, dict):
        yield {name.lower(): item for name, item in value.items()}
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _structs_in(item)
