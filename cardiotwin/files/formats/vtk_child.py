"""Converts a legacy VTK, PLY or XDMF file to .vtu: `python vtk_child.py SOURCE TARGET`.

VTK's readers of these formats crash on truncated files, so they get a process of their own. It imports only VTK.
"""

import re
import sys
from typing import Any

from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkFiltersCore import vtkAppendFilter
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

SEVERAL_MESHES, NOT_WRITTEN = 10, 11  # exit statuses


def _reader_for(source: str) -> Any:
    reader: Any
    if source.lower().endswith(".vtk"):
        from vtkmodules.vtkIOLegacy import vtkDataSetReader

        reader = vtkDataSetReader()
        reader.ReadAllScalarsOn()
        reader.ReadAllVectorsOn()
    elif source.lower().endswith(".ply"):
        from vtkmodules.vtkIOPLY import vtkPLYReader

        reader = vtkPLYReader()
        reader.SetDuplicatePointsForFaceTexture(False)  # which would renumber the nodes
    else:
        from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

        reader = vtkXdmfReader()
    reader.SetFileName(source)
    return reader


def _blocks(data: Any) -> list[Any]:
    if data is None or not data.IsA("vtkMultiBlockDataSet"):
        return [] if data is None else [data]
    return [block for index in range(data.GetNumberOfBlocks()) for block in _blocks(data.GetBlock(index))]


def convert(source: str, target: str) -> int:
    log = vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(log)
    reader = _reader_for(source)
    reader.Update()
    blocks = [block for block in _blocks(reader.GetOutputDataObject(0)) if block.GetNumberOfPoints()]
    if log.GetOutput() or not blocks:
        return 1
    if len({(block.GetNumberOfPoints(), block.GetBounds()) for block in blocks}) > 1:
        return SEVERAL_MESHES
    mesh = max(blocks, key=lambda block: block.GetNumberOfCells())  # the others tag its faces
    for arrays in (mesh.GetPointData(), mesh.GetCellData(), mesh.GetFieldData()):
        for array in map(arrays.GetAbstractArray, range(arrays.GetNumberOfArrays())):
            array.SetName(re.sub(r'[^ -~]|["<>&]', "_", str(array.GetName())))  # the writer does not escape names
    as_grid, writer = vtkAppendFilter(), vtkXMLUnstructuredGridWriter()
    as_grid.AddInputData(mesh)
    writer.SetInputConnection(as_grid.GetOutputPort())
    writer.SetFileName(target)
    writer.SetCompressorTypeToNone()
    writer.SetHeaderTypeToUInt64()
    writer.EncodeAppendedDataOff()
    writer.Write()
    return NOT_WRITTEN if writer.GetErrorCode() else 0


if __name__ == "__main__":
    sys.exit(convert(*sys.argv[1:]))
