import asyncio
from types import SimpleNamespace

import pytest
from services import any_store, postgresql_server  # noqa: F401
from traffic import serving

from riskwake.pipeline.alerts import route


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    """A hundred servers stop in these tests, and uvicorn sleeps two or three times in each stop."""
    hurried = vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)}
    monkeypatch.setattr("uvicorn.server.asyncio", SimpleNamespace(**hurried))
    monkeypatch.setattr(route, "POLL_SECONDS", 0.05)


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
