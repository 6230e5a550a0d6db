"""One virtual patient: a random heart and tissue, and the solver's beats at a sample of its points."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cardiotwin.anatomy import Attachment, Graph, Heart, build_heart
from cardiotwin.anatomy.wall import Wall
from cardiotwin.cohort.shapes import Shape, random_shape
from cardiotwin.cohort.tissue import VirtualTissue, random_tissue
from cardiotwin.errors import InputError
from pde_sim import Solver, Stimulus

BEAT_COUNT = 16
POINT_COUNT = 3000
PROBE_COUNT = 48  # the first points, at which whole waveforms are kept
FRAME_MS = 4.0
RECOVERY_SHARE = 0.35  # of patients run to the end of recovery, which costs several times the activation alone
INTERIOR, EPICARDIUM, LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM = range(4)


@dataclass(frozen=True)
class VirtualHeart:
    """What the solver runs on."""

    shape: Shape
    anatomy: Heart
    points_mm: np.ndarray
    tets: np.ndarray
    layer: np.ndarray  # (node,) INTERIOR, EPICARDIUM, LEFT_ENDOCARDIUM or RIGHT_ENDOCARDIUM
    tissue: VirtualTissue


@dataclass(frozen=True)
class VirtualPatient:
    """The wall and graph are those that a user's mesh would give, which for a shell are not the true ones."""

    wall: Wall
    graph: Graph
    points_mm: np.ndarray  # (point, 3)
    points: Attachment
    layer: np.ndarray  # (point,)
    scar: np.ndarray  # (point,) bool
    speed_m_s: np.ndarray  # (point,)
    sites_mm: np.ndarray  # (beat, 3)
    sites: Attachment
    lat_ms: np.ndarray  # (beat, point), NaN where never activated; the rim of a draining scar may be
    duration_ms: np.ndarray  # (beat, point) from activation to repolarisation, NaN where not simulated
    potential_mv: np.ndarray  # (beat, frame, probe); no frames where recovery was not simulated


def random_heart(rng: np.random.Generator) -> VirtualHeart:
    shape = random_shape(rng)
    anatomy = build_heart(shape.wall.points_mm, shape.wall.triangles, "wall")
    points_mm, tets = anatomy.wall.tetrahedra(rng.uniform(0.3, 0.6))
    coordinates, voxel = anatomy.coordinates, anatomy.wall.nearest_voxel(points_mm)
    inner = (coordinates.to_endocardium_mm < coordinates.to_epicardium_mm)[voxel]
    outward = np.einsum(
        "px,px->p", points_mm - anatomy.wall.grid.to_mm(anatomy.wall.voxels[voxel]), coordinates.across[voxel]
    )
    thin = coordinates.thickness_mm[voxel] < 1.5 * anatomy.wall.grid.spacing_mm  # one voxel shows both faces
    inner = np.where(thin, outward < 0, inner)
    layer = np.where(inner, LEFT_ENDOCARDIUM + coordinates.right[voxel], EPICARDIUM)
    layer[np.bincount(tets.ravel()) == 24] = INTERIOR  # a node with all eight voxels around it
    return VirtualHeart(shape, anatomy, points_mm, tets, layer, random_tissue(rng, anatomy, points_mm))


def random_patient(seed: int, index: int) -> VirtualPatient:
    """Patient `index` of the cohort `seed`, on a heart of its own."""
    rng = np.random.default_rng([seed, index])
    while True:
        with suppress(InputError):  # a random shape may fall apart
            heart = random_heart(rng)
            if patient := pace_heart(rng, heart, *_view(rng, heart)):
                return patient


def pace_heart(
    rng: np.random.Generator,
    heart: VirtualHeart,
    seen: Heart,
    visible: np.ndarray,
    beats: int = BEAT_COUNT,
    probes: int = PROBE_COUNT,
    recovery_share: float = RECOVERY_SHARE,
) -> VirtualPatient | None:
    """Beats from and at the `visible` nodes. None when scar leaves too little to pace, or too few stimuli spread."""
    healthy = heart.tissue.speed_m_s > 0.6 * np.median(heart.tissue.speed_m_s)
    candidates = np.flatnonzero(visible & (heart.layer != INTERIOR) & healthy & ~heart.tissue.scar)
    if heart.tissue.scar.mean() > 0.4 or len(candidates) < beats:
        return None
    sites_mm = heart.points_mm[rng.choice(candidates, beats, replace=False)]
    nodes = rng.permutation(np.flatnonzero(visible))[:POINT_COUNT]
    radius_mm = rng.uniform(5, 8) * np.sqrt(heart.anatomy.wall.grid.spacing_mm / 2)
    pulse_ms = rng.uniform(12, 30)
    lat_only = rng.random() > recovery_share
    solution = Solver(heart.points_mm, heart.tets, heart.tissue.solver_tissue).run(
        [[Stimulus(site, radius_mm=radius_mm, duration_ms=pulse_ms)] for site in sites_mm],
        lat_only=lat_only,
        frame_ms=FRAME_MS,
        probes=nodes[:probes],
    )
    lat_ms = solution.lat_ms[:, nodes]
    spread = np.isfinite(lat_ms).mean(axis=1) > 0.7 * (1 - heart.tissue.scar[nodes].mean())
    spread &= ~solution.reentrant
    if spread.sum() < 8:
        return None
    duration_ms, potential_mv = np.full_like(lat_ms, np.nan), np.zeros((beats, 0, probes))
    if solution.repolarization_ms is not None and solution.potential_mv is not None:
        duration_ms, potential_mv = solution.repolarization_ms[:, nodes] - lat_ms, solution.potential_mv
    return VirtualPatient(
        wall=seen.wall,
        graph=seen.graph,
        points_mm=heart.points_mm[nodes].astype(np.float32),
        points=seen.attach(heart.points_mm[nodes]),
        layer=heart.layer[nodes].astype(np.int8),
        scar=heart.tissue.scar[nodes],
        speed_m_s=heart.tissue.speed_m_s[nodes].astype(np.float16),
        sites_mm=sites_mm[spread],
        sites=seen.attach_stimulus(sites_mm[spread]),
        lat_ms=lat_ms[spread].astype(np.float16),
        duration_ms=duration_ms[spread].astype(np.float16),
        potential_mv=potential_mv[spread].astype(np.float16),
    )


def _view(rng: np.random.Generator, heart: VirtualHeart) -> tuple[Heart, np.ndarray]:
    """The heart as the user's mesh shows it (whole, a sock or one chamber), and the nodes on that mesh."""
    draw = rng.random()
    if draw > 0.17:
        return heart.anatomy, np.ones(len(heart.layer), bool)
    surface, name, layer = (
        (heart.shape.epicardium, "epicardium", EPICARDIUM)
        if draw < 0.12
        else (heart.shape.endocardium, "endocardium", LEFT_ENDOCARDIUM)
    )
    seen = build_heart(surface.points_mm, surface.triangles, name)
    nearest_mm = seen.wall.grid.to_mm(seen.wall.voxels[seen.wall.nearest_voxel(heart.points_mm)])
    return seen, (heart.layer == layer) & (np.linalg.norm(nearest_mm - heart.points_mm, axis=1) < 3)
