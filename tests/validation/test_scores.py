import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cardiotwin.validation.disentanglement import interval
from cardiotwin.validation.flow import flow_scores
from cardiotwin.validation.scores import image_scores, otsu


def squares(*corners):
    images = torch.zeros(len(corners), 32, 32)
    for image, (x, y) in zip(images, corners, strict=True):
        image[y : y + 3, x : x + 3] = 1
    return images


def scored(forecast, truth):
    return {name: value.item() for name, value in image_scores(forecast, truth).items()}


def test_a_perfect_forecast():
    truth = squares((5, 5), (9, 20))
    assert scored(truth, truth) == {"dist": 0, "vpt_dist": 1, "mse": 0, "vpt_mse": 1, "blank": 0}


def test_dist_is_between_centroids_and_valid_time_ends_at_the_first_miss():
    scores = scored(squares((5, 5), (8, 9), (11, 13), (5, 5)), squares(*[(5, 5)] * 4))
    assert scores["dist"] == (0 + 5 + 10 + 0) / 4
    assert scores["vpt_dist"] == 0.5
    assert scores["mse"] == pytest.approx(18 / 1024 / 2)


def test_a_faint_forecast_counts_as_a_ball_in_the_corner():
    truth = squares((5, 7))
    assert scored(0.28 * truth, truth)["dist"] == 0
    faint = scored(0.26 * truth, truth)
    assert (faint["dist"], faint["blank"]) == (10, 1)


def test_the_first_row_and_column_and_an_empty_target_do_not_count():
    truth = squares((5, 7))
    framed = truth.clone()
    framed[:, 0] = framed[:, :, 0] = 1
    assert scored(framed, truth)["dist"] == scored(truth, 0 * truth)["dist"] == 0
    assert scored(framed, truth)["vpt_mse"] == 0


@given(st.integers(0, 1000))
def test_otsu_leaves_the_least_variance_within_the_classes(seed):
    image = np.random.default_rng(seed).beta(0.3, 1, (16, 16)).astype(np.float32)

    def within(threshold):
        return sum(part.var() * part.size for part in (image[image <= threshold], image[image > threshold]))

    assert within(otsu(image)) <= 1.005 * min(map(within, np.unique(image)[:-1]))


def test_the_flow_is_scored_on_the_forecast_frames_alone():
    truth = torch.zeros(25, 1, 1, 2, 4, 4)
    forecast = truth + 3
    forecast[:5] = 100
    assert flow_scores(forecast, truth)["rmse"].item() == pytest.approx(3)


def test_intervals_of_three_runs_cover_95_percent():
    intervals = [interval(runs) for runs in np.random.default_rng(0).normal(size=(600, 3))]
    assert np.mean([abs(mean) < margin for mean, margin in intervals]) == pytest.approx(0.95, abs=0.03)
