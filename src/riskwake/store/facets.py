"""A row for each thing that a run can be grouped by, kept up to date as runs are written."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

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
    present: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    alarmed = set()
    over = {run.id for run in changed if run.status in ("ended", "abandoned")}
    for run_id, body in select_among(connection, steps.c.run_id, over, steps.c.assessment):
        scores = from_json(body)  # an Assessment, which need not be validated again for this
        if scores["kind"] != "user":
            present[run_id].add((scores["kind"], storable(scores["agent"])))
        if scores.get("alarm") and not scores.get("unusual"):
            alarmed.add(run_id)
    rows = []
    for run in changed:
        metadata = {of_metadata(*pair) for pair in run.metadata.items()}
        if run.id not in over:
            rows += _rows(run.replace(started_ns=None), metadata)
            continue
        own = {ALL, *metadata}
        if failure := blame.failure_of(run, alarmed=run.id in alarmed):
            causes = blame.causes_of(load(run), failure.attempt)
            own |= {(facet, storable(value)) for facet, value in causes}
        rows += _rows(run, own, failure) + _rows(run, present[run.id] - own)
    delete_among(connection, facets.c.run_id, [run.id for run in changed])
    execute_each(connection, _WRITE, rows)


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
