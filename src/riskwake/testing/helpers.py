"""Helpers for the test suites of watched apps."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from riskwake.model.report import Report
from riskwake.model.run import Failed
from riskwake.monitor.settings import Check
from riskwake.recover.plan import Plan
from riskwake.recover.settings import Policy
from riskwake.util import faults
from riskwake.util.arguments import is_count, require
from riskwake.util.background import flush_workers


@contextmanager
def strict() -> Iterator[None]:
    """When the block ends, raises the first fault that riskwake kept from the app within it."""
    caught: list[Exception] = []
    faults.collectors.append(caught)
    try:
        yield
        flush_workers()
    finally:
        faults.collectors[:] = [other for other in faults.collectors if other is not caught]
    if caught:
        raise caught[0]


def fail_first(times: int = 1) -> Check:
    """A `check` that fails the first results that it sees, and so rehearses a rollback."""
    require(is_count(times), "times must be a whole number above 0")
    verdicts = iter([Failed("a rehearsal of a rollback")] * times)

    def check(input: Any, output: Any) -> bool | Failed:
        return next(verdicts, True)

    return check


def roll_back_to(step: int) -> Policy:
    """A `policy` that goes back to the step with this index, whatever the suspects are."""
    require(isinstance(step, int) and step >= 0, "step must be an index into report.steps")

    def policy(report: Report, plan: Plan) -> Plan:
        return plan.replace(steps=(step,), agents=(report.steps[step].agent,))

    return policy
