import pytest

import cardiotwin


@pytest.fixture(scope="session")
def patient(example):
    return cardiotwin.read_patient(example / "patient")


@pytest.fixture(scope="session")
def twin(patient):
    return cardiotwin.personalize(patient)


@pytest.fixture(scope="session")
def sites_mm(example, patient):
    return cardiotwin.read_sites(example / "sites.csv", patient.mesh).points_mm[:3]


@pytest.fixture(scope="session")
def twin_folder(twin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored") / "twin"
    cardiotwin.save_twin(twin, folder)
    return folder
