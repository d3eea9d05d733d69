import pytest

from services import any_store, postgresql_server  # noqa: F401
from traffic import serving


@pytest.fixture
def server():
    with serving() as client:
        yield client


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One server for a file's tests, for those that do not mind each other's runs."""
    store = f"sqlite:///{tmp_path_factory.mktemp('store')}/runs.db"
    with serving(store=store, grpc_port=0, max_body_bytes=2**20) as client:
        yield client
