"""Importing `one_store` lets tests share a store, since creating one outlasts most of them.

A test that uses `cli`, or whose module sets `READS_THE_STORE`, still gets an empty one.
"""

import pytest


@pytest.fixture(autouse=True)
def one_store(isolated, request, tmp_path_factory, monkeypatch):
    if "cli" not in request.fixturenames and not hasattr(request.module, "READS_THE_STORE"):
        monkeypatch.setenv("RISKWAKE_STORE", str(tmp_path_factory.getbasetemp() / "shared.db"))
