"""Watches teams work, and rolls them back when they fail. Every error is the model's own.

Needs: pip install ".[langgraph,learn,server]", and langchain-openai for --base-url
"""

import argparse
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from rich.console import Console

import riskwake
from arithmetic.model import add_model_options, load_model
from arithmetic.story import Story, tally
from arithmetic.task import describe, make_task, true_answers
from arithmetic.team import build_team
from local_model import DEFAULT_MODEL

PROFILE = Path(__file__).with_name("profile")
UNSEEN_TASKS = range(100_000, 1_000_000)
# For this model a correction only costs tokens (docs/benchmarks.md): just sample again.
RECOVERY = riskwake.Recovery(correction="none", budget=riskwake.Budget(seconds=50))
console = Console(markup=False, highlight=False, soft_wrap=True)


def run_task(seed: int, model: BaseChatModel, profile: Path | None) -> Story:
    task = make_task(seed)
    last, truth = list(true_answers(task).items())[-1]
    first: list[riskwake.StepScored] = []

    def check(input: Any, output: Any) -> bool | riskwake.Failed:
        return output["answers"][last] == truth or riskwake.Failed("the final answer is wrong")

    def keep_first_execution(event: riskwake.Event) -> None:
        if isinstance(event, riskwake.StepScored) and len(event.run.attempts) == 1:
            first.append(event)

    app = riskwake.watch(
        build_team(task, model),
        app="arithmetic",
        check=check,
        recover=RECOVERY,
        profile=profile,
        signals=["logprobs"],
        hooks=[keep_first_execution],
    )
    with riskwake.capture() as reports:
        app.invoke({"task": describe(task)})
    riskwake.flush()
    return Story(seed, reports[0], first)


def run_tasks(seeds: range, model: BaseChatModel, profile: Path | None) -> None:
    """All at once, which is much cheaper for the local model than one by one."""
    console.print(f"{len(seeds)} teams each work through a sum, one operation for each agent.")
    console.print("The check knows only the final answer. ✗ marks a wrong result.\n")
    began, stories, shown = time.monotonic(), [], None
    run = partial(run_task, model=model, profile=profile)
    with ThreadPoolExecutor(len(seeds)) as pool, console.status("Working…"):
        for finished in as_completed([pool.submit(run, seed) for seed in seeds]):
            stories.append(story := finished.result())
            console.print(f"{time.monotonic() - began:3.0f} s", style="dim", end="  ")
            if not shown and story.located and story.report.recovered:
                shown = story
            console.print(story.in_full() if story is shown else story.line())
    console.print(f"\n{tally(stories)}", style="bold")
    command = os.path.relpath(Path(sys.executable).with_name("riskwake"))
    page = f"runs/{shown.report.run_id}?attempt=0" if shown else "runs?app=arithmetic"
    console.print(f"\nTo see these runs at http://127.0.0.1:4318/{page}\n\n  {command} serve")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m arithmetic", description=__doc__)
    parser.add_argument("--seed", type=int, help="the first task; by default, one at random")
    parser.add_argument("--tasks", type=int, default=20, choices=range(1, 101), metavar="1..100")
    add_model_options(parser)
    options = parser.parse_args()

    seed = random.choice(UNSEEN_TASKS) if options.seed is None else options.seed
    console.print(f"Loading {options.model}…", style="dim")
    # The profile holds for the model that it was fitted on, and no other.
    profile = PROFILE if options.model == DEFAULT_MODEL else None
    run_tasks(range(seed, seed + options.tasks), load_model(options), profile)


if __name__ == "__main__":
    main()
