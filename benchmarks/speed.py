"""What scoring a step and locating in a long run cost, in CPU time, on 1 KB messages.

python benchmarks/speed.py RUN_FILE [PROFILE...]

The messages are the first 1,024 characters of those in the run file that are so long.
"""

import json
import random
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from riskwake.engine.graph import RunGraph, assess
from riskwake.formats.files import read_recordings
from riskwake.formats.profile_file import load_profile
from riskwake.locate.locator import Locator
from riskwake.model.profile import Profile
from riskwake.model.run import Run
from riskwake.model.step import Edge, Signals, Step
from riskwake.risk.scorer import RiskModel

TASK = "Find the cheapest flight, and book it."
_SIZE = 1024


def long_run(length: int, profile: Profile, texts: Sequence[str]) -> list[Step]:
    """With logprobs if the profile was fitted with them."""
    rng = random.Random(0)
    needs_logprobs = profile.risk.inputs and "signal:msp" in profile.risk.inputs.seen
    return [
        Step(
            id=str(index),
            order=index,
            agent=f"agent{index % 3}",
            content=texts[index % len(texts)],
            edges=tuple(Edge(parent=str(parent)) for parent in range(max(0, index - 2), index)),
            signals=Signals(mean_logprob=-rng.random()) if needs_logprobs else None,
        )
        for index in range(length)
    ]


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1e3


def measure(name: str, profile: Profile, texts: Sequence[str]) -> None:
    model, locator, steps = RiskModel(profile), Locator(profile), long_run(5_000, profile, texts)
    graph = RunGraph(model.begin(TASK))
    each = [milliseconds(lambda s=s: graph.add(model.features([s]))) for s in steps]  # type: ignore[misc]
    early, late = (sum(part) / len(part) for part in (each[500:1_000], each[-500:]))
    peer = milliseconds(lambda: [json.loads(s.model_dump_json()) for s in steps]) / len(steps)

    run, failed = Run(id="long", task=TASK, status="ended"), steps[:1_000]
    assessments = assess(model, TASK, failed)
    locating = [milliseconds(lambda: locator.locate(run, failed, assessments)) for _ in range(9)]
    print(
        f"{name}: {early:.2f} ms a step near step 1,000 and {late:.2f} near 5,000 "
        f"({early / peer:.0f} JSON round trips of the step; calibrated: "
        f"{assessments[-1].calibrated}); locating in 1,000 steps with the "
        f"{profile.locate.scorer} scorer: {sorted(locating)[4]:.1f} ms"
    )


if __name__ == "__main__":
    runs, *profiles = map(Path, sys.argv[1:])
    contents = (step.content or "" for run in read_recordings(runs) for step in run.steps)
    texts = [content[:_SIZE] for content in contents if len(content) >= _SIZE]
    measure("no profile", Profile(), texts)
    for path in profiles:
        measure(path.name, load_profile(path), texts)
