"""Each estimator's and baseline's numbers for a run, step by step."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from riskwake.learn.examples import Example
from riskwake.model.assessment import Assessment
from riskwake.risk.frontier import Frontier
from riskwake.risk.scorer import RiskModel

RISK, UNUSUAL, STEP_COUNT = "risk", "unusual", "step count"


class Series(NamedTuple):
    of_run: Sequence[float]
    """What it says of the run, after each step."""
    of_step: Sequence[float]


class Trial(NamedTuple):
    """A run, scored by models that had not seen its task."""

    example: Example
    assessments: list[Assessment]
    series: dict[str, Series]
    alarms: dict[str, int | None]
    """For each alarm that was calibrated, the step that raised it."""


def trial(
    example: Example,
    model: RiskModel,
    assessments: list[Assessment],
    variants: Mapping[str, Sequence[float]],
    longest_good: float | None = None,
) -> Trial:
    """`variants` are step risks from IE-Prop's ablations; `longest_good` is a baseline alarm."""
    risk, unfitted = model.profile.risk, example.assess(RiskModel())
    count = range(1, len(assessments) + 1)
    lengths = [node.step.text.length for node in example.nodes]
    series = {RISK: Series([a.run_risk for a in assessments], [a.risk for a in assessments])}
    if model.profile.id:
        series["risk, no profile"] = Series(
            [a.run_risk for a in unfitted], [a.risk for a in unfitted]
        )
    by_step: dict[str, Sequence[float]] = {}
    if risk.ieprop:
        by_step = {"ieprop": [a.ieprop or 0.0 for a in assessments], **variants}
    by_step["propuq"] = [a.propuq for a in assessments]
    by_step["propuq, no profile"] = [a.propuq for a in unfitted]
    series |= {name: _at_frontier(risks, assessments) for name, risks in by_step.items()}
    series |= {
        "rupa": Series(
            [a.rupa_prefix or 0.0 for a in assessments], [a.rupa or 0.0 for a in assessments]
        ),
        "last step's own": _last_agents(unfitted),
        STEP_COUNT: Series(count, count),
        "text length": Series(list(accumulate(lengths)), lengths),
    }
    alarms = {}
    if risk.has_alarm:
        alarms[RISK if risk.unusual_threshold is None else UNUSUAL] = next(
            (a.index for a in assessments if a.alarm), None
        )
        if longest_good is not None:
            alarms[STEP_COUNT] = int(longest_good) if len(count) > longest_good else None
    return Trial(example, assessments, series, alarms)


def _at_frontier(risks: Sequence[float], steps: Sequence[Assessment]) -> Series:
    frontier = Frontier()
    of_run = [
        frontier.add(a.index, a.parents, risks[a.index], is_agent=a.kind == "agent") for a in steps
    ]
    return Series(of_run, risks)


def _last_agents(steps: Sequence[Assessment]) -> Series:
    latest = accumulate((step.index if step.kind == "agent" else 0 for step in steps), max)
    return Series([steps[index].local for index in latest], [step.local for step in steps])
