"""One run, and the labelling queue, which shows one run at a time with its scores hidden."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from riskwake.model.assessment import Assessment
from riskwake.model.label import Label
from riskwake.model.recording import StoredRun
from riskwake.model.run import Attempt
from riskwake.model.suspects import DEFAULT_ALPHA, Suspects
from riskwake.server.api.runs import chosen_attempt
from riskwake.server.dependencies import Served, Stored, needs
from riskwake.server.pages.drawing import draw
from riskwake.server.pages.explanation import explain
from riskwake.server.pages.rendering import ChosenApp, link, render
from riskwake.server.service import Service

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
        return RedirectResponse(link(f"/runs/{quote(run_id, safe='')}", queue=skip), 303)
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
    suspects = None if blind else _suspects(service, stored, attempts[number], view.alpha)
    place = (
        0
        if blind and view.step is None
        else _opening_place(list(by_index.values()), view.step, suspects)
    )
    profile = service.profiles.get(run.profile_id).model.profile
    context: dict[str, Any] = {
        "app": run.app,
        "run": run,
        "view": view,
        "blind": blind,
        "number": number,
        "labels": _standing_labels(e for e in stored.labels if e.origin == "person" or not blind),
        "profile": profile,
        "chosen": pairs[place] if pairs else None,
        "why": explain(*pairs[place], by_index) if pairs else None,
    }
    if view.part == "step":
        return render(request, "step.html", **context)
    start = place - place % STEPS_PER_PAGE
    shown = pairs[start : start + STEPS_PER_PAGE]
    guarantee = suspects.guarantee if suspects else None
    return render(
        request,
        "run.html",
        **context,
        pairs=pairs,
        active=service.profiles.active().get(run.app),
        namesakes=() if blind else service.store.catalogue.namesakes(run.id),
        shown=shown,
        start=start,
        drawing=draw([scores for _, scores in shown]),
        attempts=[(each, stored.attempt(each.number)) for each in attempts],
        suspects=suspects,
        suspected=set(suspects.steps if suspects else ()),
        alpha=view.alpha or (guarantee.alpha if guarantee else DEFAULT_ALPHA),
        alarm=next((scores for _, scores in pairs if scores.alarm), None),
        waiting=service.store.labels.queue(run.app)[1] if blind else 0,
        apps=service.store.catalogue.apps() if blind else (),
    )


def _judged(stored: StoredRun, attempt: Attempt) -> Attempt:
    """Feedback is about the attempt whose result the caller got."""
    stands = attempt.number == stored.run.standing and stored.run.outcome is not None
    return attempt.replace(outcome=stored.run.outcome) if stands else attempt


def _suspects(
    service: Service, stored: StoredRun, attempt: Attempt, alpha: float | None
) -> Suspects | None:
    if attempt.outcome is None or attempt.outcome.success:
        return None
    if alpha is None and attempt.suspects is not None:
        return attempt.suspects  # the set that was alerted and acted on
    return service.profiles.locate(stored, attempt.number, alpha or DEFAULT_ALPHA)


def _opening_place(steps: list[Assessment], asked: int | None, suspects: Suspects | None) -> int:
    """The step that was asked for, else the likeliest suspect, else the riskiest by itself."""
    suspected, top = (set(suspects.steps), suspects.top) if suspects else (set(), None)
    ranks = [(s.index == asked, s.index in suspected, s.index == top, s.local) for s in steps]
    return ranks.index(max(ranks)) if ranks else 0


def _standing_labels(labels: Iterable[Label]) -> dict[str, list[Label]]:
    """By step. Each origin has one decisive step, and one verdict on each step: its newest."""
    newest = {(e.origin, None if e.says == "decisive" else e.step_id): e for e in labels}
    by_step: dict[str, list[Label]] = {}
    for label in newest.values():
        by_step.setdefault(label.step_id, []).append(label)
    return by_step
