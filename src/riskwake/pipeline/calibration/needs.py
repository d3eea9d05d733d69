"""The labels that an app has, and how many more each capability of a profile needs."""

from collections import Counter, defaultdict
from typing import NamedTuple

from riskwake.learn import blend, light, local, traffic
from riskwake.learn.holdout import TRUSTED_ORIGINS
from riskwake.locate.allotment import calibration_size, labelled_tasks_needed
from riskwake.locate.conformal import labels_needed
from riskwake.locate.default_scorer import DefaultScorer
from riskwake.locate.first_error import FirstError
from riskwake.model.label import Origin
from riskwake.model.profile import Profile
from riskwake.pipeline.calibration.health import first_outcome, task_of
from riskwake.risk.blend import AT_END
from riskwake.store.catalogue import RunFilter
from riskwake.store.store import Store

_COUNTED, _NEWEST = 1000, 200


class Need(NamedTuple):
    what: str
    has: int
    needs: int

    @property
    def missing(self) -> int:
        return max(0, self.needs - self.has)


class Capability(NamedTuple):
    name: str
    needs: tuple[Need, ...]
    in_use: bool

    @property
    def ready(self) -> bool:
        return not any(need.missing for need in self.needs)


class Stock(NamedTuple):
    """In tasks, since trials of one task count as one."""

    tasks: int
    """Among the newest runs, whatever their outcome."""
    passed: int
    failed: int
    decisive: dict[Origin, int]
    correct: int
    wrong: int
    replays: Counter[bool]
    """Runs that were labelled by replay, by whether a replay repaired them."""


def stock_of(store: Store, app: str) -> Stock:
    tasks: defaultdict[object, set[str]] = defaultdict(set)
    for standing in ("passed", "failed"):
        for run in store.catalogue.page(RunFilter(app=app, outcome=standing, limit=_COUNTED)).runs:
            if run.status == "ended" and (outcome := first_outcome(run)):
                tasks[outcome.success].add(task_of(run))
    origins: dict[Origin, None] = {}
    replays: Counter[bool] = Counter()
    for run, labels in store.labels.labelled(app, _COUNTED):
        outcome = first_outcome(run)
        verdicts = {label.step_id: label.says for label in labels if label.says != "decisive"}
        for says in verdicts.values():
            tasks[says].add(task_of(run))
        for label in labels:
            if label.says == "decisive" and not (outcome and outcome.success):
                origins[label.origin] = None
                tasks[label.origin].add(task_of(run))
        if run.replayed:
            replays[run.replayed.repaired] += 1
    passed, failed, correct, wrong = (len(tasks[key]) for key in (True, False, "correct", "wrong"))
    newest = {task_of(run) for run in store.runs(app=app, limit=_NEWEST) if run.status == "ended"}
    decisive = {origin: len(tasks[origin]) for origin in origins}
    return Stock(len(newest), passed, failed, decisive, correct, wrong, replays)


def capabilities(stock: Stock, profile: Profile) -> list[Capability]:
    """The least that each needs. Where tasks have both outcomes, a fit can need a few more."""
    labelled = max(stock.decisive.get(origin, 0) for origin in TRUSTED_ORIGINS)
    calibration = profile.locate.calibration

    def decisive(needed: int, otherwise: str = "") -> tuple[Need]:
        return (Need(f"failed tasks with a decisive step{otherwise}", labelled, needed),)

    def outcomes(passed: int) -> tuple[Need, Need]:
        failed = blend.MIN_TASKS + calibration_size(labelled)  # those that calibrate cannot train
        return Need("passed tasks", stock.passed, passed), Need(
            "failed tasks", stock.failed, failed
        )

    guarantees = [
        Capability(
            f"Suspect sets that hold the error {1 - alpha:.0%} of the time",
            decisive(labelled_tasks_needed(alpha)),
            calibration is not None and len(calibration.runs) >= labels_needed(alpha),
        )
        for alpha in (0.2, 0.1, 0.05)
    ]
    to_train = next(n for n in range(1000) if n - calibration_size(n) >= light.MIN_TASKS)
    steps = (
        Need("tasks with a correct step", stock.correct, local.MIN_TASKS),
        Need("tasks with a wrong step", stock.wrong, local.MIN_TASKS),
    )
    risk = profile.risk
    return [
        Capability(
            "A baseline of what is usual, and an alarm on unusual runs",
            (Need("tasks, with no labels", stock.tasks, traffic.MIN_TASKS),),
            risk.baseline and risk.has_alarm,
        ),
        *guarantees,
        Capability(
            "A trained step scorer, if it makes the sets smaller",
            decisive(to_train, f", or {light.MIN_TASKS} in which a reviewer named one"),
            profile.locate.scorer not in (DefaultScorer.name, FirstError.name),
        ),
        Capability(
            "Risk as a probability of failure",
            outcomes(blend.MIN_TASKS),
            AT_END in risk.predictors,
        ),
        Capability(
            "An alarm on failures",
            outcomes(blend.MIN_TASKS + labels_needed(risk.false_alarms)),
            risk.alarm_threshold is not None,
        ),
        Capability("IE-Prop, with the extra “learn” installed", steps, risk.ieprop),
    ]
