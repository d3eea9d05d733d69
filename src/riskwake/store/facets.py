"""A row for each thing that a run can be grouped by, kept up to date as runs are written."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from riskwake.model.assessment import Assessment
from riskwake.model.recording import StoredRun
from riskwake.model.run import Run
from riskwake.store import blame
from riskwake.store.database import delete_among, execute_each, select_among, upsert
from riskwake.store.schema import facets, steps

ALL = ("all", "")
"""Every run that is over has this one, so totals are counted like any group."""
METADATA = "metadata."
_MAX_LENGTH = 200  # an entry of a PostgreSQL index must fit in a third of a page
_WRITE = upsert(facets)


def of_metadata(key: str, value: str) -> tuple[str, str]:
    """A filter is written KEY=VALUE, so no key may hold that sign."""
    return storable(METADATA + key.replace("=", "_")), storable(value)


def storable(text: str) -> str:
    return text[:_MAX_LENGTH].replace("\0", " ")


def write(
    connection: sa.Connection,
    changed: Sequence[Run],
    load: Callable[[Run], StoredRun],
) -> None:
    """The runs have their feedback applied, and a start. Only those that failed are loaded."""
    scored: dict[str, list[Assessment]] = defaultdict(list)
    over = {run.id for run in changed if run.status in ("ended", "abandoned")}
    for run_id, body in select_among(connection, steps.c.run_id, over, steps.c.assessment):
        scored[run_id].append(Assessment.model_validate_json(body))
    rows = []
    for run in changed:
        metadata = {of_metadata(*pair) for pair in run.metadata.items()}
        if run.id not in over:
            rows += _rows(run.replace(started_ns=None), metadata)
            continue
        own, present = {ALL, *metadata}, _present(scored[run.id])
        alarmed = any(scores.alarm and not scores.unusual for scores in scored[run.id])
        if failure := blame.failure_of(run, alarmed=alarmed):
            causes = blame.causes_of(load(run), failure.attempt)
            own |= {(facet, storable(value)) for facet, value in causes}
        rows += _rows(run, own, failure) + _rows(run, present - own)
    delete_among(connection, facets.c.run_id, [run.id for run in changed])
    execute_each(connection, _WRITE, rows)


def _present(scored: Sequence[Assessment]) -> set[tuple[str, str]]:
    return {(scores.kind, storable(scores.agent)) for scores in scored if scores.kind != "user"}


def _rows(
    run: Run, pairs: set[tuple[str, str]], failure: blame.Failure | None = None
) -> list[dict[str, Any]]:
    shared = {
        "run_id": run.id,
        "app": run.app,
        "started_ns": run.started_ns,
        "failure": failure and failure.certainty,
        "repaired": bool(failure and failure.repaired),
    }
    return [{"facet": facet, "value": value, **shared} for facet, value in pairs]
