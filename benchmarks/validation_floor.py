"""The least Dist that any model can reach on the bouncing ball from three frames.

The frames show the ball's centre rounded to a pixel, which leaves its speed uncertain. This oracle is told the true
gravity and the true physics, and draws the exact posterior of the track by rejection.

    python benchmarks/validation_floor.py
"""

import numpy as np
import torch

from cardiotwin.validation import mechanics
from cardiotwin.validation.datasets import GRAVITY_16
from cardiotwin.validation.scores import image_scores

SERIES, DRAWS, SEEN = 250, 400, 3


def posterior(rng, seen, gravity):
    """(draw, frame) along one axis, given its first rounded positions."""
    kept = np.empty((0, 2))
    while len(kept) < DRAWS:
        start = rng.uniform(max(seen[0] - 0.5, mechanics.START[0]), min(seen[0] + 0.5, mechanics.START[1]), 20000)
        velocity = rng.uniform(-mechanics.TOP_SPEED, mechanics.TOP_SPEED, len(start))
        fits = (mechanics.bounce(start, velocity, gravity, SEEN).round() == seen).all(1)
        kept = np.concatenate([kept, np.column_stack([start, velocity])[fits]])
    return mechanics.bounce(*kept[:DRAWS].T.copy(), gravity, mechanics.FRAMES).round()


def geometric_median(points):
    """The point of least mean distance, by Weiszfeld's iteration: (draw, frame, xy) to (frame, xy)."""
    centre = points.mean(0)
    for _ in range(20):
        weights = 1 / np.linalg.norm(points - centre, axis=-1, keepdims=True).clip(1e-6)
        centre = (weights * points).sum(0) / weights.sum(0)
    return centre


def main():
    rng = np.random.default_rng(0)
    side = mechanics.SIDE
    rows = mechanics.draw_discs(np.argwhere(np.ones((side, side))).astype(float), mechanics.BALL_RADIUS)
    discs = (rows[..., None] >> np.arange(side) & 1).astype(np.float32).reshape(side, side, -1)
    least, expected, calibrated = [], [], []
    for task in (task for task in GRAVITY_16 if task.role == "unseen"):
        for track in mechanics.ball_tracks(rng, SERIES, np.array(task.gravity)).round():
            draws = np.stack([posterior(rng, track[:SEEN, axis], task.gravity[axis]) for axis in (0, 1)], axis=-1)
            best = geometric_median(draws)
            least.append(np.linalg.norm(best - track, axis=-1).mean())
            expected.append(np.linalg.norm(best - draws, axis=-1).mean())
            shares = [np.bincount(frame.astype(int) @ [side, 1], minlength=side**2) for frame in draws.swapaxes(0, 1)]
            images = (np.float32(shares) / DRAWS @ discs.reshape(side**2, -1), discs[*track.astype(int).T])
            scores = image_scores(*(torch.from_numpy(image).view(-1, side, side) for image in images))
            calibrated.append([scores[name] for name in ("dist", "mse", "blank")])
    for name, values in (("against the true tracks", least), ("expected under the posterior", expected)):
        print(f"least Dist, {name}: {np.mean(values):.2f} ± {np.std(values) / len(values) ** 0.5:.2f} px")
    print("exact pixel probabilities: Dist {:.2f} px, MSE {:.4f}, blank {:.3f}".format(*np.mean(calibrated, axis=0)))


if __name__ == "__main__":
    main()
