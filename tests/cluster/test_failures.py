"""Under load, each part fails in turn. No acknowledged span is lost, and none counts twice."""

import os
import random
import shlex
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import psycopg
import pytest
import redis
from brokers import valkey
from services import eventually, postgresql, running
from traffic import risk_of, team_run

from riskwake.model.errors import StoreError
from riskwake.server.cluster import batches
from riskwake.server.cluster.streams import Streams

CLAIM_SECONDS = 2


class Load(threading.Thread):
    """Sends runs half at a time, and resends only what was not acknowledged, as exporters do."""

    def __init__(self, receivers):
        super().__init__()
        self.receivers, self.stop = receivers, threading.Event()
        self.acknowledged, self.refused = [], 0

    def run(self):
        while not self.stop.wait(0.05):
            traces = [team_run() for _ in range(5)]
            for half in (slice(0, 2), slice(2, 4)):
                spans = [span for trace in traces for span in trace.spans[half]]
                eventually(lambda spans=spans: self._sent(spans))
                self.acknowledged += [span.trace_id + span.id for span in spans]

    def _sent(self, spans):
        try:
            status = random.choice(self.receivers).send_spans(spans).status_code
        except httpx.TransportError:
            status = 503
        assert status in (200, 503)
        self.refused += status != 200
        return status == 200

    def goes_on(self):
        before = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) >= before + 40)


def query(store, sql):
    with psycopg.connect(store) as database:
        return database.execute(sql).fetchall()


def freeze_while_it_holds_entries(worker, store):
    """Stops it in the middle of a transaction, with its locks held."""
    holding = (
        "SELECT 1 FROM pg_stat_activity JOIN pg_locks USING (pid) "
        f"WHERE locktype = 'advisory' AND granted AND application_name = '{worker.name}'"
    )

    def caught():
        os.kill(worker.process.pid, signal.SIGSTOP)
        time.sleep(0.05)
        if not (found := query(store, holding)):
            os.kill(worker.process.pid, signal.SIGCONT)
        return found

    eventually(caught)


@pytest.mark.timeout(400)
def test_no_failure_loses_a_span_or_counts_one_twice(tmp_path, replica):
    with ExitStack() as stack:
        store, broker = stack.enter_context(postgresql()), stack.enter_context(valkey(tmp_path))

        def start(role, name):
            url, claim = f"{store}?application_name={name}", ("--claim-seconds", CLAIM_SECONDS)
            client = stack.enter_context(replica(role, broker.url, url, *claim))
            client.name = name
            return client

        receivers = [start("receiver", f"receiver{n}") for n in range(2)]
        killed, paused, _ = (start("worker", f"worker{n}") for n in range(3))
        streams, load = stack.enter_context(closing(Streams(broker.url))), Load(receivers)
        load.start()
        stack.callback(load.join)
        stack.callback(load.stop.set)
        load.goes_on()

        freeze_while_it_holds_entries(killed, store)
        killed.process.kill()
        load.goes_on()

        freeze_while_it_holds_entries(paused, store)
        time.sleep(CLAIM_SECONDS * 2)
        os.kill(paused.process.pid, signal.SIGCONT)
        load.goes_on()

        receivers[0].process.kill()
        load.goes_on()

        broker.kill()
        broker.wait()
        eventually(lambda: receivers[1].get("/healthz").status_code == 503)
        stack.enter_context(valkey(tmp_path, port=broker.port))
        load.goes_on()

        folder = Path(query(store, "SHOW data_directory")[0][0])
        command = shlex.split((folder / "postmaster.opts").read_text())
        os.kill(int((folder / "postmaster.pid").read_text().split()[0]), signal.SIGINT)
        eventually(lambda: not (folder / "postmaster.pid").exists())
        load.goes_on()  # receivers need no store
        assert (receivers[1].get("/healthz").status_code, paused.get("/healthz").status_code) == (
            200,
            503,
        )
        is_ready = [Path(command[0]).with_name("pg_isready"), "-q", "-d", store]
        owner = {"user": "postgres"} if os.geteuid() == 0 else {}
        stack.enter_context(
            running(
                command,
                lambda: subprocess.run(is_ready).returncode == 0,
                signal.SIGQUIT,
                cwd=folder,
                **owner,
            )
        )
        load.goes_on()

        load.stop.set()
        load.join()
        eventually(lambda: streams.backlog() == 0)
        assert (streams.dead_count(), load.refused > 0) == (0, True)
        assert sorted(key for (key,) in query(store, "SELECT id FROM spans")) == sorted(
            load.acknowledged
        )
        runs = query(
            store,
            "SELECT status, round(risk * 1000), "
            "(SELECT count(*) FROM steps WHERE run_id = runs.id) FROM runs",
        )
        assert runs == [("ended", round(1000 * risk_of(team_run())), 3)] * (
            len(load.acknowledged) // 4
        )


def test_a_worker_that_starts_on_a_full_broker_drains_it(broker):
    with closing(Streams(broker)) as streams, redis.Redis.from_url(broker) as valkey_itself:
        streams.append(batches.pack(team_run().spans))
        valkey_itself.config_set("maxmemory", 1)
        with pytest.raises(StoreError, match="maxmemory"):
            streams.append(batches.pack(team_run().spans))
        assert (streams.backlog_seconds() >= 0, streams.backlog()) == (True, 1)
        streams.settle(streams.take(1))
        assert streams.backlog() == 0
