"""gravity-16: a bouncing ball under 16 gravities (Jiang et al. 2023, Tables 1 to 4)."""

from itertools import pairwise

from cardiotwin.validation import plots, published
from cardiotwin.validation.catalogue import BASELINES, GRAVITY_MODELS, TRANSITIONS
from cardiotwin.validation.datasets import GRAVITY_16
from cardiotwin.validation.experiment import Claim, Load, Page, Results, Table, at_most, cell, seed_table
from cardiotwin.validation.images import PROBED, ImageExperiment

BY_SIZE = {1: "meta-gru-res-k1", 5: "meta-gru-res-k5", 10: "meta-gru-res-k10", 15: "meta-gru-res"}
MAIN = "meta-gru-res"


class Gravity(ImageExperiment):
    name = "gravity-16"
    description = (
        "A ball bounces under one of 16 gravities, four of which no model was trained on. From 15 other series and "
        "the first 3 frames, a model forecasts all 20; DKF, VRNN, DVBF, KVAE and Donà's model see 8. The ball starts "
        "anywhere in the central 16 by 16 pixels, at up to 2 pixels a frame either way along each axis, and is drawn "
        "at its rounded position. Dist is the distance in pixels between the forecast's centroid and the truth's."
    )
    tasks, entries, support_sets = GRAVITY_16, GRAVITY_MODELS, 30
    repeated = PROBED

    def present(self, results: Results, load: Load, seed: int) -> Page:
        page = Page(_claims(results), [_dist_table(results), *_pooled_table(results), *seed_table(results, "dist")])
        models = [model for model in results["unseen"] if model not in BY_SIZE.values() or model == MAIN]
        page.pictures.append(self.strips(self.places("unseen")[1], models, load, seed, "An unseen gravity"))
        sizes = {size: model for size, model in BY_SIZE.items() if model in results["unseen"]}
        lines = {
            split: {size: results[split][model]["dist"] for size, model in sizes.items()}
            for split in ("seen", "unseen")
        } | {"published": {size: published.GRAVITY_POOLED[model][0] for size, model in BY_SIZE.items()}}
        page.pictures.append(
            plots.curves("meta-gru-res by the size of the support set", lines, "Supports", "Dist (px)")
        )
        return page


def _dist_table(results: Results) -> Table:
    rows = []
    for model, unseen in results["unseen"].items():
        theirs = published.GRAVITY_DIST.get(model, (None, None))
        tuned = results["stored"].get(model, {}).get("fine_tuned")
        pairs = (
            (results["seen"][model]["dist"], theirs[0]),
            (unseen["dist"], theirs[1]),
            (tuned and tuned["splits"]["unseen"]["dist"], published.GRAVITY_FINE_TUNED_DIST.get(model)),
        )
        rows.append([model, *(cell(*pair) for pair in pairs), f"{unseen['blank']:.0%}"])
    note = (
        "Published figures are in brackets. Fine-tuning is a stored figure, on the unseen gravities. "
        "A blank frame, where no pixel passes the threshold, counts as a ball in the corner. "
        "Three rounded positions leave the speed uncertain, so no model that sees only those can score below about 1.8 "
        "(benchmarks/validation_floor.py)."
    )
    return Table("Dist in pixels", ["Model", "Seen", "Unseen", "Fine-tuned", "Blank frames"], rows, note)


def _pooled_table(results: Results) -> list[Table]:
    rows = []
    for model, metrics in results.get("pooled", {}).items():
        theirs = published.GRAVITY_POOLED.get(model, [None] * 4)
        cells = zip(published.METRICS, theirs, (2, 2, 4, 2), strict=True)
        rows.append([model, *(cell(metrics[name], other, digits) for name, other, digits in cells)])
    header = ["Model", "Dist", "VPT-Dist", "MSE", "VPT-MSE"]
    return [Table("All 16 gravities", header, rows, "Published figures are in brackets.")] if rows else []


def _claims(results: Results) -> list[Claim]:
    unseen = {model: metrics["dist"] for model, metrics in results["unseen"].items()}
    target, claims = published.GRAVITY_DIST[MAIN][1], []
    if "ours" in unseen:
        claims.append(at_most("ours halves the published Dist on unseen gravities", unseen["ours"], target / 2))
    if MAIN not in unseen:
        return claims
    own, wrong = unseen[MAIN], results["unseen_wrong_supports"][MAIN]["dist"]
    claims += [
        at_most(f"{MAIN} matches the published Dist on unseen gravities", own, target),
        at_most("The right supports beat those of the opposite gravity", own, wrong),
        at_most("Unseen gravities cost at most a tenth more than seen ones", own, 1.1 * results["seen"][MAIN]["dist"]),
    ]
    groups = {
        "every global model": list(TRANSITIONS),
        "every model that sees 8 frames": list(BASELINES),
        "the other transitions": ["meta-node", "meta-rgn-res"],
    }
    for label, models in groups.items():
        if set(models) <= set(unseen):
            best = min(models, key=unseen.__getitem__)
            claims.append(at_most(f"{MAIN} beats {label}, the best of which is {best}", own, unseen[best]))
    if set(BY_SIZE.values()) <= set(unseen):
        dists = [results["pooled"][model]["dist"] for model in BY_SIZE.values()]
        evidence = ", ".join(f"{dist:.2f} with {size}" for size, dist in zip(BY_SIZE, dists, strict=True))
        claims.append(Claim("Dist falls as supports are added", all(a > b for a, b in pairwise(dists)), evidence))
    return claims
