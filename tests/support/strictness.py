"""Importing `no_faults` fails each test in which riskwake kept a fault from the app."""

import pytest

import riskwake.testing


@pytest.fixture(autouse=True)
def no_faults(request):
    if "faults_expected" in request.keywords:
        yield
    else:
        with riskwake.testing.strict():
            yield
