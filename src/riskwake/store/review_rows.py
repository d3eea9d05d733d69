"""Reviews as rows, inside a caller's transaction."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from riskwake.model.review import Review, Selection
from riskwake.model.run import Run
from riskwake.store.database import execute_each, upsert
from riskwake.store.schema import reviews

_ANSWER = upsert(reviews, "selection", "due_ns", "tokens", "failed", "kind", "body")
_ADD = upsert(reviews)


def write(connection: sa.Connection, run: Run, review: Review) -> None:
    """Write or refresh the run next."""
    connection.execute(_ANSWER, _answered(run, review))


def copy_from_checks(connection: sa.Connection, changed: Sequence[Run]) -> None:
    """A reviewer that was the check is measured like any other, on first attempts."""
    firsts = ((run, run.attempts[0].review) for run in changed if run.attempts)
    execute_each(connection, _ADD, [_answered(run, review) for run, review in firsts if review])


def enqueue(connection: sa.Connection, run: Run, selection: Selection, due_ns: int) -> None:
    connection.execute(_ADD, _row(run, selection) | {"due_ns": due_ns})


def _row(run: Run, selection: Selection) -> dict[str, Any]:
    known = {"run_id": run.id, "app": run.app, "selection": selection, "tries": 0, "tokens": 0}
    return dict.fromkeys(reviews.columns.keys()) | known


def _answered(run: Run, review: Review) -> dict[str, Any]:
    return _row(run, review.selection) | {
        "asked_ns": time.time_ns(),
        "tokens": review.tokens_used,
        "failed": review.failed,
        "kind": review.kind if review.failed else None,
        "body": review.model_dump_json(exclude_defaults=True),
    }
