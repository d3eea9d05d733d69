"""Findings as an app's `check`."""

from collections.abc import Collection, Sequence
from typing import Self

from riskwake.model.assessment import Assessment
from riskwake.model.errors import InputError
from riskwake.model.finding import Finding
from riskwake.model.run import Failed
from riskwake.risk.findings.rules import MESSAGES


class NoFindings:
    """A `check` that needs no answer and no model: it fails a run that ends on a finding.

    That is one on the last agent step or after it, other than `gave_up`, since refusing is often
    right. With `rules`, it fails a run where one of those fires at any step. A pass says only that
    none fired. A check of your own may return one, to leave the decision to it.
    """

    def __init__(self, rules: Collection[str] | None = None) -> None:
        self._rules = None if rules is None else {rules} if isinstance(rules, str) else set(rules)
        if unknown := (self._rules or set()) - MESSAGES.keys():
            raise InputError(f"unknown rule {unknown.pop()!r}; choose from {', '.join(MESSAGES)}")

    def __call__(self, input: object, output: object) -> Self:
        return self


def failing(check: NoFindings, steps: Sequence[Assessment]) -> list[Finding]:
    rules = check._rules
    if rules is None:
        rules = MESSAGES.keys() - {"gave_up"}
        steps = steps[max((step.index for step in steps if step.kind == "agent"), default=0) :]
    return [finding for step in steps for finding in step.findings if finding.rule in rules]


def verdict(check: NoFindings, steps: Sequence[Assessment]) -> Failed | bool | None:
    """None, which is unknown, if nothing was recorded."""
    if messages := dict.fromkeys(finding.message for finding in failing(check, steps)):
        return Failed(" ".join(messages))
    return True if steps else None
