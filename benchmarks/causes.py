"""How long Causes takes to answer, with many runs of one app stored.

python benchmarks/causes.py [--runs 100000] [--store URL]

A store that is given is filled only if it is empty, and is kept. The peer reads the runs' records,
as an answer with no index would have to. The CPU is riskwake's own, without PostgreSQL's.
"""

import argparse
import random
import tempfile
import time
from contextlib import closing

from ingest import server
from inspector import measure
from riskwake.engine.graph import assess
from riskwake.model.assessment import Assessment
from riskwake.model.run import Attempt, Outcome, Run
from riskwake.model.step import Step
from riskwake.model.suspects import Suspects
from riskwake.risk.scorer import RiskModel
from riskwake.store.location import store_url
from riskwake.store.store import Store

DAY_NS = 86_400 * 10**9
PATHS = {
    "/healthz, as a floor": "/healthz",
    **{
        f"the route, by {by}": f"/api/v1/causes?app=shop&by={by}"
        for by in ("agent", "tool", "kind", "metadata.release", "metadata.user")
    },
    "the page, with all five": "/causes?app=shop",
    "the page, with every run in its period": "/causes?app=shop&since=30d",
    "a group's runs": "/runs?app=shop&cause=tool=tool-1",
}


def conversation(rng: random.Random) -> list[tuple[Step, Assessment]]:
    """Four of six agents, and three of twenty tools, which sometimes fail."""
    agents, tools = rng.sample(range(6), 4), rng.sample(range(20), 3)
    steps = [
        Step(id=f"a{n}", order=2 * at, agent=f"agent-{n}", content="Next.")
        for at, n in enumerate(agents)
    ]
    for at, n in enumerate(tools):
        error = "Timeout" if rng.random() < 0.1 else None
        steps.append(
            Step(id=f"t{n}", order=2 * at + 1, agent=f"tool-{n}", kind="tool", error=error)
        )
    steps.sort(key=lambda step: step.order)
    return list(zip(steps, assess(RiskModel(), None, steps), strict=True))


def fill(store: Store, count: int) -> None:
    """Over two weeks. A fifth of the runs fail."""
    rng, now = random.Random(0), time.time_ns()
    conversations = [conversation(rng) for _ in range(200)]
    for start in range(0, count, 1000):
        runs = []
        for n in range(start, min(count, start + 1000)):
            outcome = Outcome(success=rng.random() < 0.8, source="check")
            suspects = None if outcome.success else Suspects(steps=(), top=rng.randrange(7))
            runs.append(
                Run(
                    id=rng.randbytes(16).hex(),
                    app="shop",
                    status="ended",
                    outcome=outcome,
                    attempts=(Attempt(outcome=outcome, suspects=suspects),),
                    metadata={"release": f"v{n * 8 // count}", "user": str(rng.randrange(20_000))},
                    started_ns=now - (count - n) * 14 * DAY_NS // count,
                )
            )
        store.write(runs, [(run.id, *pair) for run in runs for pair in rng.choice(conversations)])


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
            began = time.process_time()
            store.runs(app="shop")
            peer = 1000 * (time.process_time() - began)
        print(f"{peer:5.0f} ms of CPU for the peer: reading the runs' records, without their steps")
        with server(url) as (client, _):
            for name, path in PATHS.items():
                cpu, wait = measure(client, path)
                print(f"{cpu:5.0f} ms of CPU, {cpu / peer:.3f} of the peer; {wait:4.0f} ms  {name}")


if __name__ == "__main__":
    main()
