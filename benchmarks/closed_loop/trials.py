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


def _top(seed: int, report: riskwake.Report, plan: riskwake.Plan) -> list[int]:
    assert report.suspects is not None
    return [report.suspects.top or 0]


ARMS: dict[str, Where] = {
    "restart": lambda seed, report, plan: range(len(report.steps)),
    "top-1 step": _top,
    "conformal": lambda seed, report, plan: plan.steps,
    "true step": lambda seed, report, plan: wrong_steps(seed, report),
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
            if where is None:
                return plan
            return plan.replace(steps=tuple(where(seed, report, plan)))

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
            seeds = range(
                first_seed + len(reports), first_seed + len(reports) + max(2 * missing, 16)
            )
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
    with ThreadPoolExecutor(160) as pool:
        return list(pool.map(work, seeds))
