"""Alerts that wait to be delivered. Times are in nanoseconds since the epoch."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import sqlalchemy as sa

from riskwake.store.database import Database, lock, upsert
from riskwake.store.schema import outbox

_POST = upsert(outbox, "body")


class OutboxMessage(NamedTuple):
    destination: str
    id: str
    tries: int
    body: str


class Posting:
    """Adds to the outbox inside a transaction, so that an alert stands or falls with its cause."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def topics_since(self, destination: str, moment: int) -> dict[str, int]:
        """How many messages of each topic were posted. Others who would post must now wait."""
        lock(self._connection, ["outbox"])
        query = (
            sa.select(outbox.c.topic, sa.func.count())
            .where(outbox.c.destination == destination, outbox.c.created_ns >= moment)
            .group_by(outbox.c.topic)
        )
        return {row[0]: row[1] for row in self._connection.execute(query)}

    def body(self, destination: str, letter_id: str) -> str | None:
        query: sa.Select[str] = sa.select(outbox.c.body).where(_is(destination, letter_id))
        return self._connection.scalar(query)

    def post(self, message: OutboxMessage, topic: str, now: int, due: int) -> None:
        """A message that is already there gets the new body, and is not sent again."""
        times = {"created_ns": now, "due_ns": due}
        self._connection.execute(_POST, {**message._asdict(), "topic": topic, **times})

    def discard(self, destination: str, before: int) -> None:
        old = outbox.c.destination == destination, outbox.c.created_ns < before
        self._connection.execute(outbox.delete().where(*old))


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, destination: str, now: int, until: int) -> OutboxMessage | None:
        """The message that has been due longest. If it is not settled, it is due again `until`."""
        query = (
            sa.select(outbox.c.id, outbox.c.tries, outbox.c.body)
            .where(outbox.c.destination == destination, outbox.c.due_ns <= now)
            .order_by(outbox.c.due_ns)
            .limit(1)
        )
        with self._database.reading() as connection:  # usually none is, and nobody need wait
            if connection.execute(query).first() is None:
                return None
        with self._database.writing() as connection:
            row = connection.execute(query.with_for_update(skip_locked=True)).first()
            if row is None:
                return None
            message = OutboxMessage(destination, row.id, row.tries + 1, row.body)
            taken = outbox.update().where(_is(destination, message.id))
            connection.execute(taken.values(due_ns=until, tries=message.tries))
        return message

    def settle(self, message: OutboxMessage, *, again: int | None = None) -> None:
        with self._database.writing() as connection:
            settled = outbox.update().where(_is(message.destination, message.id))
            connection.execute(settled.values(due_ns=again))

    def forward(self, source: str, due: range, send: Callable[[Posting, list[str]], None]) -> None:
        """Settles the source's messages that fell due then, and hands them on, newest first."""
        left = sa.and_(outbox.c.destination == source, outbox.c.due_ns.between(due.start, due.stop))
        with self._database.reading() as connection:
            if connection.scalar(sa.select(outbox.c.id).where(left).limit(1)) is None:
                return
        settled = outbox.update().where(left).values(due_ns=None)
        with self._database.writing() as connection:
            lock(connection, ["outbox"])
            found = connection.execute(settled.returning(outbox.c.created_ns, outbox.c.body)).all()
            send(Posting(connection), [body for _, body in sorted(found, key=lambda row: -row[0])])

    def waiting(self, destinations: Collection[str]) -> int:
        query = sa.select(sa.func.count()).where(
            outbox.c.destination.in_(destinations), outbox.c.due_ns.is_not(None)
        )
        with self._database.reading() as connection:
            return connection.scalar(query) or 0


def _is(destination: str, letter_id: str) -> sa.ColumnElement[bool]:
    return sa.and_(outbox.c.destination == destination, outbox.c.id == letter_id)
