"""What recovery has repaired for an app, what stopped it, and what it cost."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from riskwake.model.recovery_result import recovery_result
from riskwake.model.run import Run
from riskwake.server.dependencies import Served, needs
from riskwake.server.pages.marks import NEEDS_A_PERSON
from riskwake.server.pages.rendering import ChosenApp, render
from riskwake.server.pages.wording import RESULTS, by_reviewer
from riskwake.store.catalogue import RunFilter

router = APIRouter(dependencies=[needs("read")])
RECENT_RUNS = 1000


class Obstacle(NamedTuple):
    result: str
    """In words."""
    reason: str
    fix: str | None


class Cost(NamedTuple):
    redone: int
    restarting: int
    """What as many re-runs would have cost, were each the size of the first attempt."""


@router.get("/recovery")
def recovery(request: Request, service: Served, app: ChosenApp) -> Response:
    if app is None:
        return render(request, "no_apps.html", section="recovery")
    catalogue = service.store.catalogue
    runs = catalogue.page(RunFilter(app=app, outcome="recovery", limit=RECENT_RUNS)).runs
    attempts = [attempt for run in runs for attempt in run.attempts]
    effects = Counter(
        (e.tool, e.action) for a in attempts for e in a.effects if e.action != "executed"
    )
    return render(
        request,
        "recovery.html",
        app=app,
        apps=catalogue.apps(),
        runs=runs,
        results=Counter(map(recovery_result, runs)),
        on_its_word=Counter(recovery_result(run) for run in runs if by_reviewer(run.outcome)),
        loose_ends=[
            (run, effect)
            for run in runs
            for attempt in run.attempts
            for effect in attempt.effects
            if effect.action in NEEDS_A_PERSON
        ],
        obstacles=_obstacles(runs),
        costs={"Steps": _cost(runs, "steps_run"), "Tokens": _cost(runs, "tokens")},
        effects=effects.most_common(20),
        steps=catalogue.step_counts([run.id for run in runs[:10]]),
    )


def _obstacles(runs: Sequence[Run]) -> list[tuple[Obstacle, list[str]]]:
    """What prevented or shortened a rollback, commonest first, with the runs' ids."""
    found: defaultdict[Obstacle, dict[str, None]] = defaultdict(dict)
    for run in runs:
        for attempt in run.attempts:
            refused = [effect.tool for effect in attempt.effects if effect.action == "refused"]
            for name in refused:
                reason = f"a re-run asked for a new call of {name}, which may not run again"
                found[Obstacle("Refused", reason, f'"{name}": riskwake.Undo(fn)')][run.id] = None
            if (rollback := attempt.rollback) is None:
                continue
            causes = [(barrier.reason, barrier.fix) for barrier in rollback.barriers]
            if not (causes or refused) and rollback.decision not in ("rolled_back", "dry_run"):
                causes = [(rollback.reason or "no reason was given", None)]
            went_on = rollback.decision == "rolled_back"
            result = "Stopped short" if went_on else RESULTS[recovery_result(run) or "blocked"]
            for reason, fix in causes:
                found[Obstacle(result, reason, fix)][run.id] = None
    return sorted(((key, list(ids)) for key, ids in found.items()), key=lambda e: -len(e[1]))[:20]


def _cost(runs: Sequence[Run], field: str) -> Cost:
    spent = [[getattr(attempt, field) for attempt in run.attempts] for run in runs]
    return Cost(
        sum(sum(each[1:]) for each in spent), sum(each[0] * len(each[1:]) for each in spent)
    )
