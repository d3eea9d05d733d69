"""What recovery has repaired for an app, what stopped it, and what it cost."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from riskwake.model.recovery_result import recovery_result
from riskwake.model.run import Run
from riskwake.pipeline.recovery_summary import recent_recoveries, summarise
from riskwake.server.dependencies import Served, needs
from riskwake.server.pages.marks import loose_ends
from riskwake.server.pages.rendering import ChosenApp, render
from riskwake.server.pages.wording import RESULTS

router = APIRouter(dependencies=[needs("read")])


class Obstacle(NamedTuple):
    result: str
    """In words."""
    reason: str
    fix: str | None


@router.get("/recovery")
def recovery(request: Request, service: Served, app: ChosenApp) -> Response:
    if app is None:
        return render(request, "no_apps.html", section="recovery")
    catalogue = service.store.catalogue
    runs = recent_recoveries(service.store, app)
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
        summary=summarise(runs),
        loose_ends=[(run, effect) for run in runs for effect in loose_ends(run)],
        obstacles=_obstacles(runs),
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
