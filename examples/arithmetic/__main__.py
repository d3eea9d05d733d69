"""Watches the team work, and rolls it back when it fails. Every error is the model's own."""

import argparse
import os
import sys
import time
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from rich.console import Console

import riskwake
from arithmetic.model import add_model_options, load_model
from arithmetic.task import describe, make_task, true_answers
from arithmetic.team import build_team
from local_model import DEFAULT_MODEL

PROFILE = Path(__file__).with_name("profile")
PATIENCE_SECONDS = 75
console = Console(markup=False, highlight=False, soft_wrap=True)


def narrate(event: riskwake.Event) -> None:
    if isinstance(event, riskwake.StepScored):
        scores, said = event.assessment, " ".join((event.step.content or "").split())
        bar = "█" * round(scores.risk * 10)
        colour = "red" if scores.risk >= 0.6 else "yellow" if scores.risk >= 0.3 else "green"
        console.print(f"  {scores.index}  {scores.agent}  risk {scores.risk:.2f} ", end="")
        console.print(f"{bar:░<10}", style=colour, end="")
        console.print(f"  {event.step.input:<18} {said[:40]}")
    elif isinstance(event, riskwake.AlarmRaised):
        console.print(f"  Alarm: run risk {event.assessment.run_risk:.2f}", style="yellow")
    elif isinstance(event, riskwake.RolledBack):
        failed = event.run.attempts[-2]
        assert failed.suspects
        assert failed.rollback
        guarantee = failed.suspects.guarantee
        backing = f"{1 - guarantee.alpha:.0%} coverage" if guarantee else "no guarantee"
        console.print("  The check failed.", style="red", end=" ")
        console.print(f"Suspect steps: {list(failed.suspects.steps)} ({backing}).")
        console.print(f"  Rolling back steps {list(failed.rollback.redo)}.", style="cyan")


def run_task(seed: int, model: BaseChatModel, profile: Path | None) -> riskwake.Report:
    task = make_task(seed)
    last, truth = list(true_answers(task).items())[-1]

    def check(input: Any, output: Any) -> bool | riskwake.Failed:
        return output["answers"][last] == truth or riskwake.Failed("the final answer is wrong")

    app = riskwake.watch(
        build_team(task, model),
        app="arithmetic",
        check=check,
        # For this model a correction only costs tokens (docs/benchmarks.md): just sample again.
        recover=riskwake.Recovery(max_attempts=2, correction="none"),
        profile=profile,
        signals=["logprobs"],
        hooks=[narrate],
    )
    console.print(f"\nTask {seed}: {describe(task)}", style="bold")
    with riskwake.capture() as reports:
        answer = app.invoke({"task": describe(task)})["answers"][last]
    riskwake.flush()

    (report,) = reports
    if answer == truth:
        verdict = "Repaired" if report.recovered else "Passed"
        console.print(f"  {verdict}: the answer is {answer}.", style="green")
    else:
        retries = len(report.attempts) - 1
        message = f"  Failed, after {retries} re-runs too: the team said {answer}, not {truth}."
        console.print(message, style="red")
    return report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m arithmetic", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first task")
    parser.add_argument(
        "--tasks", type=int, default=8, help="at most; it stops at the first repair"
    )
    add_model_options(parser)
    options = parser.parse_args()

    console.print(f"Loading {options.model}…", style="dim")
    model = load_model(options, options.seed)
    # The profile holds for the model that it was fitted on, and no other.
    profile = PROFILE if options.model == DEFAULT_MODEL else None
    began, failed = time.monotonic(), []
    for seed in range(options.seed, options.seed + options.tasks):
        report = run_task(seed, model, profile)
        failed += [report] * (len(report.attempts) > 1)
        if report.recovered or (failed and time.monotonic() - began > PATIENCE_SECONDS):
            break
    if not failed:
        console.print("\nNo run failed, so nothing was rolled back.")
        return
    command = os.path.relpath(Path(sys.executable).with_name("riskwake"))
    console.print(f"\nSee the last failure again with: {command} show {failed[-1].run_id[:8]}")


if __name__ == "__main__":
    main()
