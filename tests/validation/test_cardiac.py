import json

import numpy as np
import pandas as pd

from cardiotwin.comparison.runner import METRICS
from cardiotwin.methods.registry import PAPER_NETWORKS
from cardiotwin.validation.cardiac import claims, settings, validate


def test_the_split_is_9_3_3_and_disjoint():
    parts = settings.TRAINING, settings.VALIDATION, settings.NEW_SCARS
    assert [len(part) for part in parts] == [9, 3, 3] and len({s for part in parts for s in part}) == 15
    assert not {s.heart for s in settings.NEW_HEARTS} & {s.heart for part in parts for s in part}


def test_a_small_run_scores_every_method_in_every_group(tmp_path):
    result = validate(tmp_path / "out", seed=3, retrain=False, steps=None, evaluations=1, sizes=[3], per_group=1)
    json.dumps(result, allow_nan=False)
    assert list(result["by_group"]) == [claims.NEW_SITES, claims.NEW_SCARS, claims.NEW_HEARTS]
    for scores in (result["seen"], result["unseen"]):
        assert set(scores) == {*PAPER_NETWORKS, "pvh", "meta"}
        assert scores["meta"]["mse"] < scores["global-gru"]["mse"] < 0.1
    assert result["seen"]["meta-gru"]["mse"] < result["seen"]["global-gru"]["mse"]
    assert result["claims"][0]["claim"] in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_claim_holds_fails_or_stays_open_as_the_scores_say():
    mse = {"meta-gru": 0.02, "global-gru": 0.04, "single-gru": 0.06, "instance-gru": 0.02, "pvh": 0.01}
    noise = iter(np.random.default_rng(0).normal(0, 1e-4, 100))
    rows = [
        dict.fromkeys(METRICS, 1.0)
        | {"group": group, "patient": setting.name, "method": method, "supports": 5, "error": None}
        | {"mse": value + next(noise) + (method == "instance-gru") * 0.01 * (rank - 1)}
        for group in (claims.NEW_SITES, claims.NEW_SCARS, claims.NEW_HEARTS)
        for rank, setting in enumerate(settings.TRAINING[:3])
        for method, value in mse.items()
    ]
    assert [claim["verdict"] for claim in claims.judge(pd.DataFrame(rows))[:4]] == ["holds", "holds", "open", "fails"]
