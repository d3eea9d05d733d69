"""Finding, reading and deleting runs."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from riskwake.model.assessment import Assessment, summarise
from riskwake.model.label import Label
from riskwake.model.recording import StoredRun
from riskwake.model.recovery_result import RecoveryResult, recovery_result
from riskwake.model.review import Review
from riskwake.model.run import Attempt, Outcome, Run, Shadow, Status
from riskwake.model.step import Step
from riskwake.model.suspects import DEFAULT_ALPHA, Guarantee, Suspects
from riskwake.server.dependencies import InPath, Served, Stored, needs
from riskwake.server.refusal import Refusal
from riskwake.store.catalogue import RunFilter

router = APIRouter(prefix="/runs", tags=["Runs"])
AttemptNumber = Annotated[
    int | None, Query(ge=0, description="Default: the attempt whose result the caller got.")
]


class Located(BaseModel):
    """As `riskwake locate --json` gives it."""

    steps: tuple[int, ...]
    first: int | None
    last: int | None
    top: int | None
    guarantee: Guarantee | None
    reason: str | None

    @classmethod
    def of(cls, suspects: Suspects) -> "Located":
        return cls.model_validate(suspects, from_attributes=True)


class RunSummary(BaseModel):
    run_id: str = Field(validation_alias="id")
    app: str
    status: Status
    outcome: Outcome | None
    risk: float | None
    recovered: bool = Field(description="A re-run passed, whatever feedback has said since.")
    recovery: RecoveryResult | None = Field(description="Null if no rollback was considered.")
    task: str | None
    task_id: str | None
    conversation_id: str | None
    external_ids: tuple[str, ...]
    metadata: dict[str, str]
    profile_id: str | None
    started_ns: int | None
    ended_ns: int | None


class RunPage(BaseModel):
    runs: list[RunSummary]
    next: str | None = Field(description="Pass as `after` for the next page; null on the last.")


class RunDetail(RunSummary):
    """The fields of `riskwake score --json`, and all else that is known of the run."""

    calibrated: bool
    alarm_step: int | None
    steps: list[Assessment]
    suspects: Located | None
    standing: int
    raised: str | None = Field(description="The error that the caller got in place of a result.")
    attempts: tuple[Attempt, ...]
    shadow: Shadow | None = Field(description="What recovery came to in a background trial.")
    review: Review | None = Field(description="The one that was made after the call returned.")
    labels: tuple[Label, ...]
    messages: list[Step] | None = Field(description="The steps' text, if it was asked for.")


@router.get("", dependencies=[needs("read")])
def list_runs(service: Served, wanted: Annotated[RunFilter, Query()]) -> RunPage:
    page = service.store.catalogue.page(wanted)
    found = [RunSummary.model_validate(_fields(run)) for run in page.runs]
    return RunPage(runs=found, next=page.next)


@router.get("/{run_id:path}/suspects", dependencies=[needs("read")])
def locate(
    service: Served,
    stored: Stored,
    alpha: Annotated[float, Query(gt=0, lt=1)] = DEFAULT_ALPHA,
    attempt: AttemptNumber = None,
) -> Located:
    """Where the run went wrong, if it did, according to the profile that it began with."""
    return Located.of(service.profiles.locate(stored, chosen_attempt(stored, attempt), alpha))


@router.get("/{run_id:path}", dependencies=[needs("read")])
def read_run(stored: Stored, attempt: AttemptNumber = None, messages: bool = False) -> RunDetail:
    run, number = stored.run, chosen_attempt(stored, attempt)
    pairs = stored.attempt(number)
    suspects = run.attempts[number].suspects if number < len(run.attempts) else None
    return RunDetail.model_validate(
        {
            **_fields(run),
            **summarise(run.id, [scores for _, scores in pairs]),
            "suspects": suspects and Located.of(suspects),
            "review": stored.review,
            "labels": stored.labels,
            "messages": [step for step, _ in pairs] if messages else None,
        }
    )


@router.delete("/{run_id:path}", dependencies=[needs("admin")], status_code=204)
def delete_run(service: Served, run_id: InPath) -> None:
    """Deletes its steps, spans, labels and feedback too."""
    if not service.store.delete(run_id):
        raise Refusal(404, "no run of this id is stored")


def chosen_attempt(stored: StoredRun, number: int | None) -> int:
    if number is not None and number >= max(1, len(stored.run.attempts)):
        raise Refusal(404, f"the run has no attempt {number}")
    return stored.run.standing if number is None else number


def _fields(run: Run) -> dict[str, object]:
    return {**vars(run), "recovered": run.recovered, "recovery": recovery_result(run)}
