"""Finds a run by any of its names, inside a caller's transaction."""

from collections.abc import Collection

import sqlalchemy as sa

from riskwake.store.database import among, select_among
from riskwake.store.schema import external_ids, runs, traces

_NAMED = (
    sa.select(external_ids.c.id, external_ids.c.run_id)
    .join(runs, runs.c.id == external_ids.c.run_id)
    .order_by(runs.c.started_ns)
)


def resolve(connection: sa.Connection, run_id: str) -> str:
    """The run's own id. A name that no run has yet is returned as it is."""
    return owners(connection, [run_id]).get(run_id, run_id)


def owners(connection: sa.Connection, names: Collection[str]) -> dict[str, str]:
    """The run that each name means: by its id, a trace of its spans, or else an external id.

    Of several runs with one external id, as in one trace, it is the newest.
    """
    found: dict[str, str] = {}
    for part in among(external_ids.c.id, names):
        found |= {row.id: row.run_id for row in connection.execute(_NAMED.where(part))}
    found |= dict(select_among(connection, traces.c.id, names, traces.c.run_id))
    return found | {run_id: run_id for (run_id,) in select_among(connection, runs.c.id, names)}


def judged(
    connection: sa.Connection, names: Collection[str], app: str | None = None
) -> dict[str, str]:
    """The run that feedback on each name is about. It may also name a thread."""
    found = owners(connection, names)
    threads = {name: latest_in(connection, name, app) for name in names if name not in found}
    return found | {name: run_id for name, run_id in threads.items() if run_id}


def latest_in(connection: sa.Connection, conversation_id: str, app: str | None) -> str | None:
    """The newest run that has returned, since that is what a user judges; else the newest."""
    query: sa.Select[str] = sa.select(runs.c.id).where(runs.c.conversation_id == conversation_id)
    if app is not None:
        query = query.where(runs.c.app == app)
    order = runs.c.status == "running", runs.c.started_ns.desc()
    return connection.scalar(query.order_by(*order).limit(1))
