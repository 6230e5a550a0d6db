from dataclasses import replace

import numpy as np
import pytest

import cardiotwin
from cardiotwin.methods.personalize import refit


@pytest.fixture(scope="session")
def twin(example):
    return cardiotwin.personalize(example / "patient")


@pytest.fixture(scope="session")
def line_twin(twin):
    """Its times are a line in the distance, so a plan's figures can be worked out by hand."""
    return refit(twin, twin.recordings, "distance")


@pytest.fixture(scope="session")
def sites_mm(example, twin):
    return cardiotwin.read_sites(example / "sites.csv", twin.mesh).points_mm


@pytest.fixture(scope="session")
def scar_mm(twin):
    return twin.mesh.points_mm[np.nanargmax(twin.tissue["scar_probability"])]


@pytest.fixture(scope="session")
def left_only(line_twin):
    """As if the anatomy had found one ventricle."""
    coordinates = line_twin.study.coordinates
    none = np.zeros_like(coordinates.right)
    study = replace(line_twin.study, coordinates=replace(coordinates, chambers=1, right=none, septal=none))
    return replace(line_twin, study=study)
