"""From a patient to the heart that every method works on."""

from cardiotwin.anatomy import Heart, build_heart
from cardiotwin.anatomy.cavities import MOST_IN_VENTRICLES, count_cavities
from cardiotwin.anatomy.wall import is_open_like_a_sock
from cardiotwin.errors import InputError
from cardiotwin.files import Patient
from cardiotwin.files.meshes.annotations import anatomical_fibres, node_labels
from cardiotwin.registration import register_maps


def heart_of(patient: Patient) -> Heart:
    mesh = patient.mesh
    source, surface = mesh.path or "mesh", patient.surface or ("wall" if len(mesh.tets) else None)
    labels, fibres = node_labels(mesh), anatomical_fibres(mesh)
    try:
        if mesh.by_catheter and not surface and is_open_like_a_sock(mesh.points_mm, mesh.triangles):
            surface = "endocardium"
        heart = build_heart(mesh.points_mm, mesh.triangles, surface, patient.wall_mm, labels=labels, fibres=fibres)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    vouched_for = patient.regions_chosen or patient.surface
    if heart.wall.source == "wall" and not vouched_for and (count := count_cavities(heart.wall)) > MOST_IN_VENTRICLES:
        raise InputError(
            f"{source}: has {count} cavities, like a whole heart. Cut out the ventricles, or tag them and list their "
            'tags as `regions` in patient.toml. If it is the ventricles alone, set surface = "wall" there.'
        )
    return heart


def placed(patient: Patient, heart: Heart) -> Patient:
    """The patient with every recording in the mesh's frame, on its own surface."""
    return register_maps(patient, heart) if patient.declarations else patient
