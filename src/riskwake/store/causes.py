"""Sums an app's failures by agent, tool, kind or metadata, for a period and the one before it."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Literal

import sqlalchemy as sa
from pydantic import AfterValidator, BaseModel, Field, computed_field

from riskwake.model.base import Name
from riskwake.store.backfill import PENDING
from riskwake.store.database import Database, distinct
from riskwake.store.facets import ALL, METADATA, of_metadata
from riskwake.store.schema import facets, runs

FACETS = ("agent", "tool", "kind")
MAX_GROUPS = 200
_MAX_METADATA_KEYS = 50
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_Z = 1.96


def _period_ns(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?([smhdw])", text.strip().lower())
    if not found or not float(found[1]):
        raise ValueError("should be a length of time, as in 30m, 12h, 7d or 4w")
    return int(float(found[1]) * _SECONDS[found[2]] * 10**9)


def _period(text: str) -> str:
    _period_ns(text)
    return text


def _facet(by: str) -> str:
    if by in FACETS:
        return by
    if by.startswith(METADATA) and by != METADATA:
        return of_metadata(by.removeprefix(METADATA), "")[0]
    raise ValueError("should be agent, tool, kind or metadata.KEY")


class CauseQuery(BaseModel):
    app: Name
    since: Annotated[str, AfterValidator(_period)] = Field(
        "7d", description="How far back the period reaches: as in 30m, 12h, 7d or 4w."
    )
    by: Annotated[Name, AfterValidator(_facet)] = Field(
        "agent", description="`agent`, `tool`, `kind` or `metadata.KEY`."
    )
    limit: Annotated[int, Field(ge=1, le=MAX_GROUPS)] = 50


class Group(BaseModel):
    key: str
    failures: int = Field(0, description="Failed runs that are put down to it.")
    runs: int = Field(0, description="Runs that it was part of; for a kind, all runs.")
    known: int = Field(0, description="Failures by a check, an error or feedback.")
    repaired: int = Field(0, description="Failures that a re-run then repaired.")
    failures_before: int = Field(0, description="In the period before, which is as long.")
    runs_before: int = 0

    @computed_field(description="Failures by a review or the alarm.")  # type: ignore[prop-decorator]
    @property
    def estimated(self) -> int:
        return self.failures - self.known

    @computed_field(description="Null where chance may explain the change.")  # type: ignore[prop-decorator]
    @property
    def trend(self) -> Literal["up", "down"] | None:
        if not (self.runs and self.runs_before):
            return None
        now, before = (
            wilson(self.failures, self.runs),
            wilson(self.failures_before, self.runs_before),
        )
        return "up" if now[0] > before[1] else "down" if now[1] < before[0] else None


class Breakdown(BaseModel):
    by: str
    groups: list[Group] = Field(description="Most failures first, and then the fewest runs.")
    more: bool = Field(description="Whether `limit` left out groups that have failures.")
    unassigned: int = Field(description="Failures that belong to no group of this sort.")


class Totals(BaseModel):
    app: str
    since_ms: int = Field(description="When the period began. `/runs` takes it too.")
    total: Group
    without_outcome: int = Field(description="Runs that nothing judged, and that may have failed.")
    complete: bool = Field(description="False while runs of an earlier release are being indexed.")


class Period:
    """An app's runs that began since a moment, as one transaction sees them."""

    def __init__(self, connection: sa.Connection, app: str, length_ns: int) -> None:
        self._connection, self._app = connection, app
        self._began = max(0, time.time_ns() - length_ns) // 10**6 * 10**6
        started = facets.c.started_ns
        self._now = started >= self._began
        self._before = started.between(max(0, self._began - length_ns), self._began - 1)
        (self._total,) = self._counted(ALL[0], self._failed(ALL[0], 1)[0] or [Group(key=ALL[1])])

    def totals(self) -> Totals:
        unjudged = sa.select(sa.func.count()).where(
            runs.c.app == self._app,
            runs.c.started_ns >= self._began,
            runs.c.success.is_(None),
            runs.c.status.in_(["ended", "abandoned"]),
        )
        return Totals(
            app=self._app,
            since_ms=self._began // 10**6,
            total=self._total,
            without_outcome=self._connection.scalar(unjudged) or 0,
            complete=self._connection.scalar(sa.select(runs.c.id).where(PENDING).limit(1)) is None,
        )

    def breakdown(self, facet: str, limit: int) -> Breakdown:
        """Groups that ran without a failure follow, since they are what the rest compare with."""
        failed, assigned = self._failed(facet, limit + 1)
        groups = {group.key: group for group in failed[:limit]}
        if len(groups) < limit:
            where = facets.c.facet == facet, facets.c.app == self._app
            for key in distinct(self._connection, facets.c.value, MAX_GROUPS, *where):
                groups.setdefault(key, Group(key=key))
        ran = [group for group in self._counted(facet, list(groups.values())) if group.runs]
        ran.sort(key=lambda g: (-g.failures, g.runs if g.failures else -g.runs, g.key))
        return Breakdown(
            by=facet,
            groups=ran[:limit],
            more=len(failed) > limit,
            unassigned=max(0, self._total.failures - assigned),
        )

    def metadata_facets(self) -> Sequence[str]:
        """`metadata.KEY` for each key that a failed run of the app has had."""
        where = facets.c.app == self._app, facets.c.failure.is_not(None)
        found = distinct(self._connection, facets.c.facet, _MAX_METADATA_KEYS, *where)
        return [facet for facet in found if facet.startswith(METADATA)]

    def _failed(self, facet: str, limit: int) -> tuple[list[Group], int]:
        """The groups with the most failures, and the failures of all groups."""
        count = sa.func.count()
        query = (
            sa.select(
                facets.c.value.label("key"),
                count.label("failures"),
                count.filter(facets.c.failure == "known").label("known"),
                count.filter(facets.c.repaired).label("repaired"),
                sa.func.sum(count).over().label("assigned"),
            )
            .where(*self._of(facet), facets.c.failure.is_not(None), self._now)
            .group_by(facets.c.value)
            .order_by(count.desc(), facets.c.value)
        )
        found = self._connection.execute(query.limit(limit)).mappings().all()
        return [Group(**row) for row in found], int(found[0]["assigned"]) if found else 0

    def _counted(self, facet: str, groups: list[Group]) -> list[Group]:
        """Each count is one range of an index, so the work follows the period and not the store."""
        its = sa.select(sa.func.count()).where(
            *self._of(facet), facets.c.value == sa.bindparam("key")
        )
        counts = (
            its.where(self._now),
            its.where(self._before),
            its.where(self._before, facets.c.failure.is_not(None)),
        )
        query = sa.select(*(each.scalar_subquery() for each in counts))
        for group in groups:
            found = self._connection.execute(query, {"key": group.key}).one()
            group.runs, group.runs_before, group.failures_before = found
            if facet == "kind":  # only a failure has one, and any run could have failed so
                group.runs, group.runs_before = self._total.runs, self._total.runs_before
        return groups

    def _of(self, facet: str) -> tuple[sa.ColumnElement[bool], ...]:
        return facets.c.app == self._app, facets.c.facet == facet


@contextmanager
def period(database: Database, app: str, since: str) -> Iterator[Period]:
    with database.reading() as connection:
        yield Period(connection, app, _period_ns(since))


def wilson(failures: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a rate."""
    spread = _Z * math.sqrt(failures * (trials - failures) / trials + _Z**2 / 4)
    centre, scale = failures + _Z**2 / 2, trials + _Z**2
    return max(0, (centre - spread) / scale), min(1, (centre + spread) / scale)
