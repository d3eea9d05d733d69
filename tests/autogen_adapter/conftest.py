import pytest

import riskwake.testing
from teams import SHAPES


@pytest.fixture(autouse=True)
def no_faults(request):
    if "faults_expected" in request.keywords:
        yield
    else:
        with riskwake.testing.strict():
            yield


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=SHAPES)
def shape(request):
    return request.param
