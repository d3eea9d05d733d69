import pytest
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401

from riskwake.replay import provider_errors
from riskwake.util.lru import LRU


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """No client may look for credentials, and no test learns from another's refusals."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setattr(provider_errors, "_refusals", LRU(16))
