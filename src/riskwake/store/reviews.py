"""The runs that wait for the server's reviewer, and people's blind verdicts on reviewed ones."""

import json
import time
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

import sqlalchemy as sa

from riskwake.model.errors import InputError
from riskwake.model.review import Review, Selection
from riskwake.model.run import Outcome
from riskwake.store import rows
from riskwake.store.database import Database, lock
from riskwake.store.schema import feedback, reviews, runs
from riskwake.store.versions import Changed

_HOUR_NS = 3600 * 10**9
_STALE_NS = 24 * _HOUR_NS


class Claim(NamedTuple):
    run_id: str
    selection: Selection
    tries: int


class Verdicts(NamedTuple):
    failed: bool
    """The reviewer's."""
    person_failed: bool | None
    informed: bool


class Reviews:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim(
        self, seconds: float, tokens: int, affordable: Callable[[Selection, int], bool]
    ) -> Claim | None:
        """The next run that is due, with these tokens set aside for it.

        Unless it is answered or released, it is due again after these seconds. `affordable` is
        given what all replicas have spent in the last hour.
        """
        now = time.time_ns()
        due = sa.select(reviews.c.run_id, reviews.c.selection, reviews.c.tries)
        # Newest first: with a backlog, an alert about a recent run is worth more.
        due = due.where(reviews.c.due_ns <= now).order_by(reviews.c.due_ns.desc()).limit(1)
        spent = sa.select(sa.func.sum(reviews.c.tokens)).where(
            reviews.c.asked_ns > now - _HOUR_NS, reviews.c.tries > 0
        )

        def next_affordable(connection: sa.Connection) -> Claim | None:
            kinds: tuple[Selection, ...] = ("uniform", "risk")
            for selection in kinds:
                row = connection.execute(due.where(reviews.c.selection == selection)).first()
                if row and affordable(selection, int(connection.scalar(spent) or 0)):
                    return Claim(row.run_id, selection, row.tries + 1)
            return None

        with self._database.reading() as connection:  # usually none is, and nobody need wait
            if next_affordable(connection) is None:
                return None
        with self._database.writing() as connection:
            lock(connection, ["reviews"])
            if claim := next_affordable(connection):
                taken = {"asked_ns": now, "tokens": tokens, "tries": claim.tries}
                connection.execute(_waiting(claim).values(due_ns=now + int(seconds * 1e9), **taken))
        return claim

    def release(self, claim: Claim, *, again_in: float | None, billed: bool) -> None:
        """With None it is given up on."""
        due_ns = None if again_in is None else time.time_ns() + int(again_in * 1e9)
        with self._database.writing() as connection:
            tokens = reviews.c.tokens if billed else 0
            connection.execute(_waiting(claim).values(due_ns=due_ns, tokens=tokens))

    def drop_stale(self) -> int:
        """Gives up on runs that the budget has not reached in a day, and says how many."""
        stale = reviews.delete().where(reviews.c.due_ns < time.time_ns() - _STALE_NS)
        with self._database.writing() as connection:
            return connection.execute(stale).rowcount

    def queue(self, app: str, skip: int = 0) -> tuple[str | None, int]:
        """The next reviewed run that wants a person's blind verdict, and how many do.

        The order is a hash of the id, so it owes nothing to what the reviewer said.
        """
        with self._database.reading() as connection:
            wanting = (
                sa.select(runs.c.id)
                .join(reviews, reviews.c.run_id == runs.c.id)
                .where(*_sample(connection, app), reviews.c.person_failed.is_(None))
            )
            return (
                connection.scalar(wanting.order_by(runs.c.draw).offset(skip).limit(1)),
                connection.scalar(wanting.with_only_columns(sa.func.count(runs.c.id))) or 0,
            )

    def give_verdict(self, run_id: str, *, failed: bool | None) -> None:
        """A person's, of the reviewed attempt, without sight of the review. None withdraws it.

        It is also the run's feedback, unless that has other feedback, whose reason would be lost.
        """
        of_run = reviews.c.run_id == run_id
        with self._database.writing() as connection:
            lock(connection, [run_id])
            review = rows.read_reviews(connection, [run_id]).get(run_id)
            body = connection.scalar(sa.select(runs.c.body).where(runs.c.id == run_id))
            if review is None or body is None:
                raise InputError("the run has no review to compare a verdict with")
            before = connection.scalar(sa.select(reviews.c.person_failed).where(of_run))
            if before is not None and failed is not None:
                raise Changed("someone gave a verdict on this run in the meantime")
            connection.execute(reviews.update().where(of_run).values(person_failed=failed))
            given = connection.scalar(sa.select(feedback.c.body).where(feedback.c.run_id == run_id))
            ours = (given and Outcome.model_validate_json(given)) == _as_feedback(before)
            if ours and review.attempt == rows.read_run(body).standing:
                rows.write_feedback(connection, run_id, _as_feedback(failed))
                rows.refresh(connection, [run_id])

    def of(self, run_ids: Collection[str]) -> dict[str, Review]:
        with self._database.reading() as connection:
            return rows.read_reviews(connection, run_ids)

    def newest(self, app: str) -> Review | None:
        with self._database.reading() as connection:
            return _newest(connection, app)

    def verdicts(self, app: str) -> Counter[Verdicts]:
        """Of the uniform sample."""
        informed = reviews.c.body.contains('"informed":true').label("informed")
        with self._database.reading() as connection:
            each = sa.select(reviews.c.failed, reviews.c.person_failed, informed)
            sample = each.where(*_sample(connection, app)).subquery()
            counted = sa.select(*sample.c, sa.func.count()).group_by(*sample.c)
            return Counter({Verdicts(*row[:3]): row[3] for row in connection.execute(counted)})


def _as_feedback(failed: bool | None) -> Outcome | None:
    return None if failed is None else Outcome(success=not failed, source="feedback")


def _waiting(claim: Claim) -> sa.Update:
    return reviews.update().where(reviews.c.run_id == claim.run_id, reviews.c.body.is_(None))


def _newest(connection: sa.Connection, app: str) -> Review | None:
    answered = sa.select(reviews.c.body).where(reviews.c.app == app, reviews.c.body.is_not(None))
    body = connection.scalar(answered.order_by(reviews.c.asked_ns.desc()).limit(1))
    return None if body is None else Review.model_validate_json(body)


def _sample(connection: sa.Connection, app: str) -> list[sa.ColumnElement[bool]]:
    """The uniformly drawn reviews by the app's present reviewer: its model and its prompt."""
    sample = [reviews.c.app == app, reviews.c.selection == "uniform", reviews.c.body.is_not(None)]
    if (newest := _newest(connection, app)) and "scorer" in newest.model_fields_set:
        named = f'"scorer":{json.dumps(newest.scorer, ensure_ascii=False)}'
        sample.append(reviews.c.body.contains(named, autoescape=True))
    return sample
