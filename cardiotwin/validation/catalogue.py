"""The models of the two image experiments, and how each is trained."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import nn

from cardiotwin.meta.elbo import GaussianHead
from cardiotwin.meta.series_model import Conditioning, KlWeights, SeriesModel
from cardiotwin.meta.trainer import Recipe
from cardiotwin.meta.transitions import GruRes, NeuralOde, RgnRes
from cardiotwin.validation import baselines
from cardiotwin.validation.forecaster import Forecaster, PaperModel
from cardiotwin.validation.networks import LATENTS, UNITS, ImageDecoder, InitialEncoder, SeriesEncoder
from cardiotwin.validation.tracker import Tracker
from cardiotwin.validation.weights import recipe

SUPPORTS = 15
KL_WEIGHTS = KlWeights(0.01, 0.01, 0.01)
TRANSITIONS: dict[str, Callable[[int], nn.Module]] = {  # from the context's size
    "gru-res": lambda size: GruRes(LATENTS, size, UNITS * (2 if size else 1)).start_at_rest(),
    "node": lambda size: NeuralOde(LATENTS, size, UNITS, substeps=1),
    "rgn-res": lambda size: RgnRes(LATENTS, size, UNITS),
}
BASELINES: dict[str, Callable[[], Forecaster]] = {
    "meta-dkf": partial(baselines.DeepKalmanFilter, with_supports=True),
    "dkf": baselines.DeepKalmanFilter,
    "vrnn": baselines.VariationalRnn,
    "dvbf": baselines.VariationalBayesFilter,
    "kvae": baselines.KalmanVae,
    "dona": baselines.SeparatedVariables,
}


@dataclass(frozen=True)
class Entry:
    build: Callable[[], Forecaster]
    recipe: Recipe
    supports: tuple[int, ...] = (SUPPORTS,)  # the set's possible sizes, in training and testing alike
    single: bool = False  # trained on the first task alone
    fine_tuned: bool = False  # also scored after gradient steps on the supports


def paper_model(transition: str, conditioning: Conditioning) -> PaperModel:
    if conditioning == "none":
        return PaperModel(SeriesModel(InitialEncoder(), TRANSITIONS[transition](0), ImageDecoder()), KL_WEIGHTS)
    encoder = SeriesEncoder()
    head = GaussianHead(encoder.size, LATENTS, (-6.0, 0.0))
    parts = InitialEncoder(), TRANSITIONS[transition](LATENTS), ImageDecoder()
    return PaperModel(SeriesModel(*parts, conditioning, encoder, head), KL_WEIGHTS)


_TUNED_BASELINES = ("dkf", "vrnn", "dvbf")  # those that the paper fine-tunes
_ANY_SIZE = tuple(range(1, SUPPORTS + 1))
_meta = partial(paper_model, "gru-res", "set")
_deterministic = partial(paper_model, "gru-res", "deterministic")
_gravity, _one_gravity = recipe(3000, 5e-3), recipe(1500, 5e-3)
_mixed, _mixed_baseline = recipe(8000, 6e-3), recipe(4000, 5e-3)

GRAVITY_MODELS = {
    "ours": Entry(Tracker, recipe(6000, 6e-3)),
    **{f"meta-{name}": Entry(partial(paper_model, name, "set"), _gravity) for name in TRANSITIONS},
    "meta-deterministic": Entry(_deterministic, _gravity),
    **{f"meta-gru-res-k{size}": Entry(_meta, _gravity, (size,)) for size in (1, 5, 10)},
    "meta-gru-res-variable": Entry(_meta, _gravity, _ANY_SIZE),
    **{
        name + suffix: Entry(partial(paper_model, name, "none"), budget, single=bool(suffix), fine_tuned=True)
        for suffix, budget in (("", _gravity), ("-single", _one_gravity))
        for name in TRANSITIONS
    },
    **{name: Entry(build, _gravity, fine_tuned=name in _TUNED_BASELINES) for name, build in BASELINES.items()},
    **{
        f"{name}-single": Entry(build, _one_gravity, single=True, fine_tuned=name in _TUNED_BASELINES)
        for name, build in BASELINES.items()
        if name != "meta-dkf"
    },
}
MIXED_MODELS = {
    "ours": Entry(Tracker, recipe(4000, 6e-3), _ANY_SIZE),
    "meta-gru-res": Entry(_meta, _mixed, _ANY_SIZE),
    "meta-deterministic": Entry(_deterministic, _mixed, _ANY_SIZE),
    "gru-res": Entry(partial(paper_model, "gru-res", "none"), _mixed, fine_tuned=True),
    **{
        name: Entry(BASELINES[name], _mixed_baseline, _ANY_SIZE, fine_tuned=name in _TUNED_BASELINES)
        for name in ("meta-dkf", "dkf", "kvae", "dona")
    },
}
