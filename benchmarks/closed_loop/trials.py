"""Runs one task through the real adapter, under one way of recovering."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import riskwake
from arithmetic.task import describe, make_task, true_answers
from arithmetic.team import build_team, last_number
from closed_loop.samples import Luck, Samples

T = TypeVar("T")
Where = Callable[[int, riskwake.Report, riskwake.Plan], Iterable[int]]


def wrong_steps(seed: int, report: riskwake.Report) -> list[int]:
    truth = true_answers(make_task(seed))
    said = [last_number(step.content or "") == truth[step.agent] for step in report.messages]
    return [index for index, right in enumerate(said) if not right]


def as_far_back(seed: int, report: riskwake.Report, plan: riskwake.Plan) -> list[int]:
    """As 0.1.0 did: whatever the failed re-run redid goes again too."""
    kept = report.attempts[-1].kept
    redone = [index for index, step in enumerate(report.messages) if step.id not in kept]
    return [*plan.steps, *(redone if plan.attempt > 1 else ())]


ARMS: dict[str, Where] = {
    "restart": lambda seed, report, plan: range(len(report.steps)),
    "suspects, always as far back": as_far_back,
    "suspects, located anew": lambda seed, report, plan: plan.steps,
    "the first wrong step": lambda seed, report, plan: wrong_steps(seed, report)[:1],
}


@dataclass(frozen=True)
class Bench:
    samples: Samples
    profile: Path | None
    store: Path

    def run(
        self,
        seed: int,
        where: Where | None = None,
        recovery: dict[str, Any] | None = None,
        **watching: Any,
    ) -> riskwake.Report:
        task, model = make_task(seed), Luck(samples=self.samples, task=seed)
        last, truth = list(true_answers(task).items())[-1]

        def check(input: Any, output: Any) -> bool | riskwake.Failed:
            return output["answers"][last] == truth or riskwake.Failed("the final answer is wrong")

        def policy(report: riskwake.Report, plan: riskwake.Plan) -> riskwake.Plan:
            return plan.replace(steps=tuple(where(seed, report, plan))) if where else plan

        app = riskwake.watch(
            build_team(task, model),
            check=check,
            recover=None if recovery is None else riskwake.Recovery(policy=policy, **recovery),
            **{"app": "closed-loop", "profile": self.profile, "store": self.store, **watching},
        )
        with riskwake.capture() as reports, riskwake.identify(task_id=str(seed)):
            app.invoke({"task": describe(task)})
        return reports[0]

    def until_failures(self, first_seed: int, count: int) -> dict[int, riskwake.Report]:
        """The first executions of consecutive tasks, up to the one that makes `count` failures."""
        reports: dict[int, riskwake.Report] = {}
        while (missing := count - len(failures(reports))) > 0:
            start = first_seed + len(reports)
            seeds = range(start, start + missing + 16)
            reports.update(zip(seeds, each(self.run, seeds), strict=True))
        last = failures(reports)[count - 1]
        return {seed: report for seed, report in reports.items() if seed <= last}


def passed(report: riskwake.Report) -> bool:
    assert report.outcome is not None
    if report.outcome.source == "exception":
        raise RuntimeError(f"the model failed: {report.outcome.reason}")
    return report.outcome.success


def failures(reports: dict[int, riskwake.Report]) -> list[int]:
    return [seed for seed, report in reports.items() if not passed(report)]


def each(work: Callable[[int], T], seeds: Sequence[int]) -> list[T]:
    """Many at once, so that the model's batches are full."""
    with ThreadPoolExecutor(64) as pool:
        return list(pool.map(work, seeds))
