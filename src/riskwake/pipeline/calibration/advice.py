"""When an app is worth fitting again, and whether the result may take over."""

import math
import time

from riskwake.model.fit_report import Comparison, FitReport
from riskwake.model.suspects import DEFAULT_ALPHA
from riskwake.store.filters import RunFilter
from riskwake.store.store import Store

FIRST_RUNS = 40
"""Enough for a baseline, with tasks to spare for the comparison."""
_MANY_RUNS = 1000
_MAX_VERDICTS = 5000
_DAY_NS = 86_400 * 10**9


def verdicts_of(store: Store, app: str) -> int:
    """How many runs have an outcome, plus how many have a label, each up to what a fit reads."""
    known = min(store.catalogue.count(app, "known"), _MAX_VERDICTS)
    return known + len(store.labels.labelled(app, _MANY_RUNS))


def why_fit(store: Store, app: str) -> str | None:
    """What has come since the app's last fit, if it is enough to be worth another.

    Each fit asks for more than the one before, so a busy app is soon fitted once a day at most.
    """
    last = next(iter(store.profiles.offered(app)), None)
    if last is None:
        enough = _runs_since(store, app, 0, FIRST_RUNS)
        return f"it has {FIRST_RUNS} runs or more, and no fit yet" if enough else None
    if (new := verdicts_of(store, app) - last.verdicts) >= max(5, last.verdicts // 4):
        return f"{new} outcomes and labels came after the last fit"
    wanted = min(max(last.runs, FIRST_RUNS), _MANY_RUNS)
    rested = last.runs < _MANY_RUNS or time.time_ns() - last.stored_ns > _DAY_NS
    if rested and _runs_since(store, app, last.newest_run_ns, wanted):
        return f"{wanted} runs or more came after the last fit"
    return None


def _runs_since(store: Store, app: str, since_ns: int, wanted: int) -> bool:
    if sum(store.catalogue.count(app, standing) for standing in ("known", "unknown")) < wanted:
        return False
    newer = RunFilter(app=app, since_ms=since_ns // 10**6 + 1, limit=wanted)
    return len(store.catalogue.page(newer).runs) >= wanted


def why_worse(report: FitReport, alarm_rate: float) -> str | None:
    """Why a fit must not be activated unasked. None if it is no worse on unseen runs."""
    if (comparison := report.comparison) is None:
        return f"it was not compared: {report.not_compared}"
    return _ranking(comparison) or _alarms(comparison, alarm_rate) or _sets(comparison)


def _ranking(comparison: Comparison) -> str | None:
    active, new = comparison.active.auroc, comparison.new.auroc
    if active is None or new is None:
        if comparison.active.calibrated or comparison.new.calibrated:
            return "the unseen runs lack the outcomes that would test a probability of failure"
    elif new < active:
        return f"its AUROC on unseen runs is {new:.3f}, against {active:.3f}"
    if comparison.active.calibrated and not comparison.new.calibrated:
        return "it has no probability of failure, and the active profile has"
    return None


def _alarms(comparison: Comparison, rate: float) -> str | None:
    active, new = comparison.active, comparison.new
    if active.false_alarms is not None and new.false_alarms is None:
        return "it has no alarm on failures, and the active profile has"
    for seen, before, runs in (
        (new.false_alarms, active.false_alarms, comparison.runs - comparison.failures),
        (new.unusual, active.unusual, comparison.runs),
    ):
        if seen is not None and seen > max(before or 0, rate + _chance(rate, runs)):
            return f"its alarm sounds on {seen:.0%} of the unseen runs, and {rate:.0%} were allowed"
    return None


def _sets(comparison: Comparison) -> str | None:
    active, new = comparison.active, comparison.new
    if new.coverage is None or new.ruled_out is None:
        if active.guaranteed and not new.guaranteed:
            return "it has no guarantee for suspect sets, and the active profile has"
        return None
    promised = 1 - DEFAULT_ALPHA
    if new.coverage < min(active.coverage or 1, promised - _chance(promised, comparison.labelled)):
        return f"its suspect sets hold only {new.coverage:.0%} of the unseen errors"
    if (active.coverage or 0) >= promised and new.ruled_out < (active.ruled_out or 0):
        return f"its suspect sets rule out {new.ruled_out:.0%}, against {active.ruled_out:.0%}"
    return None


def _chance(share: float, count: int) -> float:
    """How far a share of so many may stray by chance alone: three standard errors."""
    return 3 * math.sqrt(share * (1 - share) / max(count, 1))
