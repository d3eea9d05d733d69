"""Whether cost and memory stay flat as runs grow long and many, and what importing costs."""

import argparse
import gc
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import riskwake
from overhead_apps import TEXTS
from riskwake.engine.graph import RunGraph
from riskwake.formats.profile_file import load_profile
from riskwake.model.step import Edge, Step
from riskwake.risk.scorer import RiskModel


def engine_microseconds(model: RiskModel, length: int) -> float:
    """A step's cost, features included, over 10,000 steps in runs of this length."""
    steps = [
        Step(
            id=str(n),
            order=n,
            agent=f"agent_{n % 4}",
            content=next(TEXTS),
            edges=tuple(Edge(parent=str(parent)) for parent in range(max(0, n - 2), n)),
        )
        for n in range(length)
    ]
    began = time.process_time()
    for _ in range(10_000 // length):
        graph = RunGraph(model.begin(next(TEXTS)))
        for step in steps:
            graph.add(model.features([step]))
    return (time.process_time() - began) * 100


def resident_megabytes() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def memory(runs: int) -> None:
    from langgraph.func import entrypoint

    with tempfile.TemporaryDirectory() as folder:
        app = riskwake.watch(entrypoint()(lambda text: text), store=f"{folder}/runs.db")
        for number in range(1, runs + 1):
            app.invoke(next(TEXTS), {"configurable": {"thread_id": str(number)}})
            if number % (runs // 5) == 0:
                riskwake.flush()
                print(f"after {number:,} runs: {resident_megabytes():.0f} MB resident", flush=True)


def seconds_to_run(code: str) -> float:
    timed = f"import time; t = time.process_time(); {code}; print(time.process_time() - t)"
    return statistics.median(
        float(subprocess.check_output([sys.executable, "-c", timed])) for _ in range(5)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", type=Path)
    parser.add_argument("--runs", type=int, default=100_000)
    options = parser.parse_args()

    for code in ("import riskwake", "from riskwake import watch", "import langgraph.graph"):
        print(f"{code}: {seconds_to_run(code):.3f} s")
    models = {"no profile": RiskModel()}
    if options.profile:
        models["profile"] = RiskModel(load_profile(options.profile))
    for name, model in models.items():
        for length in (100, 1000, 10_000):
            cost = statistics.median(engine_microseconds(model, length) for _ in range(3))
            print(f"engine, {name}, runs of {length:,} steps: {cost:.0f} µs a step", flush=True)
    memory(options.runs)


if __name__ == "__main__":
    main()
