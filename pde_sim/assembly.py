"""Linear finite elements with lumped mass: from tetrahedra and conductivities to a weighted graph."""

import numpy as np
from numba import njit
from scipy import sparse

MESH_CORRECTION_PER_MS = 0.010


@njit(cache=True, fastmath=True, error_model="numpy")
def _assemble(points_mm, tets, along, across, fibres, fibres_per_tet, scar):  # type: ignore[no-untyped-def]
    volume_mm3 = np.zeros(len(points_mm))
    first_edge = np.full(len(points_mm), -1, np.int32)
    next_edge = np.empty(6 * len(tets), np.int32)
    low_node = np.empty(6 * len(tets), np.int32)
    high_node = np.empty(6 * len(tets), np.int32)
    conductance = np.empty(6 * len(tets))
    edge_count = 0
    sides, gradients, stiffness, projections = np.empty((3, 3)), np.empty((4, 3)), np.empty((4, 4)), np.empty(4)
    for tet in range(len(tets)):
        for i in range(3):
            for k in range(3):
                sides[i, k] = points_mm[tets[tet, i + 1], k] - points_mm[tets[tet, 0], k]
        for k in range(3):
            for i in range(3):
                a, b, c, d = (i + 1) % 3, (i + 2) % 3, (k + 1) % 3, (k + 2) % 3
                gradients[i + 1, k] = sides[a, c] * sides[b, d] - sides[a, d] * sides[b, c]
            gradients[0, k] = -gradients[1, k] - gradients[2, k] - gradients[3, k]
        determinant = abs(sides[0, 0] * gradients[1, 0] + sides[0, 1] * gradients[1, 1] + sides[0, 2] * gradients[1, 2])
        if determinant == 0:
            continue
        isotropic = MESH_CORRECTION_PER_MS * determinant ** (2 / 3)
        stiffness[:] = 0
        for corner in range(4):
            node = tets[tet, corner]
            volume_mm3[node] += determinant / 24
            isotropic += across[node] / 4
            f = tet if fibres_per_tet else node
            for i in range(4):
                projections[i] = (
                    gradients[i, 0] * fibres[f, 0] + gradients[i, 1] * fibres[f, 1] + gradients[i, 2] * fibres[f, 2]
                )
            for i in range(4):
                for j in range(4):
                    stiffness[i, j] += (along[node] - across[node]) / 4 * projections[i] * projections[j]
        for i in range(4):
            for j in range(4):
                for k in range(3):
                    stiffness[i, j] += isotropic * gradients[i, k] * gradients[j, k]
        for corner in range(4):
            if scar[tets[tet, corner]] and stiffness[corner, corner] > 0:
                for i in range(4):
                    for j in range(4):
                        if i != corner and j != corner:
                            stiffness[i, j] -= stiffness[i, corner] * stiffness[corner, j] / stiffness[corner, corner]
        for i in range(4):
            for j in range(i):
                low, high = min(tets[tet, i], tets[tet, j]), max(tets[tet, i], tets[tet, j])
                if scar[low] or scar[high] or stiffness[i, j] == 0:
                    continue
                edge = first_edge[low]
                while edge >= 0 and high_node[edge] != high:
                    edge = next_edge[edge]
                if edge < 0:
                    edge, edge_count = edge_count, edge_count + 1
                    low_node[edge], high_node[edge], conductance[edge] = low, high, 0.0
                    next_edge[edge], first_edge[low] = first_edge[low], edge
                conductance[edge] -= stiffness[i, j] / (6 * determinant)
    return low_node[:edge_count], high_node[:edge_count], conductance[:edge_count], volume_mm3


def assemble(points_mm, tets, along, across, fibres, scar):  # type: ignore[no-untyped-def]
    count = len(points_mm)
    low, high, conductance, volume_mm3 = _assemble(points_mm, tets, along, across, fibres, len(fibres) != count, scar)
    upper = sparse.csr_array((conductance, (low, high)), shape=(count, count))
    return upper + upper.T, volume_mm3
