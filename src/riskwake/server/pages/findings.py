"""A run's findings, gathered so that one which recurs does not bury the others."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from riskwake.model.assessment import Assessment
from riskwake.model.finding import Finding


class Recurring(NamedTuple):
    finding: Finding
    steps: list[Assessment]


def gathered(steps: Iterable[Assessment]) -> list[Recurring]:
    """Each rule's first finding, then each rule's second, and so on."""
    by_finding: dict[Finding, list[Assessment]] = {}
    for scores in steps:
        for finding in scores.findings:
            by_finding.setdefault(finding, []).append(scores)
    seen: Counter[str] = Counter()
    turns = {}
    for finding in by_finding:
        seen[finding.rule] += 1
        turns[finding] = seen[finding.rule]
    return [Recurring(each, by_finding[each]) for each in sorted(turns, key=turns.__getitem__)]
