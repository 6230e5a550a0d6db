"""A medium made ready for time stepping."""

from functools import cached_property

import numpy as np

from pde_sim import cell, chebyshev, layout
from pde_sim.assembly import assemble
from pde_sim.lanes import WIDTH
from pde_sim.tissue import Medium

# A planar front is slower than the closed formula by these shares, at any speed and on any fine mesh.
RECOVERY_LAG = 0.0028
STEP_LAG_PER_MS2 = 0.0029
# Lumped elements of size h slow it further, as if the diffusivity were less by a multiple of h^2: 0.0107 h^2 along
# a lattice's axes, a third of that along its diagonals, and about 0.006 h^2 on irregular meshes.
MESH_LAG_PER_MS = 0.007


class Scheme:
    """Holds only the nodes that conduct, in the order that suits the kernels. These are its rows."""

    def __init__(self, medium: Medium, step_ms: float, calibrated: bool) -> None:
        speed_factor = 1 + RECOVERY_LAG + STEP_LAG_PER_MS2 * step_ms**2
        graph, volume_mm3 = assemble(medium, speed_factor, MESH_LAG_PER_MS) if calibrated else assemble(medium)
        nodes = np.flatnonzero(np.diff(graph.indptr))
        if not len(nodes):
            raise ValueError("Nothing conducts: every element is scar or flat. Check the scar mask and the mesh.")
        if len(nodes) < len(volume_mm3):
            graph = graph[nodes][:, nodes]
        self.is_lattice = layout.is_lattice(graph)
        if not self.is_lattice:
            order = layout.compact_order(medium.points_mm[nodes], graph)
            nodes, graph = nodes[order], graph[order][:, order]
        graph.sort_indices()

        self.step_ms, self.nodes = step_ms, nodes
        self.row_of_node = np.full(len(volume_mm3), -1)
        self.row_of_node[nodes] = np.arange(len(nodes))
        self.volume_mm3 = volume_mm3[nodes]
        self.stages, self.share = chebyshev.stable_stages(
            step_ms, chebyshev.fastest_decay_per_ms(graph, self.volume_mm3)
        )
        graph.data = (graph.data / np.repeat(self.volume_mm3, np.diff(graph.indptr))).astype(np.float32)
        self._rates_per_ms = graph

        self.points_mm, self.scar_points_mm = medium.points_mm[nodes], medium.points_mm[medium.scar > 0.5]
        mean_speed_m_s = np.sqrt((medium.along_m_s[nodes] ** 2 + 2 * medium.across_m_s[nodes] ** 2) / 3)
        self.front_mm = cell.UPSTROKE_MS * mean_speed_m_s
        self.longest_duration_scale = float(medium.duration_scale[nodes].max())
        cells = np.array([medium.threshold, medium.recovery_threshold, 1 / medium.duration_scale], np.float32)
        # (3, rows), with the rows padded to whole blocks
        self.cells = np.ascontiguousarray(np.pad(cells[:, nodes], ((0, 0), (0, -len(nodes) % WIDTH)), "edge"))

    @cached_property
    def batch_slices(self) -> layout.Slices:
        return layout.sliced(self._rates_per_ms, diagonal=False)

    @cached_property
    def single_slices(self) -> layout.Slices:
        return layout.sliced(self._rates_per_ms, diagonal=True) if self.is_lattice else self.batch_slices
