"""A twin as an openCARP mesh: fibres, regions of like conduction speed, and a conductivity for each."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files import Mesh, atomic_folder, check_output_folder
from cardiotwin.files.formats.opencarp import write_mesh, write_values
from cardiotwin.files.meshes.cells import used_nodes
from cardiotwin.files.tables.writer import write_table
from cardiotwin.simulation import tissue_of
from cardiotwin.simulation.twin import volume_of
from cardiotwin.twin.twin import Twin

MARKER = ".cardiotwin-export"
NAME = "twin"
# By openCARP's tuning tutorial, these conduct at 0.6 m/s with tenTusscherPanfilov cells on a mesh of 100 µm.
INTRACELLULAR_S_M, EXTRACELLULAR_S_M, REFERENCE_M_S = 0.1527, 0.5486, 0.6
SCAR_TAG = 1
SCAR_SHARE = 1e-6  # of the reference's conductivity inside the cells; zero would make the matrices singular
SPEED_STEP = 1.05  # from one region to the next
SLOWEST_M_S = 0.01
NODE_ARRAYS = ("scar_probability", "conduction_velocity", "action_potential_duration_ms")


@dataclass(frozen=True)
class Region:
    tag: int
    name: str
    elements: int
    along_m_s: float
    across_m_s: float

    def conductivities(self, reference_m_s: float) -> dict[str, float]:
        """In S/m, by openCARP's names. Speed goes with the root of conductivity."""
        along, across = ((speed / reference_m_s) ** 2 for speed in (self.along_m_s, self.across_m_s))
        scales = {"l": along, "t": across, "n": across}
        inside = {f"g_i{axis}": INTRACELLULAR_S_M * (scale or SCAR_SHARE) for axis, scale in scales.items()}
        outside = {f"g_e{axis}": EXTRACELLULAR_S_M * (scale or 1) for axis, scale in scales.items()}
        return {key: float(f"{value:.5g}") for key, value in (inside | outside).items()}


def check_export_folder(folder: Path) -> None:
    check_output_folder(folder, MARKER)


def export_opencarp(
    twin: Twin, folder: str | Path, *, anisotropy: float | None = None, reference_m_s: float = REFERENCE_M_S
) -> list[str]:
    """Writes the folder and returns notes. `reference_m_s` is the speed that the reference conductivities give."""
    if not 0.05 <= reference_m_s <= 5:
        raise InputError(f"{folder}: a reference speed of {reference_m_s:g} is not in m/s. Give 0.05 to 5.")
    volume = volume_of(twin)
    tissue = tissue_of(volume, anisotropy=anisotropy)[0]
    speeds_m_s = [np.asarray(speed)[volume.tets].mean(axis=1) for speed in (tissue.along_m_s, tissue.across_m_s)]
    tags, regions = _regions(speeds_m_s[0], speeds_m_s[1], np.asarray(tissue.scar)[volume.tets].sum(axis=1) > 2)
    used = used_nodes(volume.tets, len(volume.points_mm))  # openCARP has no use for nodes outside its elements
    nodes, tets = np.flatnonzero(used), (used.cumsum() - 1)[volume.tets]
    with atomic_folder(folder, MARKER) as fresh:
        (fresh / MARKER).touch()
        write_mesh(fresh / NAME, volume.points_mm[nodes], tets, tags, _element_fibres(volume))
        for name in NODE_ARRAYS:
            write_values(fresh / f"{name}.dat", volume.point_data[name][nodes])
        if len(twin.mesh.tets):
            write_values(fresh / "source_node.dat", nodes)
        (fresh / f"{NAME}.par").write_text(_parameters(regions, reference_m_s))
        rows = [vars(region) | region.conductivities(reference_m_s) for region in regions]
        write_table(fresh / "regions.csv", {key: [row[key] for row in rows] for key in rows[0]})
    edge_mm = np.median(np.linalg.norm(np.subtract(*volume.points_mm[volume.tets[:, 1:3].T]), axis=1))
    return [
        *([] if len(twin.mesh.tets) else ["The twin was made from a surface, so its wall was filled with tetrahedra."]),
        f"{len(nodes):,} nodes in µm, {len(tags):,} tetrahedra, {len(regions)} regions.",
        f"Edges are about {edge_mm:.2g} mm long. The conductivities are for 0.1 mm and tenTusscherPanfilov cells: "
        "refine the mesh, or give the speed that tuneCV finds for your own as --reference-m-s.",
    ]


def _regions(along_m_s: np.ndarray, across_m_s: np.ndarray, scar: np.ndarray) -> tuple[np.ndarray, list[Region]]:
    """Each element's tag, and the regions: scar, then muscle from slow to fast."""
    band = np.rint(np.log(along_m_s[~scar].clip(min=SLOWEST_M_S)) / np.log(SPEED_STEP))
    tags = np.full(len(scar), SCAR_TAG)
    tags[~scar] = SCAR_TAG + 1 + np.unique(band, return_inverse=True)[1]
    regions = []
    for tag in np.unique(tags).tolist():
        chosen, is_scar = tags == tag, tag == SCAR_TAG
        along, across = (0.0 if is_scar else round(speed[chosen].mean().item(), 4) for speed in (along_m_s, across_m_s))
        regions.append(Region(tag, "scar" if is_scar else f"muscle{tag}", int(chosen.sum()), along, across))
    return tags, regions


def _element_fibres(volume: Mesh) -> np.ndarray:
    """A fibre has no sign, so the corners' are turned to agree with the first before they are added."""
    fibres = volume.point_data["fibres"]
    first = fibres[volume.tets[:, 0]]
    total = first.astype(float)
    for corner in volume.tets.T[1:]:
        total += fibres[corner] * np.copysign(1, np.einsum("cx,cx->c", fibres[corner], first))[:, None]
    lengths = np.linalg.norm(total, axis=1, keepdims=True)
    return np.where(lengths > 1e-6, total / lengths.clip(min=1e-6), [1, 0, 0])  # a zero fibre would mark bath


def _parameters(regions: list[Region], reference_m_s: float) -> str:
    lines = ["# Add your ionic model, stimuli and duration.", f"meshname = {NAME}", f"num_gregions = {len(regions)}"]
    for index, region in enumerate(regions):
        conductivities = region.conductivities(reference_m_s)
        entries = {"name": f'"{region.name}"', "num_IDs": 1, "ID[0]": region.tag, **conductivities}
        lines += ["", *(f"gregion[{index}].{key} = {value}" for key, value in entries.items())]
    return "\n".join(lines) + "\n"
