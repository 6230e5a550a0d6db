"""What was understood of a patient, in words, before any fitting."""

import numpy as np

from cardiotwin.anatomy import Heart
from cardiotwin.anatomy.description import describe, doubts
from cardiotwin.files import MM_PER_UNIT, Mesh, Patient, Recording
from cardiotwin.files.guard import listing
from cardiotwin.files.meshes.imaging import likely_scar_arrays
from cardiotwin.files.placement import Vicinity
from cardiotwin.files.recordings.recording import PACED, REENTRANT
from cardiotwin.preparation import placed

_MEASURED_POINTS = 5000  # of a denser recording, an even sample gives the distances


def inspect_patient(patient: Patient, heart: Heart) -> list[str]:
    """The lines that `cardiotwin check` prints."""
    patient, mesh, vicinity = placed(patient, heart), patient.mesh, Vicinity(patient.mesh)
    likely = likely_scar_arrays(mesh) if patient.imaging_scar is None else []
    hint = f"Note: the mesh's {listing(likely)} may be scar from imaging. To use it, name it as `scar` in patient.toml."
    return [
        *_mesh_lines(mesh),
        *_wall_lines(heart, mesh),
        *(line for recording in patient.recordings for line in _recording_lines(recording, patient, vicinity)),
        *(f"Note: {note}" for note in (*patient.notes, describe(heart))),
        *([hint] if likely else []),
        *(f"Warning: {doubt}" for doubt in doubts(heart, mesh.points_mm, mesh.triangles)),
    ]


def _mesh_lines(mesh: Mesh) -> list[str]:
    names = {scale: name for name, scale in MM_PER_UNIT.items()}
    cells = f"{len(mesh.cells):,} {'tetrahedra' if len(mesh.tets) else 'triangles'}"
    unused = f", of which {count:,} are not modelled" if (count := np.sum(~mesh.modelled)) else ""
    box = " x ".join(f"{side:.0f}" for side in np.ptp(mesh.points_mm[mesh.modelled], axis=0))
    return [
        f"Mesh: {cells} on {len(mesh.points_mm):,} nodes{unused}",
        f"Unit: {names.get(mesh.mm_per_unit, f'{mesh.mm_per_unit:g} mm')}",
        f"Size: {mesh.size_mm:.0f} mm across, in a box of {box} mm",
    ]


def _wall_lines(heart: Heart, mesh: Mesh) -> list[str]:
    wall, found = heart.wall, heart.coordinates
    if wall.source != "wall":
        thickness, surfaces = f"assumed {wall.assumed_mm:.1f} mm thick", f"{wall.source} only"
    else:
        thickness = f"typically {np.median(found.thickness_mm):.1f} mm thick"
        cavities = "left and right endocardium, septum" if found.chambers == 2 else "one endocardium"
        surfaces = f"epicardium, {cavities}"
    apex = mesh.place(wall.grid.to_mm(wall.voxels[found.height < 0.02].mean(axis=0)))
    return [f"Wall: {wall.volume_ml:.3g} mL, {thickness}", f"Surfaces: {surfaces}; apex near {apex}"]


def _recording_lines(recording: Recording, patient: Patient, vicinity: Vicinity) -> list[str]:
    times_ms = recording.lat_ms[np.isfinite(recording.lat_ms)]
    counts = {
        "with a time": len(times_ms),
        "in scar": np.sum(recording.silent == 1),
        "without a time": np.sum(np.isnan(recording.lat_ms) & (recording.silent != 1)),
        "with repolarisation": np.isfinite(recording.repolarization_ms).sum(),
        "with a voltage": np.isfinite(recording.bipolar_mv).sum(),
    }
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    if rejected := patient.rejected_counts.get(recording.name):
        kinds += f"; {rejected:,} more rejected"
    lines = [f"Recording {recording.name}: {len(recording.points_mm):,} points ({kinds})"]
    clock = "after the stimulus" if recording.timed_from_stimulus else "on a clock whose zero will be fitted"
    if len(times_ms) and recording.rhythm != REENTRANT:
        lines.append(f"  activation from {round(times_ms.min())} to {times_ms.max():.0f} ms {clock}")
    if len(voltages_mv := recording.bipolar_mv[np.isfinite(recording.bipolar_mv)]):
        low_mv, high_mv = patient.voltage_thresholds_mv
        lines.append(
            f"  bipolar voltage: {np.mean(voltages_mv < low_mv):.0%} under {low_mv:g} mV, "
            f"{np.mean(voltages_mv > high_mv):.0%} over {high_mv:g} mV"
        )
    gaps_mm, place = recording.gap_mm, "its surface, as registered"
    if np.isnan(gaps_mm).all():
        gaps_mm = vicinity.distances_mm(recording.points_mm[:: len(recording.points_mm) // _MEASURED_POINTS + 1])
        place = "the mesh"
    lines.append(f"  distance from {place}: median {np.median(gaps_mm):.1f} mm, largest {gaps_mm.max():.1f} mm")
    return lines + _rhythm_lines(recording, vicinity)


def _rhythm_lines(recording: Recording, vicinity: Vicinity) -> list[str]:
    if recording.rhythm == REENTRANT:
        return ["  re-entrant, or a voltage map: only its voltages and scar tags are used"]
    if recording.rhythm != PACED:
        return ["  intrinsic rhythm: where it starts will be fitted"]
    sites_mm, delays_ms = recording.stimuli
    return [
        f"  {f'and after {delay_ms:g} ms' if index else 'paced'} at {vicinity.mesh.place(sites_mm[index])}, "
        f"{gap_mm:.1f} mm from the mesh"
        for index, (delay_ms, gap_mm) in enumerate(zip(delays_ms, vicinity.distances_mm(sites_mm), strict=True))
    ]
