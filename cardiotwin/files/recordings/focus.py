"""Where a beat was paced, judged from its activation map alone."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from cardiotwin.errors import InputError
from cardiotwin.files.meshes.mesh import Mesh
from cardiotwin.files.patients.pacing import SITE_REMEDY

_MIN_POINTS, _MAX_POINTS = 20, 600
_NEIGHBOURS = 7
_MIN_CORRELATION = 0.6  # of time with distance from the focus, by rank
_FASTEST_M_S = 2.0  # a map that spreads faster is carried by the Purkinje system, from many breakthroughs
_DEEP_SHARE = 0.12  # of the map's range: a second minimum this far below its pass is no noise
_EARLY_SHARE = 0.45  # of the time expected at its distance: any later, it may be the same wave breaking through
_EARLY_FIT = 0.2  # share of the points that locate the focus
_INTRINSIC = (
    "For a beat of the heart's own, set rhythm = intrinsic in pacing.csv; for a paced one, give its sites there"
)


def estimate_site(
    path: Path, points_mm: np.ndarray, lat_ms: np.ndarray, mesh: Mesh, on_mesh: bool = True
) -> np.ndarray:
    """The node that the map spreads from, or in another frame its own point; an error if there is no such place."""

    def refusal(cause: str, remedy: str = SITE_REMEDY) -> InputError:
        return InputError(
            f"{path}: nothing says where '{path.stem}' was paced, and the site cannot be estimated, as {cause}. "
            f"{remedy}. That table has a row for each recording (recording,rhythm,x,y,z)."
        )

    timed, nodes_mm = np.isfinite(lat_ms), mesh.points_mm[mesh.modelled] if on_mesh else points_mm
    points_mm, lat_ms = _thinned(points_mm[timed], lat_ms[timed], mesh.size_mm)
    if len(lat_ms) < _MIN_POINTS:
        raise refusal(f"it has times at fewer than {_MIN_POINTS} places")
    neighbours = KDTree(points_mm).query(points_mm, _NEIGHBOURS)[1]
    around_ms = np.sort(lat_ms[neighbours[:, 1:]], axis=1)
    # A wrong annotation is earlier than all around it by more than they differ among themselves.
    spread_ms = np.median(around_ms[:, -2] - around_ms[:, 1])
    sound = (lat_ms > around_ms[:, 0] - 1.5 * spread_ms) & (lat_ms < around_ms[:, -1] + 1.5 * spread_ms)
    sound |= spread_ms == 0
    smooth_ms = np.where(sound, lat_ms, np.median(around_ms, axis=1))[neighbours[:, :4]].mean(axis=1)
    first = int(smooth_ms.argmin())
    site_mm = _cone_tip(points_mm[sound], lat_ms[sound], points_mm[neighbours[first]], nodes_mm)

    distance_mm = np.linalg.norm(points_mm - site_mm, axis=1)
    elapsed_ms, range_ms = smooth_ms - smooth_ms[first], np.ptp(smooth_ms)
    ranks = [values.argsort().argsort() for values in (distance_mm, smooth_ms)]
    if not range_ms or np.corrcoef(*ranks)[0, 1] < _MIN_CORRELATION:
        raise refusal("its times do not grow with the distance from one focus")
    slowness = np.median(elapsed_ms) / np.median(distance_mm)
    if slowness < 1 / _FASTEST_M_S:
        raise refusal(
            f"it spreads at {1 / max(slowness, 1e-9):.1f} m/s, too fast for a beat from one focus", _INTRINSIC
        )
    for other in _other_minima(smooth_ms, neighbours, _DEEP_SHARE * range_ms):
        if elapsed_ms[other] < _EARLY_SHARE * slowness * distance_mm[other]:
            foci = f"{mesh.place(site_mm)} and {mesh.place(points_mm[other])}"
            raise refusal(f"it has more than one focus, near {foci}", _INTRINSIC)
    if np.mean(elapsed_ms[neighbours[elapsed_ms < 0.1 * range_ms]] > 0.7 * range_ms) > 0.03:
        raise refusal(
            "its earliest times lie beside its latest, as in re-entry", "Set rhythm = reentrant in pacing.csv"
        )
    return site_mm


def _thinned(points_mm: np.ndarray, lat_ms: np.ndarray, size_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """A dense map as the median point of each cube of a grid, which also rids it of wrong annotations."""
    order = np.lexsort([*points_mm.T, lat_ms])
    points_mm, lat_ms, side_mm = points_mm[order], lat_ms[order], size_mm / 40
    while True:
        cubes = ((points_mm - points_mm.min(axis=0)) // side_mm).astype(np.int64) @ [2**40, 2**20, 1]
        by_cube = np.argsort(cubes, kind="stable")
        _, starts, counts = np.unique(cubes[by_cube], return_index=True, return_counts=True)
        if len(starts) <= _MAX_POINTS:
            chosen = by_cube[starts + counts // 2]
            return points_mm[chosen], lat_ms[chosen]
        side_mm *= max(1.1, (len(starts) / _MAX_POINTS) ** (1 / 3))


def _cone_tip(points_mm: np.ndarray, lat_ms: np.ndarray, earliest_mm: np.ndarray, nodes_mm: np.ndarray) -> np.ndarray:
    """Of the nodes among the earliest points, the one whose distances best explain the times around them."""
    centre_mm = earliest_mm[0]
    near = np.argsort(np.linalg.norm(points_mm - centre_mm, axis=1))[: max(12, int(_EARLY_FIT * len(lat_ms)))]
    gaps_mm = np.linalg.norm(nodes_mm - centre_mm, axis=1)
    candidates_mm = nodes_mm[gaps_mm <= gaps_mm.min() + np.linalg.norm(earliest_mm[-1] - centre_mm)]
    candidates_mm = candidates_mm[:: len(candidates_mm) // 2000 + 1]
    # Nearer points count for more: further out, fibres and the wall's curve bend the cone.
    weights = 1 / (1 + np.arange(len(near)) / 8)
    distances = cdist(candidates_mm, points_mm[near])
    distances -= np.average(distances, axis=1, weights=weights)[:, None]
    fit = (distances * weights) @ lat_ms[near] / np.sqrt(distances**2 @ weights + 1e-12)
    return candidates_mm[fit.argmax()]


def _other_minima(lat_ms: np.ndarray, neighbours: np.ndarray, depth_ms: float) -> list[int]:
    """Floods the map in order of time; gives the lowest point of each pool that is this deep when it meets another."""
    links = [set(row) for row in neighbours.tolist()]
    for point, row in enumerate(neighbours.tolist()):
        for other in row:
            links[other].add(point)
    pool, minima = np.full(len(lat_ms), -1), []
    for point in np.argsort(lat_ms).tolist():
        met = sorted({int(pool[other]) for other in links[point]} - {-1}, key=lambda lowest: lat_ms[lowest])
        pool[point] = met[0] if met else point
        for lowest in met[1:]:
            pool[pool == lowest] = met[0]
            if lat_ms[point] - lat_ms[lowest] > depth_ms:
                minima.append(lowest)
    return minima + sorted(set(pool.tolist()), key=lambda lowest: lat_ms[lowest])[1:]
