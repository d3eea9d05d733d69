"""Closes the runs whose process died during a recovery."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from riskwake.model.events import Event, RunEnded
from riskwake.recover.interruption import interrupted
from riskwake.util.faults import log

if TYPE_CHECKING:
    from riskwake.store.store import Store


def close_interrupted(
    store: "Store", announce: Callable[[list[Event]], object], app: str | None = None
) -> None:
    """`announce` returns once the events are durable. Until then another may take over."""
    for run_id in store.leases.take_lapsed(app):
        if (stored := store.load(run_id)) and stored.run.status == "running":
            run, attention = interrupted(stored.run)
            if attention:
                log.error("run %s: %s", run.id, attention.message)
            announce([attention, RunEnded(run)] if attention else [RunEnded(run)])
            store.write([run], [], [])
        store.leases.release(run_id)
