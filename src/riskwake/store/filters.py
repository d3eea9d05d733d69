"""Which runs a list is to hold, and the SQL that says so."""

import re
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import AfterValidator, BaseModel, Field

from riskwake.model.base import Name, Probability
from riskwake.model.recovery_result import RecoveryResult
from riskwake.store import search
from riskwake.store.database import distinct
from riskwake.store.facets import of_metadata, storable
from riskwake.store.schema import external_ids, facets, runs, steps

Standing = Literal[
    "passed",
    "failed",
    "unknown",
    "known",
    "running",
    "paused",
    "abandoned",
    "repaired",
    "recovered",
    "recovery",
]
_FEW = 3000
_MAX_AGENTS = 5000

STANDINGS: dict[Standing, sa.ColumnElement[bool]] = {
    "passed": runs.c.success == sa.true(),
    "failed": runs.c.success == sa.false(),
    "unknown": sa.and_(runs.c.success.is_(None), runs.c.status != "running"),
    "known": runs.c.success.is_not(None),
    "running": runs.c.status == "running",
    "paused": runs.c.status == "paused",
    "abandoned": runs.c.status == "abandoned",
    "repaired": runs.c.recovery == "repaired",
    "recovered": runs.c.recovery == "repaired",  # as the run's own field is called
    "recovery": runs.c.recovery.is_not(None),
}


def _pair(text: str) -> str:
    if text.find("=") < 1:
        raise ValueError("should be a name, =, and a value, as in release=b")
    return text


Pair = Annotated[Name, AfterValidator(_pair)]


class RunFilter(BaseModel):
    app: Name | None = None
    agent: Name | None = Field(
        None, description="An agent or tool that took part, in any case and spacing."
    )
    recovery: RecoveryResult | None = None
    conversation_id: Name | None = Field(None, description="The conversation's whole id.")
    metadata: list[Pair] = Field([], max_length=20, description="KEY=VALUE. All must hold.")
    cause: Pair | None = Field(
        None, description="BY=KEY: the failures of one group of `/causes`, as in `tool=book`."
    )
    outcome: Standing | None = Field(None, description="`recovery`: a rollback was considered.")
    min_risk: Probability | None = None
    q: Name | None = Field(
        None, description="Words, in any order, in the run's ids, task, reasons or review."
    )
    since_ms: Annotated[int, Field(ge=0, lt=2**43)] | None = Field(
        None, description="Started no earlier, in milliseconds since the epoch."
    )
    sort: Literal["newest", "riskiest"] = "newest"
    after: str | None = Field(None, description="The `next` of the page before.")
    limit: Annotated[int, Field(ge=1, le=1000)] = 50


def conditions(connection: sa.Connection, wanted: RunFilter) -> list[sa.ColumnElement[bool]]:
    found = []
    if wanted.app is not None:
        found.append(runs.c.app == wanted.app)
    if wanted.conversation_id is not None:
        found.append(runs.c.conversation_id == wanted.conversation_id)
    if wanted.recovery is not None:
        found.append(runs.c.recovery == wanted.recovery)
    if wanted.outcome is not None:
        found.append(STANDINGS[wanted.outcome])
    if wanted.min_risk is not None:
        found.append(runs.c.risk >= wanted.min_risk)
    if wanted.since_ms is not None:
        found.append(runs.c.started_ns >= wanted.since_ms * 10**6)
    if wanted.agent is not None:
        spellings = _spellings(connection, wanted.agent)
        found.append(_has_row(connection, steps, steps.c.agent.in_(spellings)))
    for pair in wanted.metadata:
        facet, value = of_metadata(*pair.split("=", 1))
        found.append(_has_facet(connection, wanted.app, facet, value))
    if wanted.cause is not None:
        facet, value = map(storable, wanted.cause.split("=", 1))
        failed = facets.c.failure.is_not(None)
        found.append(_has_facet(connection, wanted.app, facet, value, failed))
    if wanted.q is not None:
        found.append(_matching(connection, wanted.q))
    return found


def _spellings(connection: sa.Connection, typed: str) -> set[str]:
    known = distinct(connection, steps.c.agent, _MAX_AGENTS)
    return {typed, *(name for name in known if _plain(name) == _plain(typed))}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def _matching(connection: sa.Connection, typed: str) -> sa.ColumnElement[bool]:
    words = search.split(typed)
    holds = sa.and_(sa.true(), *(runs.c.words.contains(each, autoescape=True) for each in words))
    named = sa.select(external_ids.c.run_id).where(external_ids.c.id == typed.strip())
    if ids := connection.scalars(named.limit(_FEW)).all():
        holds |= runs.c.id.in_(ids)
    return _if_few(connection, sa.select(runs.c.id).where(holds), holds)


def _has_facet(
    connection: sa.Connection,
    app: str | None,
    facet: str,
    value: str,
    *more: sa.ColumnElement[bool],
) -> sa.ColumnElement[bool]:
    where = [facets.c.facet == facet, facets.c.value == value, *more]
    return _has_row(connection, facets, *where, sa.true() if app is None else facets.c.app == app)


def _has_row(
    connection: sa.Connection, table: sa.Table, *where: sa.ColumnElement[bool]
) -> sa.ColumnElement[bool]:
    ids = sa.select(table.c.run_id).where(*where)
    return _if_few(connection, ids.distinct(), ids.where(table.c.run_id == runs.c.id).exists())


def _if_few(
    connection: sa.Connection, ids: sa.Select[Any], otherwise: sa.ColumnElement[bool]
) -> sa.ColumnElement[bool]:
    """A rare value is quickest found by its own index, and a common one by reading in order."""
    found = connection.scalars(ids.limit(_FEW)).all()
    return runs.c.id.in_(found) if len(found) < _FEW else otherwise
