import pytest

import riskwake.testing
from graphs import Nodes, ainvoke, invoke


@pytest.fixture(autouse=True)
def no_faults(request):
    if "faults_expected" in request.keywords:
        yield
    else:
        with riskwake.testing.strict():
            yield


@pytest.fixture
def node():
    return Nodes()


@pytest.fixture(params=[invoke, ainvoke])
def how(request):
    return request.param
