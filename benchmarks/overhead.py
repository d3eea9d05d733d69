"""What watching adds to a step, in CPU time of the whole process, beside other tracers.

Each variant runs in a process of its own, and they take turns, so that all meet the same load.
"""

import argparse
import asyncio
import gc
import logging
import multiprocessing
import os
import pkgutil
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import cycle
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

import overhead_apps
from overhead_apps import STEPS, Model, Peer, Scenario
from overhead_model import mock_server, texts_from
from riskwake import Recovery, flush, watch

CALLS = 5
"""In a round, which ends once all is stored and exported."""
processes = multiprocessing.get_context("fork")


class Discard(SpanExporter):
    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return SpanExportResult.SUCCESS


def watching(folder: str, **options: Any) -> Peer:
    return lambda app, _: watch(app, store=f"{folder}/{os.getpid()}.db", **options)


def prepare(scenario: Scenario, model: Model, variant: Peer | None) -> Callable[[], None]:
    """Every variant but the bare one makes real spans, into an exporter that discards them."""
    app, call = scenario(model)
    provider, loop = TracerProvider(), asyncio.new_event_loop()
    if variant is not None:
        provider.add_span_processor(BatchSpanProcessor(Discard()))
        trace.set_tracer_provider(provider)
        app = variant(app, provider)

    def play_round() -> None:
        for _ in range(CALLS):
            if asyncio.iscoroutine(result := call(app)):
                loop.run_until_complete(result)
        if not (flush(timeout=60) and provider.force_flush()):
            raise SystemExit("events were lost, so the figure would flatter")

    return play_round


def serve(pipe: Connection, scenario: Scenario, model: Model, variant: Peer | None) -> None:
    play_round = prepare(scenario, model, variant)
    play_round()
    gc.collect()
    gc.freeze()  # or each variant would pay for scanning the libraries that it happens to import
    while pipe.recv():
        began = time.process_time()
        play_round()
        pipe.send((time.process_time() - began) * 1000 / CALLS / STEPS)


def measure(
    scenario: Scenario, variants: dict[str, Peer], texts: list[str], rounds: int
) -> tuple[float, dict[str, float]]:
    """Milliseconds a step: the bare app's, and what each variant adds. Medians over the rounds."""
    with mock_server(texts) as server:
        mock = processes.Process(target=server.serve_forever, daemon=True)
        mock.start()
    pipes, children = [], []
    for number, variant in enumerate((None, *variants.values())):
        model = Model(cycle(texts), f"http://127.0.0.1:{server.server_port}/{number}")
        ours, theirs = processes.Pipe()
        child = processes.Process(
            target=serve, args=(theirs, scenario, model, variant), daemon=True
        )
        child.start()
        theirs.close()
        pipes.append(ours)
        children.append(child)
    costs = [[_play(pipe) for pipe in pipes] for _ in range(rounds + 1)][1:]
    for pipe, child in zip(pipes, children, strict=True):
        pipe.send(False)
        child.join()
    mock.terminate()
    return statistics.median(row[0] for row in costs), {
        name: statistics.median(row[column] - row[0] for row in costs)
        for column, name in enumerate(variants, 1)
    }


def _play(pipe: Connection) -> float:
    pipe.send(True)
    return float(pipe.recv())


def main() -> None:
    frameworks = [module.name for module in pkgutil.iter_modules(overhead_apps.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of run files")
    parser.add_argument("--corpus", default="who_and_when", help="whose messages the models say")
    parser.add_argument("--frameworks", nargs="+", choices=frameworks, default=frameworks)
    parser.add_argument("--only", default="", help="just the scenarios whose name holds this")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--profile", help="also measure with this fitted profile")
    options = parser.parse_args()

    os.environ.update(LANGSMITH_TRACING="false", TRACELOOP_TELEMETRY="false")
    logging.disable(logging.WARNING)  # a peer overflows its spans, and a chat reaches its limit
    texts = texts_from(options.data / f"{options.corpus}.jsonl.gz")
    with tempfile.TemporaryDirectory() as folder:
        ours = {"riskwake": watching(folder)}
        ours["With recovery"] = watching(folder, recover=Recovery())
        if options.profile:
            ours["With a profile"] = watching(folder, profile=options.profile)
        _print_row(f"{STEPS} steps", "Bare, in all", "Peers", *ours, "riskwake × the lighter peer")
        _print_row(*["---"] * (4 + len(ours)))
        for framework in (import_module(f"overhead_apps.{name}") for name in options.frameworks):
            for name, scenario in framework.SCENARIOS.items():
                if options.only not in name:
                    continue
                bare, added = measure(scenario, framework.PEERS | ours, texts, options.rounds)
                peers = ", ".join(f"{peer} {added[peer]:.2f}" for peer in framework.PEERS)
                ratio = added["riskwake"] / min(added[peer] for peer in framework.PEERS)
                figures = (f"{added[variant]:.2f}" for variant in ours)
                _print_row(name, f"{bare:.2f}", peers, *figures, f"**{ratio:.2f}**")


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
