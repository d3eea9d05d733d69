import pytest
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
