import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from browsers import browser, page  # noqa: F401

from riskwake.server import fitting


@pytest.fixture(autouse=True)
def may_fit(monkeypatch):
    """Fits run on a thread, which is quicker to start, and only while this event is set."""
    event = threading.Event()
    event.set()
    pool = lambda *_: ThreadPoolExecutor(1, initializer=event.wait)  # noqa: E731
    monkeypatch.setattr(fitting, "ProcessPoolExecutor", pool)
    yield event
    event.set()
