"""A scripted app that books a trip, and so has calls for a rollback to undo."""

from contextlib import suppress

import riskwake

LEGS = ("flight", "hotel", "car")


def from_the_start(report, plan):
    return plan.replace(steps=range(len(report.steps)))


def book_trip(*, passes_at=1, stuck=None, stuck_from=0, forgetful=False, chatter=0, **recovery):
    """Returns the run's id.

    From attempt `stuck_from` on, the leg `stuck` cannot be cancelled. A `forgetful` re-run books
    nothing.
    """
    attempts = []

    def cancel(call, result):
        if stuck and stuck in result and len(attempts) > stuck_from:
            raise ConnectionError("the desk is closed")

    def plan(run, task):
        attempts.append(day := 10 + len(attempts))
        for number in range(chatter):
            run.step("planner", f"Weighing option {number}.")
        for leg in () if forgetful and attempts[1:] else LEGS:
            run.step("planner", f"I will book the {leg}.")
            run.tool("book", lambda leg, day: f"{leg} booked", leg=leg, day=day)
        run.step("writer", f"You leave on May {day}.")

    def check(task, answer):
        return len(attempts) - 1 == passes_at or riskwake.Failed("the date is wrong")

    recovery = {"tools": {"book": riskwake.Undo(cancel)}, "policy": from_the_start} | recovery
    watching = {"app": "trips", "store": "server.db", "check": check}
    agents = riskwake.watch(riskwake.Agents(), recover=riskwake.Recovery(**recovery), **watching)
    with riskwake.capture() as reports, suppress(riskwake.RecoveryFailed):
        agents.run(plan, "Book my trip to Lisbon.", save=lambda: None, restore=lambda saved: None)
    riskwake.flush()
    return reports[0].run_id


def rewrite(server, run_id, change):
    """Stores a run's record again as `change(run)`, for states that are slow to reach."""
    store = server.service.store
    store.write([change(store.load(run_id).run)])


def each_attempt(run, change):
    return run.replace(attempts=tuple(map(change, run.attempts)))
