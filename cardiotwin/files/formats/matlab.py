"""MATLAB files of either generation as nested dicts. Variable names vary, so structs are known by their fields."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.guard import MAX_FILE_BYTES, check_file, check_limit, parsing

Struct = dict[str, Any]  # field names in lower case
_OPAQUE = 3  # the code for an instance of a class
_MAX_DEPTH = 32
_MAX_VALUES = 2_000_000  # arrays and structs in a v7.3 file


def read_structs(path: Path) -> list[Struct]:
    """Every struct at any depth, after the file's loose variables, which count as one."""
    from scipy.io.matlab import loadmat, matfile_version

    check_file(path)
    with parsing(path, "a MATLAB file"):
        try:
            variables = _read_hdf5(path) if matfile_version(path)[0] == 2 else loadmat(path, simplify_cells=True)
        except TypeError as error:
            if "miINT8" not in str(error):
                raise
            raise InputError(
                f"{path}: stores its variables' names as unsigned bytes, as some old writers did, and SciPy refuses "
                "that. Load it in MATLAB or Octave and write it again with `save -v7`."
            ) from error
        return list(_structs_in(variables))


def having(structs: Sequence[Struct], fields: Sequence[str]) -> list[Struct]:
    return [struct for struct in structs if field_of(struct, *fields).size]


def field_of(struct: Struct, *names: str) -> np.ndarray:
    """The first of these fields that holds numbers, as native floats; else empty. Dots lead into inner structs."""
    for name in names:
        value: Any = struct
        for part in name.split("."):
            value = _lower_keys(value).get(part) if isinstance(value, dict) else None
        is_array = isinstance(value, int | float | np.ndarray | np.number)
        if is_array and np.size(value) and np.asarray(value).dtype.kind in "biuf":
            return np.atleast_1d(value).astype(float)
    return np.empty(0)


def _lower_keys(struct: dict[str, Any]) -> Struct:
    return {name.lower(): item for name, item in struct.items()}


def _structs_in(value: object) -> Iterator[Struct]:
    if isinstance(value, dict):
        yield _lower_keys(value)
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _structs_in(item)


def _read_hdf5(path: Path) -> Struct:
    """Version 7.3, in the shape that SciPy gives for the others. Objects, which only MATLAB can decode, are None."""
    import h5py

    unpacked_bytes = value_count = 0

    def convert(node: Any, depth: int) -> Any:
        nonlocal unpacked_bytes, value_count
        check_limit(path, depth, _MAX_DEPTH, "levels of nesting")
        if isinstance(node, h5py.Group):
            names = [
                name for name in node if name[0] != "#" and isinstance(node.get(name, getlink=True), h5py.HardLink)
            ]
            fields = {name: convert(node[name], depth + 1) for name in names}
            # An array of structs stores each field as a bare list of references.
            if names and all(isinstance(fields[key], list) and "MATLAB_class" not in node[key].attrs for key in names):
                return [dict(zip(names, row, strict=True)) for row in zip(*fields.values(), strict=True)]
            return fields
        if node.attrs.get("MATLAB_empty") or node.attrs.get("MATLAB_object_decode") == _OPAQUE:
            return None
        unpacked_bytes += node.nbytes
        value_count += node.size if node.dtype == object else 1
        check_limit(path, unpacked_bytes, MAX_FILE_BYTES, "bytes unpacked")
        check_limit(path, value_count, _MAX_VALUES, "cells and fields")
        values = np.asarray(node[()]).T.squeeze()
        if node.dtype == object:
            return [convert(node.file[reference], depth + 1) for reference in values.ravel()]
        if node.attrs.get("MATLAB_class") in (b"char", "char"):
            return values.astype("<u2").tobytes().decode("utf-16-le", "replace")
        return values

    with h5py.File(path) as file:
        return convert(file, 0)
