"""One run. From a queue it is shown blind: with its scores, findings and reviews hidden."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from riskwake.model.assessment import Assessment
from riskwake.model.label import Label
from riskwake.model.recording import StoredRun
from riskwake.model.run import Attempt, Outcome
from riskwake.model.suspects import DEFAULT_ALPHA, Suspects
from riskwake.pipeline.prices import Cost, cost_of
from riskwake.server.api.judgements import feedback_version
from riskwake.server.api.runs import chosen_attempt
from riskwake.server.dependencies import Served, Stored, needs
from riskwake.server.pages import marks
from riskwake.server.pages.drawing import draw
from riskwake.server.pages.explanation import explain
from riskwake.server.pages.findings import gathered
from riskwake.server.pages.queues import Queue, Skipped, queue_link, queues_of
from riskwake.server.pages.queues import router as queues_router
from riskwake.server.pages.rendering import render
from riskwake.server.pages.wording import by_reviewer
from riskwake.server.refusal import Refusal
from riskwake.server.service import Service
from riskwake.store.labels import labels_version

router = APIRouter(dependencies=[needs("read")])
router.include_router(queues_router)
STEPS_PER_PAGE = 1000


class View(BaseModel):
    attempt: Annotated[int, Field(ge=0)] = 0
    step: Annotated[int, Field(ge=0)] | None = None
    alpha: Annotated[float, Field(gt=0, lt=1)] | None = None
    queue: Skipped | None = None
    """Set for a run from the labelling queue: how many were skipped before it."""
    asks: Queue = None
    """That queue."""
    part: Literal["step"] | None = None


@router.get("/runs/{run_id:path}")
def run_page(
    request: Request, service: Served, stored: Stored, view: Annotated[View, Query()]
) -> Response:
    run, blind = stored.run, view.queue is not None or view.asks is not None
    number = _reviewed_attempt(stored) if view.asks else chosen_attempt(stored, view.attempt)
    pairs = stored.attempt(number)
    by_index = {scores.index: scores for _, scores in pairs}
    attempts = [_judged(stored, each) for each in run.attempts or (Attempt(),)]
    # A step's panel needs no suspects, and finding them can be slow.
    unneeded = blind or (view.part == "step" and view.step in by_index)
    suspects = None if unneeded else _suspects(service, stored, attempts[number], view.alpha)
    place = _opening_place(list(by_index.values()), view.step, suspects, blind=blind)
    labels = {} if view.asks else service.store.labels.of(run.id)  # which would hint at a failure
    calls = [] if blind else marks.calls_of(stored)
    context: dict[str, Any] = {
        "app": run.app,
        "run": run,
        "view": view,
        "blind": blind,
        "onward": queue_link(run.app, view.asks, view.queue),
        "number": number,
        "labels": _standing_labels(labels, blind=blind),
        "profile": service.profiles.get(run.profile_id).model.profile,
        "chosen": pairs[place] if pairs else None,
        "why": explain(*pairs[place], by_index) if pairs else None,
        "calls_by_step": marks.calls_by_step(calls),
        "discarded": {} if blind else marks.discarded(stored, attempts[number]),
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
            **queues_of(service.store, run.app, view.asks),
            outcome=None if view.asks else _without_review(attempts[0].outcome),
            skipping=queue_link(run.app, view.asks, (view.queue or 0) + 1),
            decided=any((e.says, e.origin) == ("decisive", "person") for e in labels.values()),
        )
    return render(
        request,
        "run.html",
        **context,
        outcome=run.outcome,
        active=service.profiles.active().get(run.app),
        earlier_runs=service.store.catalogue.earlier_runs(run.id),
        attempts=[
            (each, stored.attempt(each.number), marks.discarded(stored, each), _cost(stored, each))
            for each in attempts
        ],
        cost=_cost(stored, *attempts),
        findings=gathered(by_index.values()),
        calls=calls,
        loose_ends=[call for call in calls if call.loose],
        returned=marks.returned(run),
        review=stored.review_of(number),
        alarm=next((scores for _, scores in pairs if scores.alarm), None),
    )


def _reviewed_attempt(stored: StoredRun) -> int:
    if stored.review is None:
        raise Refusal(404, "the run has no review to compare a verdict with")
    return stored.review.attempt


def _judged(stored: StoredRun, attempt: Attempt) -> Attempt:
    """Feedback is about the attempt that stands."""
    stands = attempt.number == stored.run.standing and stored.run.outcome is not None
    return attempt.replace(outcome=stored.run.outcome) if stands else attempt


def _cost(stored: StoredRun, *attempts: Attempt) -> Cost:
    """From the steps, since only a watched attempt that has ended has its `usage`."""
    numbers = {attempt.number for attempt in attempts}
    steps = [step for step, _ in stored.steps if step.attempt in numbers]
    tokens = sum(attempt.tokens for attempt in attempts)
    checked = tokens > sum(step.tokens_used for step in steps)  # or its review came later
    return cost_of([*steps, *(each.review for each in attempts if checked and each.review)], tokens)


def _without_review(outcome: Outcome | None) -> Outcome | None:
    """People's labels measure the reviewer, so they must not hear its verdict first."""
    return None if by_reviewer(outcome) else outcome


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
