"""The pose of one mapping session, or the reason why none can be trusted.

Lengths without a unit are in radii of the heart; an adult human's is 42 mm.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from cardiotwin.errors import InputError
from cardiotwin.files.patients.frames import Frame
from cardiotwin.registration.rigid import Anchors, Cloud, matching_pose, moved, poses_taking

STARTS = 400  # rotations; nearly any other is within 30 degrees of one
MIN_POINTS = 50
MIN_COVERAGE = 0.5  # of the surface; a patch fits in many places
DISTINCT = 0.1  # two poses this far apart are rivals
# Differences of misfit, in variances of the mean gap.
DECISIVE = 20.0  # by which the best pose must beat its rivals, or a given pose
MIRRORED = 6.0  # by which a mirror image must not beat it
MAX_AUTOMATIC_UNCERTAINTY, MAX_AUTOMATIC_UNCERTAINTY_MM = 0.06, 2.0  # both hold
MAX_UNCERTAINTY = 0.15
MAX_MEDIAN_GAP = 0.1
MAX_LANDMARK_GAP = 0.2
MIN_LANDMARK_WIDTH = 0.08  # root-mean-square distance from their line
LANDMARK_ERROR = 0.04  # of each coordinate, at the least
TRANSFORM_ERROR = 0.05
MAX_REFINEMENT = 0.25
_MAX_POINTS = 1000
_GIVE_LANDMARKS = (
    "Give three or more landmarks (x,y,z,map_x,map_y,map_z) or a transform, and name that file under `align` in "
    "pacing.csv; or give this and a map of another chamber the same `session`."
)


@dataclass(frozen=True, eq=False)
class Alignment:
    pose: np.ndarray  # [4, 4] from the map's mm to the mesh's mm
    method: str  # completes "aligned ..."


def align(label: str, frame: Frame, cloud: Cloud | None, radius_mm: float) -> Alignment:
    """`cloud` holds those of the session's points that belong on a surface."""
    cloud = cloud.first(_MAX_POINTS) if cloud else None
    if frame.landmarks_mm is not None:
        pose, anchors, method = _by_landmarks(label, frame.landmarks_mm, radius_mm)
    elif frame.transform is not None:
        pose, anchors, method = frame.transform, None, "by the given transform"
    elif cloud:
        return _by_shape(label, cloud)
    else:
        raise InputError(f"{label} cannot be aligned to an unknown surface. Give `chamber` or `surface` in pacing.csv.")
    if not cloud or len(cloud.points_mm) < 10:
        return Alignment(pose, f"{method}, not refined")
    return _refined(label, cloud, pose, anchors, method)


def _by_landmarks(label: str, landmarks_mm: np.ndarray, radius_mm: float) -> tuple[np.ndarray, Anchors, str]:
    from_mm, to_mm = landmarks_mm
    count = len(from_mm)
    width_mm = min(np.linalg.svd(ends - ends.mean(axis=0))[1][1] for ends in landmarks_mm) / np.sqrt(count)
    if width_mm < MIN_LANDMARK_WIDTH * radius_mm:
        raise InputError(
            f"{label} could turn about its landmarks, which lie within {width_mm:.1f} mm of a line, so the alignment "
            "is ambiguous. Add a landmark far from that line, and give those in the map in mm."
        )
    pose = matching_pose(from_mm, to_mm)
    gaps_mm = np.linalg.norm(moved(pose, from_mm) - to_mm, axis=1)
    variance_mm2 = np.sum(gaps_mm**2) / (3 * count - 6)
    if np.sqrt(3 * variance_mm2) > MAX_LANDMARK_GAP * radius_mm:
        raise InputError(
            f"{label} has landmarks that no rigid motion matches: landmark {gaps_mm.argmax() + 1} stays "
            f"{gaps_mm.max():.0f} mm off. Check that each row pairs the same place, and that the map's are in mm."
        )
    anchors = Anchors(from_mm, to_mm, max(variance_mm2, (LANDMARK_ERROR * radius_mm) ** 2))
    return pose, anchors, f"by {count} landmarks, which match within {gaps_mm.max():.1f} mm"


def _refined(label: str, cloud: Cloud, given: np.ndarray, landmarks: Anchors | None, method: str) -> Alignment:
    """The surfaces decide what they can, and the given pose holds the rest, such as the turn of a round ventricle."""
    radius_mm, points_mm = cloud.radius_mm, cloud.points_mm[:100]
    anchors = landmarks or Anchors(
        points_mm, moved(given, points_mm), len(points_mm) * (TRANSFORM_ERROR * radius_mm) ** 2
    )
    pose = given
    for _ in range(4):
        pose = cloud.refined(pose[None], 8, anchors=anchors, doubt_mm2=cloud.doubt_mm2(pose))[0]
    shift_mm, gap_mm = cloud.apart_mm(pose, given), np.median(cloud.gaps_mm(pose))
    remedy = f"Check the {'landmarks' if landmarks else 'transform'}, and `chamber` and `surface` in pacing.csv."
    if not landmarks and np.median(cloud.gaps_mm(np.linalg.inv(given))) < np.median(cloud.gaps_mm(given)) / 2:
        remedy = "Its inverse fits better: give the transform from the map to the mesh."
    if gap_mm > MAX_MEDIAN_GAP * radius_mm or shift_mm > MAX_REFINEMENT * radius_mm:
        raise InputError(
            f"{label} fits poorly when aligned {method}: it lies a median of {np.median(cloud.gaps_mm(given)):.1f} mm "
            f"from {_named(cloud)}, and {gap_mm:.1f} mm once moved by {shift_mm:.0f} mm. {remedy}"
        )
    if len(cloud.points_mm) >= MIN_POINTS:
        # Swapped landmarks turn a ventricle about its axis, which leaves it near its surface.
        best = _search(cloud)[0]
        misfit_mm2, least_mm2 = cloud.misfit_mm2(np.array([pose, best]))
        is_better = misfit_mm2 - least_mm2 > DECISIVE * cloud.doubt_mm2(best) and _coverage(cloud, best) >= MIN_COVERAGE
        if is_better and (apart_mm := cloud.apart_mm(best, pose)) > DISTINCT * radius_mm:
            raise InputError(
                f"{label} fits poorly when aligned {method}: its shape matches {_named(cloud)} clearly better in a "
                f"pose {apart_mm:.0f} mm away. {remedy} Or set `align` to auto."
            )
    uncertainty_mm = cloud.uncertainty_mm(pose, anchors)
    if uncertainty_mm > MAX_UNCERTAINTY * radius_mm:
        raise InputError(
            f"{label} has an ambiguous alignment: its landmarks and shape leave it uncertain by {uncertainty_mm:.0f} "
            "mm. Add landmarks, far from the others."
        )
    return Alignment(pose, f"{method}, then refined by {shift_mm:.1f} mm (uncertainty {uncertainty_mm:.1f} mm)")


def _by_shape(label: str, cloud: Cloud) -> Alignment:
    def refusal(cause: str) -> InputError:
        return InputError(f"{label} cannot be aligned automatically, as {cause}. {_GIVE_LANDMARKS}")

    if len(cloud.points_mm) < MIN_POINTS:
        raise refusal(f"its points, read as mm, are at only {len(cloud.points_mm)} places of the {MIN_POINTS} needed")
    poses, radius_mm = _search(cloud), cloud.radius_mm
    best, misfits_mm2 = poses[0], cloud.misfit_mm2(poses)
    if (gap_mm := np.median(cloud.gaps_mm(best))) > MAX_MEDIAN_GAP * radius_mm / 2:
        raise refusal(
            f"it fits poorly: at best it lies a median of {gap_mm:.1f} mm from {_named(cloud)}. Check `chamber` and "
            "`surface`, and that its points are in mm"
        )
    if (coverage := _coverage(cloud, best)) < MIN_COVERAGE:
        raise refusal(f"it covers only {coverage:.0%} of {_named(cloud)}, which leaves its place ambiguous")
    mirrored = replace(cloud, points_mm=-cloud.points_mm)
    other = _search(mirrored)[0]
    if misfits_mm2[0] - mirrored.misfit_mm2(other) > MIRRORED * mirrored.doubt_mm2(other):
        raise refusal(f"its mirror image fits {_named(cloud)} better. Check the order and signs of its axes")
    if len(poses) > 1 and misfits_mm2[1] - misfits_mm2[0] < DECISIVE * cloud.doubt_mm2(best):
        raise refusal(
            f"its shape is ambiguous: it fits {_named(cloud)} about as well in two poses that are "
            f"{cloud.apart_mm(poses[1], best):.0f} mm apart"
        )
    uncertainty_mm = cloud.uncertainty_mm(best)
    if uncertainty_mm > min(MAX_AUTOMATIC_UNCERTAINTY * radius_mm, MAX_AUTOMATIC_UNCERTAINTY_MM):
        raise refusal(f"its shape is ambiguous: it can slide by {uncertainty_mm:.1f} mm along {_named(cloud)}")
    return Alignment(best, f"automatically (uncertainty {uncertainty_mm:.1f} mm)")


def _search(cloud: Cloud) -> np.ndarray:
    """The best distinct poses, the very best first. Each round refines fewer poses with more points."""
    centres_mm = np.array([surface.points_mm.mean(axis=0) for surface in cloud.surfaces])
    rotations = Rotation.random(STARTS, rng=0).as_matrix()
    poses = poses_taking(rotations, np.median(cloud.points_mm, axis=0), centres_mm[cloud.owner].mean(axis=0))
    few, more = cloud.first(64), cloud.first(250)
    poses = few.refined(few.refined(poses, 5, roughly=True, outlier_radii=0.8), 7, roughly=True, outlier_radii=0.25)
    poses = more.refined(_distinct(more, poses, 30, roughly=True), 12, roughly=True)
    return _distinct(cloud, cloud.refined(_distinct(cloud, poses, 5, roughly=True), 15), 5)


def _distinct(cloud: Cloud, poses: np.ndarray, count: int, roughly: bool = False) -> np.ndarray:
    poses, kept = poses[np.argsort(cloud.misfit_mm2(poses, roughly))], []
    for _ in range(count):
        if len(poses):
            kept.append(poses[0])
            poses = poses[cloud.apart_mm(poses, poses[0]) > DISTINCT * cloud.radius_mm]
    return np.array(kept)


def _coverage(cloud: Cloud, pose: np.ndarray) -> float:
    """The share of a surface that has a point near it, for the best covered one."""
    placed_mm, reach_mm = moved(pose, cloud.points_mm), 0.25 * cloud.radius_mm
    return max(
        float(np.mean(KDTree(placed_mm[cloud.owner == index]).query(surface.points_mm[::10])[0] < reach_mm))
        for index, surface in enumerate(cloud.surfaces)
    )


def _named(cloud: Cloud) -> str:
    return "the " + " and ".join(surface.name for surface in cloud.surfaces)
