"""A twin as a volume mesh with tissue arrays, which is what the solver takes."""

from dataclasses import replace

from cardiotwin.files import Mesh
from cardiotwin.twin.tissue import tissue_arrays
from cardiotwin.twin.twin import Twin


def volume_of(twin: Twin) -> Mesh:
    """The twin's own tetrahedra or, if it was made from a surface, its wall's voxels cut into six."""
    mesh, wall = twin.mesh, twin.forecaster.wall
    if len(mesh.tets):
        return replace(mesh, point_data=twin.tissue, cell_data={})
    volume = Mesh.from_arrays(*wall.tetrahedra(), path=mesh.path)
    return replace(volume, point_data=tissue_arrays(volume, wall, twin.study.coordinates, twin.forecaster))
