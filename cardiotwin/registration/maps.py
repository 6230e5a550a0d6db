"""A patient's recordings, moved into the mesh's frame and onto their surfaces."""

from dataclasses import replace

import numpy as np

from cardiotwin.anatomy import Heart
from cardiotwin.errors import InputError
from cardiotwin.files import Patient, Recording
from cardiotwin.files.guard import listing
from cardiotwin.files.patients.frames import ALIGN_REMEDY, Declaration, Frame
from cardiotwin.files.placement import MAX_FAR_SHARE, Vicinity
from cardiotwin.files.recordings.recording import PACED, REENTRANT
from cardiotwin.registration.alignment import Alignment, align
from cardiotwin.registration.rigid import Cloud, moved
from cardiotwin.registration.surfaces import Surfaces

REACH_RADII = 0.25  # 10 mm in an adult human heart; a point further from its surface did not touch it
_SITE_REMEDY = "Give an aligned map's site as x,y,z in the map's frame, in mm, or as a `node` of the mesh."


def register_maps(patient: Patient, heart: Heart) -> Patient:
    """The result declares nothing more, so that registering it again changes nothing."""
    declared = {r.name: patient.declarations[r.name] for r in patient.recordings if r.name in patient.declarations}
    surfaces, vicinity = Surfaces(patient.mesh, heart), Vicinity(patient.mesh, patient.wall_mm)
    targets = {name: surfaces.declared(_label([name]), said.chamber, said.surface) for name, said in declared.items()}
    sessions: dict[Frame, list[Recording]] = {}
    for recording in patient.recordings:
        if recording.name in declared and (frame := declared[recording.name].frame):
            sessions.setdefault(frame, []).append(recording)
    alignments: dict[str, Alignment] = {}
    for frame, members in sessions.items():
        names = [member.name for member in members]
        parts = [(_shape_mm(r, declared[r.name]), target) for r in members if (target := targets[r.name])]
        found = align(_label(names), frame, Cloud.of(parts) if parts else None, heart.wall.grid.radius_mm)
        for name in names:
            shared = f" with {listing(other for other in names if other != name)}" if len(names) > 1 else ""
            basis = "" if declared[name].shell_mm is None or not targets[name] else ", using its shell"
            alignments[name] = replace(found, method=f"aligned{shared} {found.method}{basis}")
    recordings, notes = [], []
    for recording in patient.recordings:
        if (name := recording.name) in declared:
            recording, note = _placed(recording, declared[name], alignments.get(name), surfaces, vicinity)
            notes.append(note)
        recordings.append(recording)
    return replace(patient, recordings=tuple(recordings), notes=(*patient.notes, *notes), declarations={})


def _shape_mm(recording: Recording, said: Declaration) -> np.ndarray:
    return recording.points_mm if said.shell_mm is None else said.shell_mm


def _label(names: list[str]) -> str:
    return f"pacing.csv: the {'map' if len(names) == 1 else 'session of'} {listing(repr(name) for name in names)}"


def _placed(
    recording: Recording, said: Declaration, alignment: Alignment | None, surfaces: Surfaces, vicinity: Vicinity
) -> tuple[Recording, str]:
    label, points_mm = _label([recording.name]), recording.points_mm
    target = surfaces.declared(label, said.chamber, said.surface)
    if alignment:
        points_mm = moved(alignment.pose, points_mm)
    if target:
        feet_mm = surfaces.projected(target, points_mm)
        points_mm, gaps_mm = feet_mm, np.linalg.norm(points_mm - feet_mm, axis=1)
        place, reach_mm = f"the {target.name}", REACH_RADII * target.grid.radius_mm
    else:
        place, reach_mm, gaps_mm = "the mesh", vicinity.reach_mm, vicinity.distances_mm(points_mm)
    kept = gaps_mm <= reach_mm
    far = int(np.sum(~kept))
    if far > MAX_FAR_SHARE * len(kept) or (recording.rhythm != REENTRANT and np.isnan(recording.lat_ms[kept]).all()):
        raise InputError(
            f"{label} fits poorly: {far} of its {len(kept)} points are more than {reach_mm:.2g} mm from {place}. "
            "Check `chamber` and `surface`, which say where it was mapped, not where it was paced. "
            + ("Check `align` and `session` too." if alignment else ALIGN_REMEDY)
        )
    median_mm, most_mm = np.quantile(gaps_mm[kept], [0.5, 0.95])
    if alignment and target and median_mm > reach_mm / 2:
        raise InputError(
            f"{label} fits poorly: once aligned, its points lie a median of {median_mm:.1f} mm from {place}. Check "
            "`chamber` and `surface`, and that it shares the frame of its shell and of the other maps of its session."
        )
    if alignment and recording.rhythm == PACED:
        # Sites are not projected: a map of one chamber is often paced from the other.
        sites_mm = recording.stimuli[0]
        sites_mm = np.where(said.sites_at_nodes[:, None], sites_mm, moved(alignment.pose, sites_mm))
        labels = [f"recording '{recording.name}', once aligned,"] * len(sites_mm)
        vicinity.check_sites("pacing.csv", labels, sites_mm, _SITE_REMEDY)
        recording = replace(recording, site_mm=sites_mm[0], other_sites_mm=sites_mm[1:])
    note = (
        f"{recording.name}: {alignment.method if alignment else 'taken to be in the frame of the mesh'}. "
        f"Its points lay a median of {median_mm:.1f} mm (95% within {most_mm:.1f} mm) from {place}"
        f"{', and were projected onto it' if target else ''}."
        f"{f' Left out {far} points more than {reach_mm:.2g} mm from it.' if far else ''}"
    )
    return replace(recording, points_mm=points_mm, gap_mm=gaps_mm).at(kept), note
