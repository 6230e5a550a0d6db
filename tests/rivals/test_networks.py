from dataclasses import replace

import numpy as np
import pytest
import torch

import cardiotwin
from cardiotwin.cohort.recordings import STANDARD_PROTOCOLS
from cardiotwin.comparison.cases import virtual_case
from cardiotwin.comparison.scores import run_case
from cardiotwin.methods.registry import PAPER_NETWORKS, Options, prepare_method
from cardiotwin.training.paper_task import PaperTask


@pytest.fixture(scope="module")
def cases(virtual_patients):
    return [virtual_case(np.random.default_rng(0), patient, STANDARD_PROTOCOLS["sock"]) for patient in virtual_patients]


def test_eikonal_is_far_ahead_of_the_line_and_its_interval_is_honest(cases):
    eikonal, line = ([run_case(case, name, 5, Options()).scores for case in cases] for name in ("eikonal", "distance"))
    assert np.mean([s.lat_mae_ms for s in eikonal]) < 0.5 * np.mean([s.lat_mae_ms for s in line])
    assert 0.8 < np.mean([s.coverage for s in eikonal]) < 0.98


@pytest.mark.parametrize("variant", PAPER_NETWORKS)
def test_each_variant_takes_its_context_from_where_it_should(cases, variant):
    case = cases[0]
    method = prepare_method(variant, case.heart, Options())

    def lat_ms(supports):
        query = case.queries[0]
        return method.fit(supports).probe(query.points_mm).pace(query.site_mm[None]).lat_ms

    first, second, third = case.supports[:3]
    reordered = torch.allclose(lat_ms([first, second, third]), lat_ms([third, first, second]), atol=0.05)
    slower = torch.allclose(lat_ms([first]), lat_ms([replace(first, lat_ms=1.5 * first.lat_ms)]), atol=0.05)
    assert reordered == (variant != "instance-gru")
    assert slower == (variant in ("global-gru", "single-gru"))


def test_meta_gru_slows_down_with_its_supports(cases):
    case = cases[0]
    method, query = prepare_method("meta-gru", case.heart, Options()), case.queries[0]
    usual, quick = (
        method.fit([replace(r, lat_ms=pace * r.lat_ms) for r in case.supports]).probe(query.points_mm)
        for pace in (1, 0.5)
    )
    assert quick.pace(query.site_mm[None]).lat_ms.mean() < 0.8 * usual.pace(query.site_mm[None]).lat_ms.mean()


def test_a_query_is_seen_for_its_first_frames_only(cases):
    case = cases[0]
    forecaster, query = prepare_method("meta-gru", case.heart, Options()).fit(case.supports), case.queries[0]

    def lat_ms(times_ms):
        shown = forecaster.shown([replace(query, lat_ms=times_ms)])
        return shown.probe(query.points_mm).pace(query.site_mm[None]).lat_ms

    assert torch.equal(lat_ms(query.lat_ms), lat_ms(query.lat_ms + 50 * (query.lat_ms > 85)))
    assert not torch.allclose(lat_ms(query.lat_ms), lat_ms(query.lat_ms + 15), atol=1)


@pytest.mark.parametrize("published", [False, True])
def test_every_weight_of_meta_gru_gets_a_gradient(small_cohort, published):
    task = PaperTask("meta-gru", tuple(small_cohort.glob("training/*.npz")), (), published)
    network = task.build_model()
    task.loss(network, np.random.default_rng(0)).backward()
    assert all(weight.grad.abs().sum() > 0 for weight in network.parameters())


@pytest.mark.parametrize("method", ["eikonal", "meta-gru", "global-gru"])
def test_a_stored_twin_forecasts_as_it_did(example, tmp_path, method):
    twin = cardiotwin.personalize(example / "patient", method)
    cardiotwin.save_twin(twin, tmp_path / "twin")
    sites = cardiotwin.Sites.from_coordinates(twin.mesh.points_mm[[5, 900]], twin.mesh, ["both"] * 2, [0, 25])
    before, after = (made.forecast(sites, frame_ms=20) for made in (twin, cardiotwin.load_twin(tmp_path / "twin")))
    np.testing.assert_allclose(after.lat_ms, before.lat_ms, atol=0.02)
    np.testing.assert_allclose(after.potential_mv, before.potential_mv, atol=0.1)
    assert np.median(before.potential_mv.max(axis=1)) > 0 and np.median(before.potential_mv[:, 0]) < -70


@pytest.mark.parametrize("method", ["instance-gru", "pvh"])
def test_train_makes_weights_for_that_method_alone(run_command, small_cohort, cases, tmp_path, method):
    run_command("train", "--cohort", small_cohort, "--out", tmp_path, "--method", method, "--steps", 2, "--workers", 1)
    own, heart = Options(tmp_path / "model.safetensors"), cases[0].heart
    assert prepare_method(method, heart, own).model_version != prepare_method(method, heart, Options()).model_version
    with pytest.raises(cardiotwin.InputError, match=f"is a model for {method}"):
        prepare_method("meta-gru", heart, own)
