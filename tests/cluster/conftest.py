import pytest

from brokers import valkey
from services import new_database, postgresql_server  # noqa: F401


@pytest.fixture
def store(request):
    return new_database(request.getfixturevalue("postgresql_server"))


@pytest.fixture
def broker(tmp_path):
    with valkey(tmp_path / "valkey") as process:
        yield process.url
