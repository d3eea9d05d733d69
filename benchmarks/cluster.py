"""Each role's spans per CPU-second with one worker and with three, beside one process on its own.

Needs a Valkey and a PostgreSQL that it may fill. With --runs it also sends that run file's runs,
shuffled and with duplicates, and compares their scores with those of one process.
"""

import argparse
import json
import os
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx

from ingest import HEADERS, PER_BATCH, PER_RUN, foreign_run, gauge, server
from riskwake.formats.files import read_recordings
from riskwake.formats.otlp import protobuf
from riskwake.formats.otlp.span import Span
from riskwake.model.recording import Recording
from riskwake.server.cluster.streams import Streams

CPU = "process_cpu_seconds_total"
Replicas = list[httpx.Client]


@contextmanager
def replicas(options: argparse.Namespace, role: str, count: int) -> Iterator[Replicas]:
    with ExitStack() as stack:
        arguments = "--role", role, "--broker", options.broker
        yield [stack.enter_context(server(options.store, *arguments))[0] for _ in range(count)]


def send(spans: Sequence[Span], receivers: Replicas) -> None:
    for number, start in enumerate(range(0, len(spans), PER_BATCH)):
        body = protobuf.encode(spans[start : start + PER_BATCH])
        receiver = receivers[number % len(receivers)]
        receiver.post("/v1/traces", content=body, headers=HEADERS).raise_for_status()


def drain(broker: str) -> None:
    with closing(Streams(broker)) as streams:
        while streams.backlog():
            time.sleep(0.1)


def traffic(count: int, parts: int) -> list[Span]:
    """Each run is spread over this many requests."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(3, 9))) for _ in range(5000)]
    at_once = PER_BATCH * parts // PER_RUN
    waves = (
        [foreign_run(rng, words) for _ in range(at_once)]
        for _ in range(count // (at_once * PER_RUN))
    )
    return [span for wave in waves for turn in zip(*wave, strict=True) for span in turn]


def throughput(options: argparse.Namespace, parts: int) -> None:
    def spent(clients: Replicas) -> float:
        return sum(gauge(client, CPU) for client in clients)

    with server(options.store) as (alone, _):
        spans, before = traffic(options.spans, parts), spent([alone])
        send(spans, [alone])
        print(
            f"runs in {parts} requests: one process {len(spans) / (spent([alone]) - before):,.0f}"
        )
    for count in (1, 3):
        with (
            replicas(options, "receiver", 1) as receivers,
            replicas(options, "worker", count) as workers,
        ):
            send(traffic(2000, parts), receivers)  # so that no one's first imports are counted
            drain(options.broker)
            spans, start = traffic(options.spans, parts), (spent(receivers), spent(workers))
            send(spans, receivers)
            drain(options.broker)
            receiving, working = spent(receivers) - start[0], spent(workers) - start[1]
        rates = f"receiver {len(spans) / receiving:,.0f}, workers {len(spans) / working:,.0f}"
        print(f"runs in {parts} requests, {count} working: {rates}", flush=True)


def as_spans(recording: Recording) -> list[Span]:
    """As an app under the GenAI conventions would send the run."""
    trace, root, began = os.urandom(16).hex(), os.urandom(8).hex(), time.time_ns()
    spans = []
    heard: list[object] = []
    for index, step in enumerate(recording.steps):
        calls = [{"type": "tool_call", **call.model_dump(mode="json")} for call in step.tool_calls]
        role = "assistant" if step.kind == "agent" else step.kind
        message = {"role": role, "parts": [{"type": "text", "content": step.content}, *calls]}
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": step.agent,
            "gen_ai.tool.call.result": step.content,
        }
        if step.kind == "agent":
            attributes = {
                "gen_ai.operation.name": "chat",
                "gen_ai.agent.name": step.agent,
                "gen_ai.input.messages": json.dumps(heard),
                "gen_ai.output.messages": json.dumps([message]),
            }
            heard = []
        heard.append(message)
        if step.kind != "user":
            times = began + 2 * index, began + 2 * index + 1
            spans.append(Span(trace, os.urandom(8).hex(), root, step.agent, *times, attributes))
    return [*spans, Span(trace, root, "", "request", began, began + 2 * len(recording.steps))]


def agreement(options: argparse.Namespace) -> None:
    runs, rng = (
        [as_spans(recording) for recording in read_recordings(options.runs)],
        random.Random(0),
    )
    spans = [span for run in runs for span in run]
    shuffled = []
    for start in range(0, len(spans), 2000):  # far more disorder than any network makes
        part = spans[start : start + 2000]
        part += rng.sample(part, len(part) // 10)
        shuffled += rng.sample(part, len(part))
    with (
        tempfile.TemporaryDirectory() as folder,
        server(f"{folder}/runs.db") as (alone, _),
        replicas(options, "receiver", 2) as receivers,
        replicas(options, "worker", 3),
    ):
        send(spans, [alone])
        send(shuffled, receivers)
        drain(options.broker)
        paths = [f"/api/v1/runs/{run[0].trace_id}" for run in runs]
        same = sum(
            alone.get(p).json()["steps"] == receivers[0].get(p).json()["steps"] for p in paths
        )
    print(f"{same} of {len(runs)} runs have the same scores; {len(shuffled):,} spans were sent.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", required=True)
    parser.add_argument("--store", required=True)
    parser.add_argument("--spans", type=int, default=12_000)
    parser.add_argument("--runs", type=Path)
    options = parser.parse_args()
    for parts in (1, 4) if options.spans else ():
        throughput(options, parts)
    if options.runs:
        agreement(options)


if __name__ == "__main__":
    main()
