"""From a patient to the heart that every method works on."""

from cardiotwin.anatomy import Heart, build_heart
from cardiotwin.errors import InputError
from cardiotwin.files import Patient
from cardiotwin.files.annotations import anatomical_fibres, node_labels


def heart_of(patient: Patient) -> Heart:
    mesh = patient.mesh
    surface = patient.surface or ("wall" if len(mesh.tets) else None)
    try:
        return build_heart(
            mesh.points_mm,
            mesh.triangles,
            surface,
            patient.wall_mm,
            labels=node_labels(mesh),
            fibres=anatomical_fibres(mesh),
        )
    except InputError as error:
        raise InputError(f"{mesh.path or 'mesh'}: {error}") from error
