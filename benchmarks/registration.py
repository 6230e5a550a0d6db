"""How well maps in an arbitrary pose are aligned to virtual hearts, and how often a wrong pose is accepted.

    python benchmarks/registration.py [HEARTS] [SEED]

The limits in cardiotwin.registration were chosen on seed 0. A map's true places come from the implicit surfaces of
the virtual heart, not from the labels that the registration derives; only the right endocardium has none, and is
what remains of the wall.
"""

import sys
import time
from collections import defaultdict
from contextlib import suppress

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from cardiotwin.cohort.fields import smooth_field
from cardiotwin.cohort.shapes import random_shape
from cardiotwin.errors import InputError
from cardiotwin.files import Mesh, Patient, Recording
from cardiotwin.files.patients.frames import Declaration, Frame, spread_over
from cardiotwin.preparation import heart_of, placed
from cardiotwin.registration.rigid import moved, poses_taking

POINTS, NOISE_MM, WRONG_MM = 300, 1.0, 5.0
DECLARED = {"lv": ("lv", "endocardium"), "rv": ("rv", "endocardium"), "epi": (None, "epicardium")}
CASES = {
    "auto, LV": dict(parts=["lv"]),
    "auto, RV": dict(parts=["rv"]),
    "auto, epicardium": dict(parts=["epi"]),
    "auto, LV and RV in one session": dict(parts=["lv", "rv"]),
    "auto, LV with its shell": dict(parts=["lv"], shell=True),
    "auto, half of the LV": dict(parts=["lv"], share=0.5),
    "4 landmarks, LV": dict(parts=["lv"], by="landmarks"),
    "transform, LV": dict(parts=["lv"], by="transform"),
    "warped: auto, LV": dict(parts=["lv"], warp_mm=1.5),
    "warped: auto, LV and RV": dict(parts=["lv", "rv"], warp_mm=1.5),
    "warped: 4 landmarks, LV": dict(parts=["lv"], by="landmarks", warp_mm=1.5),
    "mistake: auto, mirrored LV": dict(parts=["lv"], mirror=True),
    "mistake: landmarks swapped": dict(parts=["lv"], by="swapped"),
}


def virtual_heart(rng):
    """The mesh, its heart, and dense points on each of its surfaces."""
    while True:
        with suppress(InputError):
            shape = random_shape(rng)
            mesh = Mesh.from_arrays(shape.wall.points_mm, shape.wall.triangles)
            heart = heart_of(Patient(mesh, (), "wall"))
            break
    points_mm = spread_over(mesh.points_mm, mesh.triangles, 12_000)[0]
    scale_mm = heart.wall.grid.spacing_mm
    left_mm, outer_mm = (
        KDTree(spread_over(s.points_mm, s.triangles, 40_000)[0]).query(points_mm, distance_upper_bound=3 * scale_mm)[0]
        for s in (shape.endocardium, shape.epicardium)
    )
    parts = {"lv": points_mm[left_mm < 0.35 * scale_mm], "epi": points_mm[outer_mm < 0.35 * scale_mm]}
    if heart.coordinates.chambers == 2:
        voxel = heart.wall.nearest_voxel(points_mm)
        lining = heart.coordinates.to_endocardium_mm[voxel] < 0.5 * scale_mm
        parts["rv"] = points_mm[
            lining & (left_mm > 2 * scale_mm) & (outer_mm > scale_mm) & heart.coordinates.right[voxel]
        ]
    return mesh, heart, parts


def far_apart(rng, points_mm, count):
    chosen = [rng.integers(len(points_mm))]
    while len(chosen) < count:
        chosen.append(KDTree(points_mm[chosen]).query(points_mm)[0].argmax())
    return points_mm[chosen]


def trial(rng, mesh, heart, surfaces, parts, by="auto", shell=False, share=1.0, warp_mm=0.0, mirror=False):
    """The mean distance of the placed points from their true places; the CPU time; and any refusal."""
    pose = poses_taking(Rotation.random(rng=rng).as_matrix(), np.zeros(3), rng.normal(0, 100, 3))
    pose[0, :3] *= -1 if mirror else 1
    seed = rng.integers(2**32)

    def recorded(points_mm, noise_mm):
        fields = np.random.default_rng(seed)  # the same warp, whatever the points
        warp = np.column_stack([smooth_field(fields, points_mm, 35, waves=6) for _ in range(3)])
        return moved(pose, points_mm + warp_mm * warp + rng.normal(0, noise_mm, points_mm.shape))

    frame = Frame()
    if by == "transform":  # about 5 mm off
        centre_mm, turn = surfaces["lv"].mean(axis=0), Rotation.from_rotvec(rng.normal(0, 0.05, 3)).as_matrix()
        frame = Frame(transform=poses_taking(turn, centre_mm, centre_mm + rng.normal(0, 2.5, 3)) @ np.linalg.inv(pose))
    elif by != "auto":  # picked 2 mm off along each axis
        marks_mm = far_apart(rng, surfaces["lv"], 4 if by == "landmarks" else 3)
        frame = Frame(
            landmarks_mm=np.array([recorded(marks_mm, 2.0), marks_mm[[0, 2, 1]] if by == "swapped" else marks_mm])
        )
    truth, recordings, declarations = [], [], {}
    for part in parts:
        height = surfaces[part] @ rng.normal(size=3)
        mapped_mm = surfaces[part][height <= np.quantile(height, share)]
        truth.append(rng.choice(mapped_mm, POINTS))
        # Each point's time is its number.
        recordings.append(
            Recording(
                part, np.full(3, np.nan), recorded(truth[-1], NOISE_MM), np.arange(POINTS) * 1.0, rhythm="intrinsic"
            )
        )
        declarations[part] = Declaration(
            *DECLARED[part], frame, shell_mm=recorded(mapped_mm, NOISE_MM) if shell else None
        )
    started = time.process_time()
    try:
        result = placed(Patient(mesh, tuple(recordings), declarations=declarations), heart).recordings
    except InputError as error:
        return np.nan, time.process_time() - started, str(error)
    offsets = [found.points_mm - true[found.lat_ms.astype(int)] for found, true in zip(result, truth, strict=True)]
    return np.linalg.norm(np.vstack(offsets), axis=1).mean(), time.process_time() - started, ""


def main(hearts=20, seed=1):
    results = defaultdict(list)
    for index in range(hearts):
        rng = np.random.default_rng([seed, index])
        mesh, heart, surfaces = virtual_heart(rng)
        for name, case in CASES.items():
            if surfaces.keys() >= set(case["parts"]):
                results[name].append(trial(rng, mesh, heart, surfaces, **case)[:2])
    print(f"| Case | Maps | Refused | Within 2 mm | Over {WRONG_MM:g} mm | Median (mm) | Worst (mm) | CPU (s) |")
    for name in CASES:
        errors_mm, seconds = np.array(results[name]).T
        accepted = errors_mm[np.isfinite(errors_mm)]
        counts = len(errors_mm), len(errors_mm) - len(accepted), np.sum(accepted <= 2), np.sum(accepted > WRONG_MM)
        spread = f"{np.median(accepted):.1f} | {accepted.max():.1f}" if len(accepted) else " | "
        print(f"| {name} | {' | '.join(map(str, counts))} | {spread} | {np.median(seconds):.2f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
