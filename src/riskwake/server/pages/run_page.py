"""One run, and the labelling queue, which shows one run at a time with its scores hidden."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from riskwake.model.assessment import Assessment
from riskwake.model.label import Label
from riskwake.model.recording import StoredRun
from riskwake.model.review import Review
from riskwake.model.run import Attempt, Outcome
from riskwake.model.suspects import DEFAULT_ALPHA, Suspects
from riskwake.server.api.judgements import feedback_version
from riskwake.server.api.runs import chosen_attempt
from riskwake.server.dependencies import Served, Stored, needs
from riskwake.server.pages import marks
from riskwake.server.pages.addresses import link, run_link
from riskwake.server.pages.drawing import draw
from riskwake.server.pages.explanation import explain
from riskwake.server.pages.rendering import ChosenApp, render
from riskwake.server.pages.wording import by_reviewer
from riskwake.server.service import Service
from riskwake.store.labels import labels_version

router = APIRouter(dependencies=[needs("read")])
STEPS_PER_PAGE = 1000
Skipped = Annotated[int, Field(ge=0, lt=2**31)]


class View(BaseModel):
    attempt: Annotated[int, Field(ge=0)] = 0
    step: Annotated[int, Field(ge=0)] | None = None
    alpha: Annotated[float, Field(gt=0, lt=1)] | None = None
    queue: Skipped | None = None
    """Set for a run from the labelling queue: how many were skipped before it."""
    part: Literal["step"] | None = None


@router.get("/label")
def next_to_label(request: Request, service: Served, app: ChosenApp, skip: Skipped = 0) -> Response:
    run_id, waiting = service.store.labels.queue(app, skip) if app else (None, 0)
    if run_id is not None:
        return RedirectResponse(run_link(run_id, queue=skip), 303)
    apps = service.store.catalogue.apps()
    failed = service.store.catalogue.count(app, "failed") if app else 0
    return render(request, "labelled.html", app=app, apps=apps, waiting=waiting, failed=failed)


@router.get("/runs/{run_id:path}")
def run_page(
    request: Request, service: Served, stored: Stored, view: Annotated[View, Query()]
) -> Response:
    run, blind = stored.run, view.queue is not None
    number = chosen_attempt(stored, view.attempt)
    pairs = stored.attempt(number)
    by_index = {scores.index: scores for _, scores in pairs}
    attempts = [_judged(stored, each) for each in run.attempts or (Attempt(),)]
    # A step's panel needs no suspects, and finding them can be slow.
    unneeded = blind or (view.part == "step" and view.step in by_index)
    suspects = None if unneeded else _suspects(service, stored, attempts[number], view.alpha)
    place = _opening_place(list(by_index.values()), view.step, suspects, blind=blind)
    labels = service.store.labels.of(run.id)
    calls = [] if blind else marks.calls_of(stored)
    context: dict[str, Any] = {
        "app": run.app,
        "run": run,
        "view": view,
        "blind": blind,
        "onward": link("/label", app=run.app, skip=view.queue or None),
        "number": number,
        "labels": _standing_labels(labels, blind=blind),
        "profile": service.profiles.get(run.profile_id).model.profile,
        "chosen": pairs[place] if pairs else None,
        "why": explain(*pairs[place], by_index) if pairs else None,
        "calls_by_step": marks.calls_by_step(calls),
        "discarded": {} if blind else marks.discarded(attempts[number]),
    }
    if view.part == "step":
        return render(request, "step.html", **context)
    start = place - place % STEPS_PER_PAGE
    shown = pairs[start : start + STEPS_PER_PAGE]
    context |= {
        "pairs": pairs,
        "shown": shown,
        "start": start,
        "drawing": draw([scores for _, scores in shown]),
        "labels_version": labels_version(labels),
        "feedback_version": feedback_version(run.outcome),
        "suspects": suspects,
        "suspected": set(suspects.steps if suspects else ()),
    }
    if blind:
        return render(
            request,
            "label.html",
            **context,
            outcome=_without_review(attempts[0].outcome),
            decided=any((e.says, e.origin) == ("decisive", "person") for e in labels.values()),
            waiting=service.store.labels.queue(run.app)[1],
            apps=service.store.catalogue.apps(),
        )
    return render(
        request,
        "run.html",
        **context,
        outcome=run.outcome,
        active=service.profiles.active().get(run.app),
        earlier_runs=service.store.catalogue.earlier_runs(run.id),
        attempts=[(each, stored.attempt(each.number), marks.discarded(each)) for each in attempts],
        calls=calls,
        loose_ends=[call for call in calls if call.effect.action in marks.NEEDS_A_PERSON],
        returned=marks.returned(run),
        review=_review(stored, attempts[number]),
        alarm=next((scores for _, scores in pairs if scores.alarm), None),
    )


def _judged(stored: StoredRun, attempt: Attempt) -> Attempt:
    """Feedback is about the attempt that stands."""
    stands = attempt.number == stored.run.standing and stored.run.outcome is not None
    return attempt.replace(outcome=stored.run.outcome) if stands else attempt


def _without_review(outcome: Outcome | None) -> Outcome | None:
    """People's labels measure the reviewer, so they must not hear its verdict first."""
    return None if by_reviewer(outcome) else outcome


def _review(stored: StoredRun, attempt: Attempt) -> Review | None:
    later = stored.review
    return attempt.review or (later if later and later.attempt == attempt.number else None)


def _suspects(
    service: Service, stored: StoredRun, attempt: Attempt, alpha: float | None
) -> Suspects | None:
    if attempt.outcome is None or attempt.outcome.success:
        return None
    if alpha is None and (acted_on := attempt.suspects):
        guarantee = acted_on.guarantee
        return acted_on.replace(alpha=guarantee.alpha) if guarantee else acted_on
    alpha = alpha or DEFAULT_ALPHA
    return service.profiles.locate(stored, attempt.number, alpha).replace(alpha=alpha)


def _opening_place(
    steps: list[Assessment], asked: int | None, suspects: Suspects | None, *, blind: bool
) -> int:
    """The step that was asked for, else the likeliest suspect, else the riskiest by itself."""
    suspected, top = (set(suspects.steps), suspects.top) if suspects else (set(), None)
    ranks = [
        (s.index == asked, s.index in suspected, s.index == top, 0 if blind else s.local)
        for s in steps
    ]
    return ranks.index(max(ranks)) if ranks else 0


def _standing_labels(labels: Mapping[int, Label], *, blind: bool) -> dict[str, dict[int, Label]]:
    """By step, then by id. Of each origin, the newest decisive step and verdict on each step."""
    newest = {
        (label.origin, None if label.says == "decisive" else label.step_id): label_id
        for label_id, label in labels.items()
        if label.origin == "person" or not blind
    }
    by_step: dict[str, dict[int, Label]] = {}
    for label_id in newest.values():
        by_step.setdefault(labels[label_id].step_id, {})[label_id] = labels[label_id]
    return by_step
