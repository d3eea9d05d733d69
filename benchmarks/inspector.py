"""How long the list of runs and one run take to answer, with many runs stored.

python benchmarks/inspector.py [--runs 100000] [--store URL]

A store that is given is filled only if it is empty, and is kept. The CPU is riskwake's own.
"""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import closing

import httpx

from ingest import gauge, server
from riskwake.engine.graph import assess
from riskwake.model.run import Attempt, Outcome, Run
from riskwake.model.step import Edge, Step
from riskwake.risk.scorer import RiskModel
from riskwake.store.location import store_url
from riskwake.store.store import Store

STEPS, LONG_RUN_STEPS, ROUNDS = 10, 500, 15
PAGES = {
    "newest": "/runs",
    "riskiest": "/runs?sort=riskiest",
    "one app's failures, riskiest first": "/runs?app=app-3&outcome=failed&sort=riskiest",
    "a filter that nothing matches": "/runs?app=app-3&outcome=repaired&sort=riskiest",
    "a common agent": "/runs?agent=agent-2",
    "a rare agent": "/runs?agent=auditor&sort=riskiest",
    "a common word": "/runs?q=order",
    "a word that no run has": "/runs?q=zebra",
    "an agent and an outcome that never meet": "/runs?agent=agent-2&outcome=running",
    "the list from the API": "/api/v1/runs",
    f"a run of {STEPS} steps": "/runs/run-1",
    f"a run of {LONG_RUN_STEPS} steps": "/runs/run-0",
    "that run from the API": "/api/v1/runs/run-0",
}


def chain(length: int, agent: str) -> list[Step]:
    return [
        Step(
            id=str(n),
            order=n,
            agent=agent.format(n % 5),
            content=f"Step {n} looks the order up, and finds that it has shipped. " * 3,
            edges=(Edge(parent=str(n - 1)),) if n else (),
        )
        for n in range(length)
    ]


def fill(store: Store, count: int) -> None:
    rng, now = random.Random(0), time.time_ns()
    words = ["".join(rng.choices("etaoinshdlu", k=rng.randint(3, 9))) for _ in range(2000)]
    usual, long = (
        list(zip(steps, assess(RiskModel(), None, steps), strict=True))
        for steps in (chain(STEPS, "agent-{}"), chain(LONG_RUN_STEPS, "auditor"))
    )
    for start in range(0, count, 1000):
        runs = []
        for n in range(start, min(count, start + 1000)):
            outcome = Outcome(success=n > 1 and rng.random() < 0.8, source="check")
            runs.append(
                Run(
                    id=f"run-{n}" if n < 2 else rng.randbytes(16).hex(),
                    app=f"app-{n % 5}",
                    task=f"About my order: {' '.join(rng.choices(words, k=25))}",
                    status="ended",
                    outcome=outcome,
                    attempts=(Attempt(outcome=outcome),),
                    risk=rng.random(),
                    started_ns=now - (count - n) * 10**9,
                )
            )
        steps = [(run.id, *pair) for run in runs for pair in (long if run.id == "run-0" else usual)]
        store.write(runs, steps)


def measure(client: httpx.Client, path: str) -> tuple[float, float]:
    """The server's mean CPU time for a request, and the median wait for it, in milliseconds."""
    client.get(path).raise_for_status()  # the first compiles its templates and queries
    waits, cpu = [], gauge(client, "process_cpu_seconds_total")
    for _ in range(ROUNDS):
        began = time.perf_counter()
        client.get(path).raise_for_status()
        waits.append(time.perf_counter() - began)
    cpu = gauge(client, "process_cpu_seconds_total") - cpu
    return 1000 * cpu / ROUNDS, 1000 * statistics.median(waits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--store")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url = store_url(options.store or f"{folder}/runs.db")
        with closing(Store(url)) as store:
            if not store.runs(limit=1):
                fill(store, options.runs)
        with server(url) as (client, _):
            for name, path in {"/healthz, as a floor": "/healthz", **PAGES}.items():
                cpu, wait = measure(client, path)
                print(f"{cpu:5.0f} ms of CPU; {wait:4.0f} ms  {name}")


if __name__ == "__main__":
    main()
