"""Mixed physics: balls, pendulums and springs under one model (Jiang et al. 2023, Figures 2A and 3)."""

from statistics import fmean

from cardiotwin.validation import contexts, published
from cardiotwin.validation.catalogue import MIXED_MODELS
from cardiotwin.validation.datasets import MIXED_PHYSICS
from cardiotwin.validation.experiment import Claim, Load, Page, Results, Table, at_most, cell, seed_table
from cardiotwin.validation.images import PROBED, ImageExperiment

FAMILIES = ("ball", "pendulum", "spring")
MAIN = "meta-gru-res"
WITH_CONTEXT = ("ours", MAIN, "meta-deterministic")


class MixedPhysics(ImageExperiment):
    name = "mixed-physics"
    description = (
        "One model forecasts a ball under four gravities at right angles, and a pendulum and a spring under four "
        "frictions each. The upward gravity and the friction of 0.1 are unseen. A model sees 3 frames (8 for DKF, KVAE "
        "and Donà's) and 1 to 15 supports, each size equally often. The ball moves as in gravity-16. Dist is the "
        "distance in pixels between the forecast's centroid and the truth's."
    )
    tasks, entries, support_sets = MIXED_PHYSICS, MIXED_MODELS, 60
    repeated = PROBED

    def present(self, results: Results, load: Load, seed: int) -> Page:
        models = list(results["unseen"])
        page = Page(_claims(results), [*_tables(results), *seed_table(results, "dist")])
        for family in FAMILIES:
            task = self.places("unseen", family=family)[0]
            page.pictures.append(self.strips(task, models, load, seed, f"The unseen {family}"))
        networks = {model: load(model) for model in WITH_CONTEXT if model in models}
        if networks:
            families = [task.family for task in self.tasks]
            results["clusters"] = contexts.clusters(page, networks, self.test_data(seed), families, seed)
            results["generation"] = contexts.generation(page, networks, self.test_data(seed), families, seed)
        return page


def _tables(results: Results) -> list[Table]:
    def row(label: str, dists: list[float], theirs: published.Row | None) -> list[str]:
        others = (*theirs, fmean(theirs)) if theirs else [None] * 4
        return [label, *(cell(*pair) for pair in zip([*dists, fmean(dists)], others, strict=True))]

    def rows(split: str, suffix: str = "") -> list[list[str]]:
        theirs = {} if suffix else published.MIXED_DIST
        return [
            row(model + suffix, [results["by_family"][f][split][model]["dist"] for f in FAMILIES], theirs.get(model))
            for model in results.get(split, ())
        ]

    unseen = (
        rows("unseen") + rows("unseen_15_supports", ", 15 supports") + rows("unseen_wrong_supports", ", wrong supports")
    )
    for model, stored in results["stored"].items():
        if tuned := stored.get("fine_tuned"):
            dists = [tuned["parts"][family]["unseen"]["dist"] for family in FAMILIES]
            unseen.append(row(f"{model}, fine-tuned (stored)", dists, published.MIXED_FINE_TUNED_DIST[model]))
    header = ["Model", "Ball", "Pendulum", "Spring", "Mean"]
    note = (
        "Published figures are in brackets. The paper gives one set, without saying which tasks it covers. "
        "Its 0.04 for KVAE's ball is probably a misprint."
    )
    return [Table("Dist on unseen tasks", header, unseen, note), Table("Dist on seen tasks", header, rows("seen"))]


def _claims(results: Results) -> list[Claim]:
    claims, theirs = [], published.MIXED_DIST[MAIN]
    for split in ("seen", "unseen"):
        if MAIN in results[split]:
            for family, target in zip(FAMILIES, theirs, strict=True):
                dist = results["by_family"][family][split][MAIN]["dist"]
                claims.append(at_most(f"{MAIN} matches the published Dist: {split} {family}", dist, target))
        if "ours" in results[split]:
            dist = results[split]["ours"]["dist"]
            claims.append(at_most(f"ours halves the published mean Dist: {split} tasks", dist, fmean(theirs) / 2))
    return claims
