"""The coarse graph that the network runs on. Its lengths are in node spacings, so it has no size or pose."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra, shortest_path
from scipy.spatial import KDTree

from cardiotwin.anatomy.coordinates import Coordinates, helix_radians, local_frames, unit
from cardiotwin.anatomy.wall import Wall
from pde_sim.caching import CAN_CACHE

NODE_COUNT = 1500
REGION_COUNT = 160
REACH = 2.4  # longest edge, in spacings: about 30 neighbours in a human wall
NODE_FEATURES = (
    "depth",
    "fibre_cos",  # mean of cos and sin of twice the helix angle: the fibres' tensor in the wall's plane
    "fibre_sin",
    "endocardial",
    "epicardial",
    "septal",
    "right",
    "height",
    "log_thickness",
    "log_volume",
    "facing_base",
    "behind_epicardium",  # 1 throughout a wall that was assumed behind a shell
    "behind_endocardium",
)


@dataclass(frozen=True)
class Graph:
    """Nodes come in layers, and an edge joins the same or consecutive layers: the clock's matrix is block banded."""

    points_mm: np.ndarray  # (node, 3)
    spacing_mm: float
    volume: np.ndarray  # (node,), mean 1
    features: np.ndarray  # (node, NODE_FEATURES)
    layer_sizes: np.ndarray  # (layer,)
    edges: np.ndarray  # (2, edge), each once, lower node first
    edge_steps: np.ndarray  # (2, edge, 3): the step to the other end, around, along and across at either end
    region_distance: np.ndarray  # (node, region) through the wall; every prefix of the regions covers it evenly

    def feature(self, name: str) -> np.ndarray:
        return self.features[:, NODE_FEATURES.index(name)]


def build_graph(
    wall: Wall, coordinates: Coordinates, node_count: int = NODE_COUNT, fibres: np.ndarray | None = None
) -> Graph:
    """`fibres` (voxel, 3) replace the rule's."""
    spacing = (wall.weights.sum() / node_count) ** (1 / 3)  # voxels
    nodes, owner = _cluster(wall, node_count)
    edges = _edges_within_wall(wall, nodes, owner, REACH * spacing)
    order, layer_sizes = _layers(edges, len(nodes))
    rank = np.argsort(order)
    nodes, owner, edges = nodes[order], rank[owner], np.unique(np.sort(rank[edges], axis=0), axis=1)

    members = sparse.csr_array((wall.weights, (owner, np.arange(len(owner)))))
    volume = members.sum(axis=1)
    average = sparse.diags_array(1 / volume) @ members
    volume = volume / volume.mean()
    points_mm, spacing_mm = wall.grid.to_mm(nodes), float(spacing * wall.grid.spacing_mm)
    across = unit(average @ coordinates.across)
    frames = local_frames(across, coordinates.long_axis)
    steps = (points_mm[edges[::-1]] - points_mm[edges]) / spacing_mm
    lengths = sparse.csr_array((np.linalg.norm(steps[0], axis=1), tuple(edges)), shape=(len(nodes),) * 2)

    fibre_cos, fibre_sin = _fibre_tensor(coordinates, fibres)
    layer_mm = 1.2 * wall.grid.spacing_mm
    features = {
        "depth": average @ (2 * coordinates.depth - 1),
        "fibre_cos": average @ fibre_cos,
        "fibre_sin": average @ fibre_sin,
        "endocardial": average @ np.exp(-((coordinates.to_endocardium_mm / layer_mm) ** 2)),
        "epicardial": average @ np.exp(-((coordinates.to_epicardium_mm / layer_mm) ** 2)),
        "septal": average @ coordinates.septal,
        "right": average @ coordinates.right,
        "height": average @ (2 * coordinates.height - 1),
        "log_thickness": np.log(average @ coordinates.thickness_mm / (2 * spacing_mm)),
        "log_volume": np.log(volume),
        "facing_base": across @ coordinates.long_axis,
        "behind_epicardium": np.full(len(nodes), wall.source == "epicardium"),
        "behind_endocardium": np.full(len(nodes), wall.source == "endocardium"),
    }
    return Graph(
        points_mm=points_mm,
        spacing_mm=spacing_mm,
        volume=volume.astype(np.float32),
        features=np.column_stack([features[name] for name in NODE_FEATURES]).astype(np.float32),
        layer_sizes=layer_sizes,
        edges=edges.astype(np.int32),
        edge_steps=np.einsum("sedx,sex->sed", frames[edges], steps).astype(np.float16),
        region_distance=dijkstra(lengths, False, spread_evenly(nodes, REGION_COUNT)).T.astype(np.float16, order="C"),
    )


def _fibre_tensor(coordinates: Coordinates, fibres: np.ndarray | None) -> np.ndarray:
    """(2, voxel): cos and sin of twice the helix angle, less for a fibre that leaves the wall's plane."""
    if fibres is None:
        helix = helix_radians(coordinates.depth)
        return np.array([np.cos(2 * helix), np.sin(2 * helix)])
    around, along, _ = np.einsum("vdx,vx->dv", local_frames(coordinates.across, coordinates.long_axis), fibres)
    return np.array([around**2 - along**2, 2 * around * along])


def spread_evenly(points: np.ndarray, count: int) -> np.ndarray:
    """Indices of up to `count` distinct points, each the farthest from those before it."""
    return _farthest_points(np.ascontiguousarray((points - points.mean(axis=0)).T, np.float32), count)


@njit(cache=CAN_CACHE)
def _farthest_points(points: np.ndarray, count: int) -> np.ndarray:
    x, y, z = points[0], points[1], points[2]
    chosen = np.empty(count, np.int64)
    gap = np.full(len(x), np.inf, np.float32)
    latest = np.argmax(x * x + y * y + z * z)
    for index in range(count):
        chosen[index] = latest
        a, b, c = x[latest], y[latest], z[latest]
        for point in range(len(x)):
            gap[point] = min(gap[point], (x[point] - a) ** 2 + (y[point] - b) ** 2 + (z[point] - c) ** 2)
        latest = np.argmax(gap)
        if gap[latest] == 0:
            return chosen[: index + 1]
    return chosen


def _cluster(wall: Wall, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Lloyd's relaxation: centres of clusters of like volume, and the cluster of each voxel."""
    # A fixed jitter breaks the lattice's many ties, which would otherwise fall to rounding errors.
    voxels = wall.voxels + np.random.default_rng(0).uniform(-0.05, 0.05, wall.voxels.shape)
    core = voxels[wall.weights >= min(0.5, np.median(wall.weights))]
    nodes = core[spread_evenly(core, count)]
    for _ in range(5):
        owner = np.unique(KDTree(nodes).query(voxels)[1], return_inverse=True)[1]
        totals = np.column_stack([np.bincount(owner, wall.weights * column) for column in voxels.T])
        nodes = totals / np.bincount(owner, wall.weights)[:, None]
    return nodes, owner


def _edges_within_wall(wall: Wall, nodes: np.ndarray, owner: np.ndarray, reach: float) -> np.ndarray:
    pairs = KDTree(nodes).query_pairs(reach, output_type="ndarray").T
    along = np.linspace(0, 1, 8)[1:-1, None, None]
    samples = (1 - along) * nodes[pairs[0]] + along * nodes[pairs[1]]
    muscle = ndimage.map_coordinates(wall.fraction, samples.transpose(2, 0, 1), order=1)
    # Clusters that touch are always joined, so the graph is in one piece like the wall.
    owners = np.full(wall.fraction.shape, -1)
    owners[tuple(wall.voxels.T)] = owner
    touching = np.hstack([[owner, owners[tuple((wall.voxels + step).T)]] for step in np.eye(3, dtype=int)])
    touching = touching[:, (touching[1] >= 0) & (touching[0] != touching[1])]
    return np.hstack([pairs[:, muscle.min(axis=0) > 0.15], touching])


def _layers(edges: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes ordered by hops from the start that gives the cheapest factorisation, and the count at each hop."""
    links = sparse.csr_array((np.ones(edges.shape[1]), tuple(edges)), shape=(count, count))
    candidates = shortest_path(links, directed=False, unweighted=True, indices=np.arange(16)).astype(int)
    hops = min(candidates, key=lambda hops: np.sum(np.bincount(hops) ** 3))
    return np.argsort(hops, kind="stable"), np.bincount(hops)
