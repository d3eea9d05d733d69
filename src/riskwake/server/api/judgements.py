"""Outcome feedback and labels."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from riskwake.model.base import Text
from riskwake.model.label import Label
from riskwake.model.run import Outcome
from riskwake.server.dependencies import InPath, Served, Stored, needs
from riskwake.server.refusal import Refusal

router = APIRouter(prefix="/runs/{run_id:path}", tags=["Feedback and labels"])


class Feedback(BaseModel):
    success: StrictBool
    reason: Annotated[Text, Field(max_length=10_000)] | None = None


class GivenLabel(Label):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a model that is not built


class StoredLabel(GivenLabel):
    id: int


@router.post("/feedback", dependencies=[needs("ingest")])
def give_feedback(service: Served, run_id: InPath, feedback: Feedback) -> Outcome:
    """Overrules the run's outcome. It may come before the run does."""
    outcome = Outcome(success=feedback.success, source="feedback", reason=feedback.reason)
    service.intake.feedback(run_id, outcome)
    return outcome


@router.delete("/feedback", dependencies=[needs("admin")], status_code=204)
def withdraw_feedback(service: Served, run_id: InPath) -> None:
    """The run's own outcome counts again."""
    service.store.give_feedback(run_id, None)


@router.get("/labels", dependencies=[needs("read")])
def list_labels(service: Served, stored: Stored) -> list[StoredLabel]:
    """Oldest first. Where two disagree, the newer counts."""
    labels = service.store.labels.of(stored.run.id)
    return [StoredLabel(id=label_id, **vars(label)) for label_id, label in labels.items()]


@router.post("/labels", dependencies=[needs("admin")], status_code=201)
def add_label(service: Served, stored: Stored, label: GivenLabel) -> StoredLabel:
    """A labelled run is spared by retention."""
    return StoredLabel(id=service.store.labels.add(stored.run.id, label), **vars(label))


@router.delete("/labels/{label_id:int}", dependencies=[needs("admin")], status_code=204)
def remove_label(service: Served, stored: Stored, label_id: Annotated[int, Path(lt=2**31)]) -> None:
    if not service.store.labels.remove(stored.run.id, label_id):
        raise Refusal(404, "the run has no such label")
