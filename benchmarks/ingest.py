"""Spans scored and durable per CPU-second of the server, beside the floor of merely storing them.

python benchmarks/ingest.py [--spans 40000]
"""

import argparse
import json
import os
import random
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from riskwake.engine.graph import assess
from riskwake.formats import spans
from riskwake.formats.otlp import protobuf
from riskwake.formats.otlp.span import Span
from riskwake.formats.span_file import recordings_of
from riskwake.risk.scorer import RiskModel

PER_RUN, PER_BATCH, TEXT_BYTES, PARTS = 20, 500, 1000, 4
HEADERS = {"content-type": "application/x-protobuf"}


def foreign_run(rng: random.Random, words: list[str]) -> list[Span]:
    """A root, and model calls that each answer the one before: 15 attributes and 1 KB of text."""
    trace_id, root, began = os.urandom(16).hex(), os.urandom(8).hex(), time.time_ns()
    made, heard = [], "What do three widgets cost?"
    for n in range(PER_RUN - 1):
        said = " ".join(rng.choices(words, k=TEXT_BYTES // 7))[: TEXT_BYTES // 2]
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.agent.name": f"agent-{n % 4}",
            "gen_ai.input.messages": _messages("user", heard),
            "gen_ai.output.messages": _messages("assistant", said),
            "gen_ai.request.model": "model",
            "gen_ai.usage.input_tokens": 120,
            "gen_ai.usage.output_tokens": 120,
            **{f"app.detail.{k}": f"value {k}" for k in range(8)},
        }
        times = began + 2 * n, began + 2 * n + 1
        made.append(Span(trace_id, os.urandom(8).hex(), root, "chat", *times, attributes))
        heard = said
    return [*made, Span(trace_id, root, "", "request", began, began + 2 * PER_RUN)]


def foreign_runs(count: int) -> list[list[Span]]:
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(3, 9))) for _ in range(5000)]
    return [foreign_run(rng, words) for _ in range(count)]


def as_watched(run_spans: list[Span]) -> list[Span]:
    """The same run as a watching process would send it, scored already."""
    (recording,) = recordings_of(run_spans)
    run, steps = recording.run, recording.steps
    scored = zip(steps, assess(RiskModel(), run.task, steps), strict=True)
    told = [*(spans.step_attributes(run, *pair) for pair in scored), spans.run_attributes(run)]
    return [Span(run.id, os.urandom(8).hex(), "", "", 1, time.time_ns(), each) for each in told]


def _messages(role: str, text: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def batches(runs: list[list[Span]]) -> list[bytes]:
    flat = [span for run in runs for span in run]
    return [protobuf.encode(flat[n : n + PER_BATCH]) for n in range(0, len(flat), PER_BATCH)]


def in_parts(runs: list[list[Span]]) -> list[list[Span]]:
    """The same spans, so ordered that each run is spread over several batches."""
    size = PER_RUN // PARTS
    together = PER_BATCH // size
    return [
        run[start : start + size]
        for first in range(0, len(runs), together)
        for start in range(0, PER_RUN, size)
        for run in runs[first : first + together]
    ]


def floor(bodies: list[bytes], path: Path) -> float:
    """CPU-seconds to decode each span, and commit it to SQLite as JSON."""
    with closing(sqlite3.connect(path)) as store:
        store.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE spans (trace TEXT, id TEXT, body TEXT, PRIMARY KEY (trace, id))"
        )
        began = time.process_time()
        for body in bodies:
            rows = [(s.trace_id, s.id, json.dumps(s.attributes)) for s in protobuf.decode(body)]
            store.executemany("INSERT INTO spans VALUES (?, ?, ?)", rows)
            store.commit()
        return time.process_time() - began


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def server(store: str, *arguments: str) -> Iterator[tuple[httpx.Client, float]]:
    """A client of a new `riskwake serve`, and the seconds that it took to be ready."""
    port = free_port()
    command = [sys.executable, "-m", "riskwake", "serve", "--port", str(port), "--store", store]
    command += arguments
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
    began = time.monotonic()
    roomy = os.environ | {"RISKWAKE_STORE_MAX_MB": "1000000"}
    with client, subprocess.Popen(command, stderr=subprocess.DEVNULL, env=roomy) as process:
        try:
            while process.poll() is None:
                try:
                    client.get("/healthz").raise_for_status()
                    break
                except httpx.TransportError:
                    time.sleep(0.02)
            yield client, time.monotonic() - began
        finally:
            process.terminate()


def gauge(client: httpx.Client, name: str) -> float:
    lines = client.get("/metrics").text.splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


def delays_at_half_load(client: httpx.Client, runs: list[list[Span]]) -> tuple[float, list[float]]:
    """Sends a run a request: a third flat out, and the rest at half that pace.

    Gives that pace in spans a second, and the seconds from when each request was due until its
    answer, by which time its steps can be read.
    """
    bodies = [protobuf.encode(run) for run in runs]
    flat_out, began = len(bodies) // 3, time.perf_counter()
    for body in bodies[:flat_out]:
        client.post("/v1/traces", content=body, headers=HEADERS).raise_for_status()
    due = time.perf_counter()
    gap, delays = 2 * (due - began) / flat_out, []
    for body in bodies[flat_out:]:
        time.sleep(max(0, due - time.perf_counter()))
        client.post("/v1/traces", content=body, headers=HEADERS).raise_for_status()
        delays.append(time.perf_counter() - due)
        due += gap
    return PER_RUN / gap, delays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=40_000)
    count = parser.parse_args().spans // PER_RUN * PER_RUN
    foreign = foreign_runs(count // PER_RUN)
    loads = {
        "Foreign": foreign,
        f"Foreign, each run in {PARTS} parts": in_parts(foreign),
        "Watched": list(map(as_watched, foreign)),
    }
    for name, runs in loads.items():
        bodies = batches(runs)
        with tempfile.TemporaryDirectory() as folder, server(f"{folder}/runs.db") as started:
            client, ready = started
            idle = gauge(client, "process_resident_memory_bytes")
            before = gauge(client, "process_cpu_seconds_total")
            for body in bodies:
                client.post("/v1/traces", content=body, headers=HEADERS).raise_for_status()
            spent = gauge(client, "process_cpu_seconds_total") - before
            assert gauge(client, 'riskwake_spans_total{result="stored"}') == count
            least = floor(bodies, Path(folder, "floor.db"))
        print(
            f"{name}: {count / spent:,.0f} spans per CPU-second; floor {count / least:,.0f}; "
            f"ratio {least / spent:.2f}. Ready in {ready:.1f} s, at {idle / 2**20:.0f} MiB."
        )
    with tempfile.TemporaryDirectory() as folder, server(f"{folder}/runs.db") as (client, _):
        pace, delays = delays_at_half_load(client, foreign[:900])
    ranks = statistics.quantiles([1000 * delay for delay in delays], n=100)
    print(
        f"At {pace:,.0f} spans a second: visible in {ranks[49]:.0f} ms, 99% in {ranks[98]:.0f} ms."
    )


if __name__ == "__main__":
    main()
