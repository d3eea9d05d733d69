"""A crowd of readers, slow senders, a store past its limit, and a disk with no room."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from services import eventually
from traffic import PROTOBUF, Trace, serve_command, serving, team_run

from riskwake.model.run import Run
from riskwake.server import otlp_http, readers
from riskwake.store import health, retention


@pytest.fixture
def slow_loads(server, monkeypatch):
    """Loading a run whose id begins with `slow` lasts until `release` is set."""
    real, loads = server.service.store.load, SimpleNamespace(begun=[], release=threading.Event())

    def load(run_id):
        if run_id.startswith("slow"):
            loads.begun.append(run_id)
            loads.release.wait(60)
        return real(run_id)

    monkeypatch.setattr(server.service.store, "load", load)
    server.service.store.write([Run(id="slow")])
    yield loads
    loads.release.set()


def test_fifty_readers_of_one_run_hold_up_neither_ingest_nor_other_pages(server, slow_loads):
    with ThreadPoolExecutor(50) as crowd:
        reads = [crowd.submit(server.get, "/api/v1/runs/slow") for _ in range(50)]
        eventually(lambda: slow_loads.begun)
        assert server.run(server.export(team_run()).id)
        assert slow_loads.begun == ["slow"]
        slow_loads.release.set()
    assert {read.result().status_code for read in reads} == {200}


def test_a_reader_who_has_waited_too_long_is_asked_to_come_back(server, slow_loads, monkeypatch):
    with ThreadPoolExecutor(readers.AT_ONCE) as crowd:
        for n in range(readers.AT_ONCE):
            crowd.submit(server.get, f"/runs/slow{n}")
        eventually(lambda: len(slow_loads.begun) == readers.AT_ONCE)
        with monkeypatch.context() as impatient:
            impatient.setattr(readers, "MAX_WAIT_SECONDS", 0.01)
            refused = server.get("/runs")
        assert (refused.status_code, "retry-after" in refused.headers) == (503, True)
        assert server.get("/healthz").is_success
        server.export(team_run())
        slow_loads.release.set()
    assert server.get("/runs").is_success


def test_retention_spares_open_runs(any_store, monkeypatch):
    with serving(store=any_store) as server:
        store, trace = server.service.store, team_run()
        server.send_spans(trace.spans[:2])
        server.export(team_run())
        store.write([Run(id="running"), Run(id="paused", status="paused")])
        assert store.prune(max_bytes=1) == 1
        monkeypatch.setattr(retention, "_PAUSED_SECONDS", 0)
        assert store.prune(max_bytes=1, max_age=0) == 1
        server.send_spans(trace.spans[2:])
        assert {run.id for run in store.runs()} == {trace.id, "running"}
        assert len(server.run(trace.id)["steps"]) == 3


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux's prlimit")
def test_the_server_is_unhealthy_for_as_long_as_its_store_cannot_grow():
    import resource

    def bulky():
        trace = Trace()
        trace.chat("writer", os.urandom(100_000).hex())
        trace.end()
        return trace.spans

    with serve_command() as server:
        pid, size = server.process.pid, resource.RLIMIT_FSIZE
        unlimited = resource.prlimit(pid, size)
        resource.prlimit(pid, size, (2**20, unlimited[1]))
        eventually(lambda: server.send_spans(bulky()).status_code == 503)
        assert [server.get("/healthz").status_code for _ in range(2)] == [503, 503]
        assert server.get("/api/v1/runs").is_success
        resource.prlimit(pid, size, unlimited)
        assert server.get("/healthz").is_success  # though no sender has come since
        assert server.send_spans(bulky()).is_success


def test_a_disk_with_no_room_is_reported_before_any_write_has_failed(server, monkeypatch):
    monkeypatch.setattr(health, "_free_bytes", lambda path: 0)
    assert server.get("/healthz").status_code == 503


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs"])
def test_a_slow_upload_gets_an_answer_that_a_collector_retries(shared, monkeypatch, path):
    monkeypatch.setattr(otlp_http, "_UPLOAD_SECONDS", 0.05)
    head = f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: {PROTOBUF['content-type']}"
    with socket.create_connection(("127.0.0.1", shared.base_url.port), timeout=30) as sender:
        sender.sendall(f"{head}\r\ncontent-length: 1000\r\n\r\nthe start".encode())
        answer = sender.recv(4096)
    assert (answer.startswith(b"HTTP/1.1 503"), b"retry-after" in answer) == (True, True)


def test_logs_may_be_as_large_as_spans(server):
    records = [{"body": {"stringValue": "x" * 2**21}}]
    body = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    assert server.post("/v1/logs", json=body).status_code == 200
