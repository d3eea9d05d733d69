import pytest
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401
from teams import SHAPES


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=SHAPES)
def shape(request):
    return request.param
