"""Runs the solver's beats into a file, a batch at a time, so that no movie is held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from tqdm import tqdm

from cardiotwin.errors import InputError
from cardiotwin.files import BeatWriter, Mesh, Sites, write_beats
from cardiotwin.files.meshes.cells import first_copies, used_nodes
from cardiotwin.simulation.protocol import Protocol
from pde_sim import Solution, Solver, Stimulus, Tissue, refinements_needed
from pde_sim.lanes import WIDTH

MAX_REFINED_TETS = 12_000_000  # about 3 GB


@dataclass(frozen=True)
class Outcome:
    solve_seconds: float
    notes: list[str]
    warnings: list[str]


def simulate(
    mesh: Mesh,
    tissue: Tissue,
    sites: Sites,
    out: Path,
    protocol: Protocol,
    *,
    duration_ms: float | None = None,
    frame_ms: float | None = 5.0,
    refinements: int | None = None,
    volume: Mesh | None = None,
) -> Outcome:
    """Without `frame_ms`, writes activation alone. Without `refinements`, refines as far as the speeds require.

    Given a `volume`, the tissue and the solve are on that, and each node of `mesh` reads the nearest of its nodes.
    """
    volume = volume or mesh
    beats = protocol.beats(sites)
    last_start_ms = max(stimulus.start_ms for beat in beats for stimulus in beat)
    if duration_ms is not None and last_start_ms >= duration_ms:
        raise InputError(
            f"{out}: the run would end at {duration_ms:g} ms, before the stimulus at {last_start_ms:g} ms. "
            "Raise --duration-ms, or leave it out."
        )
    refinements, notes, warnings = _choose_refinements(volume, tissue, refinements)
    solver = Solver(volume.points_mm, volume.tets, tissue, refinements=refinements)
    nodes = _solved_nodes(mesh) if len(mesh.tets) else KDTree(volume.points_mm).query(mesh.points_mm)[1]
    seconds, captured = 0.0, []
    with (
        write_beats(out, mesh, sites.names, frame_ms) as writer,
        tqdm(
            desc="simulating", total=duration_ms and duration_ms * len(beats), unit="ms", delay=1, disable=None
        ) as bar,
    ):
        for first in range(0, len(beats), WIDTH):
            group = beats[first : first + WIDTH]
            solution = solver.run(
                group,
                duration_ms,
                lat_only=not writer.wants_frames,
                frame_ms=frame_ms or 5.0,
                probes=nodes,
                on_frame=partial(_add_frame, writer, first),
                on_progress=bar.update,
            )
            for beat, lat_ms in enumerate(solution.lat_ms, first):
                writer.add_maps(beat, lat_ms[nodes])
            seconds += solution.solve_seconds
            captured += solution.captured.tolist()
            warnings += _beat_warnings(solution, group, sites.names[first:], mesh, ended_itself=duration_ms is None)
        writer.extras |= {"solve_seconds": seconds, "captured": captured}
    return Outcome(seconds, notes, warnings)


def _add_frame(writer: BeatWriter, first_beat: int, beat: int, potential_mv: np.ndarray) -> None:
    writer.add_frames(first_beat + beat, potential_mv[None])


def _choose_refinements(mesh: Mesh, tissue: Tissue, asked: int | None) -> tuple[int, list[str], list[str]]:
    """The number of halvings, with notes and warnings."""
    needed = refinements_needed(mesh.points_mm, mesh.tets, tissue)
    affordable = max(0, int(np.log(MAX_REFINED_TETS / len(mesh.tets)) / np.log(8)))
    if asked is not None and asked > affordable:
        raise InputError(
            f"{mesh.path}: --refine {asked} would make more than {MAX_REFINED_TETS:,} tetrahedra. "
            f"Give at most {affordable}."
        )
    if asked is None and needed > affordable:
        raise InputError(
            f"{mesh.path}: is too coarse for these speeds, and too large to halve its elements {needed} times. "
            f"Check the unit and the speeds, or accept inexact speeds with --refine {affordable}."
        )
    chosen = needed if asked is None else asked
    notes = [f"Cut each tetrahedron into {8**chosen} for the solve, to resolve the front."] if chosen else []
    warnings = [f"speeds may be more than 3% off; --refine {needed} would resolve the front"] if chosen < needed else []
    return chosen, notes, warnings


def _solved_nodes(mesh: Mesh) -> np.ndarray:
    """For each of the file's nodes, the one that the cells use: itself, or the first copy of a duplicate."""
    used = used_nodes(mesh.tets, len(mesh.points_mm))
    return first_copies(mesh.points_mm, used) if (mesh.modelled & ~used).any() else np.arange(len(used))


def _beat_warnings(
    solution: Solution, beats: Sequence[Sequence[Stimulus]], names: Sequence[str], mesh: Mesh, ended_itself: bool
) -> list[str]:
    warnings = []
    for name, beat, failed, reentrant in zip(names, beats, solution.failed_stimuli, solution.reentrant, strict=False):
        for stimulus in (beat[index] for index in failed):
            place = ", ".join(f"{value:.6g}" for value in np.divide(stimulus.point_mm, mesh.mm_per_unit))
            warnings.append(
                f"{name}: the stimulus at ({place}), {stimulus.start_ms:g} ms, failed to capture. The tissue there "
                "is scar or still refractory, or --radius-mm or --pulse-ms is too small"
            )
        if reentrant and ended_itself:
            warnings.append(f"{name}: was cut off during re-entry. Give --duration-ms to follow it for longer")
    return warnings
