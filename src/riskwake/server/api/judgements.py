"""Outcome feedback, blind verdicts and labels."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Path, Query, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from riskwake.model.base import Name, Text
from riskwake.model.feedback import feedback_outcome
from riskwake.model.label import Label
from riskwake.model.run import Outcome
from riskwake.server.api.conditional import Expected, tag
from riskwake.server.dependencies import InPath, Served, Stored, needs
from riskwake.server.refusal import Refusal
from riskwake.store.labels import labels_version
from riskwake.store.store import Store
from riskwake.store.versions import Changed, require_version, version_of

router = APIRouter(prefix="/runs/{run_id:path}", tags=["Feedback and labels"])
_Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_conditional_feedback = threading.Lock()


class Feedback(BaseModel):
    success: StrictBool | None = None
    score: _Number | None = Field(None, description="Decides, if `success` is not given.")
    threshold: _Number | None = Field(
        None, description="The least score that passes. Default: 0.5, for scores from 0 to 1."
    )
    reason: Annotated[Text, Field(max_length=10_000)] | None = None


class GivenFeedback(Outcome):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a model that is not built
    run_id: str = Field(description="The run that it went to.")


class Verdict(BaseModel):
    success: StrictBool


class GivenLabel(Label):
    model_config = ConfigDict(defer_build=False)


class StoredLabel(GivenLabel):
    id: int


def _judged_run(
    service: Served,
    run_id: InPath,
    app: Annotated[Name | None, Query(description="Whose thread, if the id is one.")] = None,
) -> str:
    """A run's own id, then a trace's or the framework's, then a thread's."""
    return service.store.judged_run(run_id, app) or run_id


JudgedRun = Annotated[str, Depends(_judged_run)]


def feedback_version(outcome: Outcome | None) -> str:
    return version_of(outcome.model_dump() if outcome and outcome.source == "feedback" else None)


@contextmanager
def _expecting(store: Store, run_id: str, expected: str | None) -> Iterator[None]:
    if expected is None:
        yield
        return
    with _conditional_feedback:
        stored = store.load(run_id)
        version = feedback_version(stored.run.outcome if stored else None)
        require_version(version, expected, "the run's feedback")
        yield


@router.post("/feedback", dependencies=[needs("ingest")])
def give_feedback(
    service: Served, judged: JudgedRun, feedback: Feedback, expected: Expected, response: Response
) -> GivenFeedback:
    """Overrules the run's outcome. It may come before the run does.

    The id may be the run's, its trace's, the framework's own, or a thread's, which means the
    thread's newest run that has returned.
    """
    outcome = feedback_outcome(**feedback.model_dump())
    with _expecting(service.store, judged, expected):
        service.intake.feedback(judged, outcome)
    tag(response, feedback_version(outcome))
    return GivenFeedback(run_id=judged, **vars(outcome))


@router.delete("/feedback", dependencies=[needs("admin")], status_code=204)
def withdraw_feedback(
    service: Served, judged: JudgedRun, expected: Expected, response: Response
) -> None:
    """The run's own outcome counts again."""
    with _expecting(service.store, judged, expected):
        service.store.give_feedback(judged, None)
    tag(response, feedback_version(None))


@router.post("/verdict", dependencies=[needs("admin")], status_code=204)
def give_verdict(service: Served, stored: Stored, verdict: Verdict) -> None:
    """A person's, of a reviewed run, given without sight of the review. It measures the reviewer.

    A run has one: a second is refused with 409.
    """
    try:
        service.store.reviews.give_verdict(stored.run.id, failed=not verdict.success)
    except Changed as error:
        raise Refusal(409, str(error)) from None


@router.delete("/verdict", dependencies=[needs("admin")], status_code=204)
def withdraw_verdict(service: Served, stored: Stored) -> None:
    service.store.reviews.give_verdict(stored.run.id, failed=None)


@router.get("/labels", dependencies=[needs("read")])
def list_labels(service: Served, stored: Stored, response: Response) -> list[StoredLabel]:
    """Oldest first. Where two disagree, the newer counts."""
    labels = service.store.labels.of(stored.run.id)
    tag(response, labels_version(labels))
    return [StoredLabel(id=label_id, **vars(label)) for label_id, label in labels.items()]


@router.post("/labels", dependencies=[needs("admin")], status_code=201)
def add_label(
    service: Served, stored: Stored, label: GivenLabel, expected: Expected, response: Response
) -> StoredLabel:
    """A labelled run is spared by retention."""
    run_id = stored.run.id
    label_id = service.store.labels.add(run_id, label, expected)
    response.headers["location"] = f"/api/v1/runs/{quote(run_id, safe='')}/labels/{label_id}"
    tag(response, labels_version(service.store.labels.of(run_id)))
    return StoredLabel(id=label_id, **vars(label))


@router.delete("/labels/{label_id:int}", dependencies=[needs("admin")], status_code=204)
def remove_label(
    service: Served,
    stored: Stored,
    label_id: Annotated[int, Path(lt=2**31)],
    expected: Expected,
    response: Response,
) -> None:
    if not service.store.labels.remove(stored.run.id, label_id, expected):
        raise Refusal(404, "the run has no such label")
    tag(response, labels_version(service.store.labels.of(stored.run.id)))
