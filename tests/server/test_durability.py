"""Kills the server under load, and feeds it bodies that are built to be costly."""

import gzip
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from services import answers, eventually, free_port
from traffic import PROTOBUF, Client, risk_of, serve_command, team_run

# Each line that it reads starts a server. Forking spares twenty rounds of imports.
SUPERVISOR = """
import os, sys
import riskwake.server.serving
from riskwake.cli import main
for _ in sys.stdin:
    if (pid := os.fork()) == 0:
        main(["serve", "--port", sys.argv[1], "--store", "killed.db"])
    print(pid, flush=True)
    os.waitpid(pid, 0)
"""


class Sender(threading.Thread):
    """Sends runs half at a time, and resends only what was not acknowledged, as exporters do."""

    def __init__(self, url, stop):
        super().__init__()
        self.url, self.stop, self.acknowledged, self.cut_off = url, stop, [], 0

    def run(self):
        with Client(self.url, verify=False) as client:
            while not self.stop.is_set():
                traces = [team_run() for _ in range(10)]
                for half in (slice(0, 2), slice(2, 4)):
                    spans = [span for trace in traces for span in trace.spans[half]]
                    eventually(lambda spans=spans: self.sent(client, spans))
                    self.acknowledged += [span.trace_id + span.id for span in spans]

    def sent(self, client, spans):
        try:
            return client.send_spans(spans).is_success
        except httpx.TransportError as error:
            self.cut_off += not isinstance(error, httpx.ConnectError)
            return False


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_twenty_kills_under_load_lose_no_span_and_store_none_twice():
    port, stop, rng = free_port(), threading.Event(), random.Random(0)
    senders = [Sender(f"http://127.0.0.1:{port}", stop) for _ in range(3)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}

    def acknowledged():
        return [key for sender in senders for key in sender.acknowledged]

    with subprocess.Popen([sys.executable, "-c", SUPERVISOR, str(port)], **pipes) as supervisor:
        for life in range(21):
            os.write(supervisor.stdin.fileno(), b"\n")
            pid, before = int(supervisor.stdout.readline()), len(acknowledged())
            try:
                eventually(lambda: answers(senders[0].url + "/healthz"))
                for sender in senders if life == 0 else ():
                    sender.start()
                eventually(lambda before=before: len(acknowledged()) > before)
                time.sleep(rng.random() / 20)
                if life == 20:
                    stop.set()
                    for sender in senders:
                        sender.join()
            except BaseException:
                stop.set()
                raise
            finally:
                os.kill(pid, signal.SIGKILL)

    assert sum(sender.cut_off for sender in senders) >= 10, "the kills should meet requests"
    with closing(sqlite3.connect("killed.db")) as store:
        assert sorted(key for (key,) in store.execute("SELECT id FROM spans")) == sorted(
            acknowledged()
        )
        runs = store.execute(
            "SELECT status, round(risk, 3), (SELECT count(*) FROM steps WHERE run_id = runs.id) "
            "FROM runs"
        ).fetchall()
    assert runs == [("ended", round(risk_of(team_run()), 3), 3)] * (len(acknowledged()) // 4)


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads peak memory in /proc")
def test_bodies_that_would_swell_are_refused_in_bounded_memory():
    def repeated(head, unit, megabytes):
        block = gzip.compress(unit * (2**20 // len(unit)))
        return gzip.compress(head) + block * megabytes

    json = {"content-type": "application/json"}
    bodies = [
        (repeated(b"", b"\0", 8000), PROTOBUF),
        (repeated(b"", b"\n\0", 63), PROTOBUF),
        (repeated(b'{"resourceSpans":[', b"{},", 63), json),
        (repeated(b'{"unknown":[', b"[],", 63), json),
    ]
    with serve_command() as server:
        for body, headers in bodies:
            zipped = headers | {"content-encoding": "gzip"}
            assert server.post("/v1/traces", content=body, headers=zipped).status_code == 413
        assert server.run(server.export(team_run()).id)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 512 * 1024
