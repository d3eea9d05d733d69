import multiprocessing
from contextlib import contextmanager

import pytest
from brokers import valkey
from services import answers, eventually, free_port, new_database, postgresql_server  # noqa: F401
from traffic import Client

SERVE = "import os, riskwake.cli; os.environ.update(environment); riskwake.cli.main(arguments)"


@pytest.fixture
def store(request):
    return new_database(request.getfixturevalue("postgresql_server"))


@pytest.fixture
def broker(tmp_path):
    with valkey(tmp_path / "valkey") as process:
        yield process.url


@pytest.fixture
def replica():
    """Starts `riskwake serve` in a fork of a process that has done the imports. Yields a client."""
    forks = multiprocessing.get_context("forkserver")
    preloaded = ["cli", "server.serving", "server.cluster.service"]
    forks.set_forkserver_preload(["pytest", "psycopg", *(f"riskwake.{m}" for m in preloaded)])

    @contextmanager
    def start(role, broker, store, *more, **environment):
        port = free_port()
        options = ["--port", port, "--role", role, "--broker", broker, "--store", store, *more]
        given = {"arguments": ["serve", *map(str, options)], "environment": environment}
        process = forks.Process(target=exec, args=(SERVE, given))
        process.start()
        try:
            with Client(f"http://127.0.0.1:{port}", verify=False) as client:
                eventually(lambda: not process.is_alive() or answers(f"{client.url}/healthz"))
                assert process.is_alive()
                client.process = process
                yield client
        finally:
            process.kill()
            process.join()

    return start
