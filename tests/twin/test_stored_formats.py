"""A twin as format 1 stored it. Every later release must open it and forecast the same; never regenerate it."""

from pathlib import Path

import numpy as np

import cardiotwin

FOLDER = Path(__file__).with_name("format-1")


def test_a_twin_of_format_1_opens_and_forecasts_as_it_did():
    twin = cardiotwin.load_twin(FOLDER / "twin")
    beats = twin.forecast(cardiotwin.read_sites(FOLDER / "sites.csv", twin.mesh), frame_ms=50)
    with np.load(FOLDER / "beats.npz") as stored:
        for name in ("lat_ms", "lat_low_ms", "lat_high_ms", "potential_mv"):
            np.testing.assert_allclose(getattr(beats, name), stored[name], atol=0.1)
