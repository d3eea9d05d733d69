"""What watching costs, in CPU time of the whole process, beside two tracing libraries.

Each variant runs in a process of its own, and they take turns, so that all meet the same load.
"""

import argparse
import asyncio
import gc
import logging
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from overhead_apps import Scenario, build

BARE, OURS = "bare", "riskwake"
SCENARIOS = {
    "LangGraph, 20 nodes, latest message only": Scenario("langgraph", 20, history=False),
    "LangGraph, 20 nodes, growing history": Scenario("langgraph", 20),
    "LangGraph, 20 nodes, 20 earlier messages": Scenario("langgraph", 20, earlier=20),
    "LangGraph, 20 nodes, 200 earlier messages": Scenario("langgraph", 20, earlier=200),
    "AutoGen, 20 turns": Scenario("autogen", 20),
}


def _tracing() -> Any:
    """Every variant but the bare one makes real spans, into an exporter that discards them."""
    from opentelemetry import trace
    from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Discard(SpanExporter):
        def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
            return SpanExportResult.SUCCESS

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discard()))
    trace.set_tracer_provider(provider)
    return provider


def _prepare(
    variant: str, scenario: Scenario, folder: str, profile: str | None
) -> Callable[[int], None]:
    import riskwake

    app, call = build(scenario, checkpointer=variant.endswith("checkpointer"))
    provider = None if variant.startswith(BARE) else _tracing()
    if variant.startswith(OURS):
        recover = riskwake.Recovery() if "recovery" in variant else None
        app = riskwake.watch(
            app,
            store=f"{folder}/{os.getpid()}.db",
            recover=recover,
            profile=profile if "profile" in variant else None,
        )
    elif not variant.startswith(BARE):
        module, _, name = PEERS[variant][scenario.framework].partition(":")
        getattr(import_module(module), name)().instrument(tracer_provider=provider)

    loop = asyncio.new_event_loop()

    def run(times: int) -> None:
        for _ in range(times):
            if asyncio.iscoroutine(result := call(app)):
                loop.run_until_complete(result)
        riskwake.flush()
        if provider:
            provider.force_flush()

    return run


PEERS = {
    "OpenInference": {
        "langgraph": "openinference.instrumentation.langchain:LangChainInstrumentor",
        "autogen": "openinference.instrumentation.autogen_agentchat:AutogenAgentChatInstrumentor",
    },
    "OpenLLMetry": {"langgraph": "opentelemetry.instrumentation.langchain:LangchainInstrumentor"},
}


def _serve(
    pipe: Connection, variant: str, scenario: Scenario, folder: str, profile: str | None
) -> None:
    os.environ.update(LANGSMITH_TRACING="false", TRACELOOP_TELEMETRY="false")
    os.environ["AUTOGEN_DISABLE_RUNTIME_TRACING"] = "true"
    logging.getLogger("opentelemetry").setLevel(logging.ERROR)  # a peer overflows its spans
    run = _prepare(variant, scenario, folder, profile)
    run(3)
    gc.collect()
    gc.freeze()  # or each variant would pay for scanning the libraries that it happens to import
    while times := pipe.recv():
        began = time.process_time()
        run(times)
        pipe.send((time.process_time() - began) * 1000 / times / scenario.steps)


def measure(
    scenario: Scenario, variants: list[str], rounds: int, profile: str | None
) -> dict[str, float]:
    """The median CPU milliseconds a step."""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        pipes, processes = {}, []
        for variant in variants:
            pipes[variant], theirs = context.Pipe()
            processes.append(
                context.Process(target=_serve, args=(theirs, variant, scenario, folder, profile))
            )
            processes[-1].start()
            theirs.close()
        costs: dict[str, list[float]] = {variant: [] for variant in variants}
        for _ in range(rounds):
            for variant, pipe in pipes.items():
                pipe.send(5)
                costs[variant].append(pipe.recv())
        for pipe, process in zip(pipes.values(), processes, strict=True):
            pipe.send(0)
            process.join()
    return {variant: statistics.median(values) for variant, values in costs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--profile", help="also measure with this fitted profile")
    parser.add_argument("--only", default="", help="just the scenarios whose name holds this")
    options = parser.parse_args()

    print(
        "| scenario | variant | ms a step | added | × the lighter peer's |\n| --- "
        + "| --- " * 4
        + "|"
    )
    for name, scenario in SCENARIOS.items():
        if options.only not in name:
            continue
        peers = [peer for peer, frameworks in PEERS.items() if scenario.framework in frameworks]
        variants = [BARE, *peers, OURS, f"{OURS}, recovery"]
        if options.profile:
            variants.append(f"{OURS}, profile")
        if scenario.framework == "langgraph":
            variants += [f"{BARE}, checkpointer", f"{OURS}, recovery, checkpointer"]
        costs = measure(scenario, variants, options.rounds, options.profile)
        lighter = min(costs[peer] for peer in peers) - costs[BARE]
        for variant, cost in costs.items():
            added = cost - costs[f"{BARE}, checkpointer" if "checkpointer" in variant else BARE]
            figures = (
                ["", ""]
                if variant.startswith(BARE)
                else [f"{added:+.2f}", f"{added / lighter:.2f}"]
            )
            print(f"| {name} | {variant} | {cost:.2f} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
