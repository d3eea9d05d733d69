"""Feedback on a run whose app has a scorer of its own, which the store and the server lack."""

import dataclasses
from functools import partial

from riskwake.model.events import Event
from riskwake.model.run import Outcome
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks.fanout import Sinks
from riskwake.util.background import FLUSH_SECONDS, Jobs
from riskwake.util.faults import contained

_scoring = Jobs("feedback")  # a judge takes seconds
_with_scorer: dict[tuple[str, str], Settings] = {}


def note_scorer(settings: Settings) -> None:
    if settings.scorer is None:
        _with_scorer.pop((settings.store, settings.app), None)
    else:
        _with_scorer[settings.store, settings.app] = settings


def send_feedback(sinks: Sinks, name: str, outcome: Outcome) -> None:
    # Good feedback waits too, or it could overtake the bad.
    if any(store == sinks.store.url for store, _ in list(_with_scorer)):
        _scoring.submit(partial(_locate_and_send, sinks, name, outcome))
    else:
        sinks.feedback(name, outcome)


def _locate_and_send(sinks: Sinks, name: str, outcome: Outcome) -> None:
    """The suspects go first, so that the alert names them."""
    if not outcome.success:
        with contained("locate"):
            _locate(sinks, name, outcome)
    sinks.feedback(name, outcome)


def _locate(sinks: Sinks, name: str, outcome: Outcome) -> None:
    if (local := sinks.store.ask(lambda local: local, FLUSH_SECONDS)) is None:
        return
    stored = local.store.load(local.store.judged_run(name) or name)
    if stored is None or stored.run.status != "ended" or not stored.run.attempts:
        return
    run, attempts = stored.run, list(stored.run.attempts)
    settings = _with_scorer.get((sinks.store.url, run.app))
    if settings is None or (standing := attempts[run.standing]).suspects:
        return
    judged = dataclasses.replace(stored, run=run.replace(outcome=outcome))
    suspects = local.intake.profiles.locate(judged, run.standing, scorer=settings.scorer)
    attempts[run.standing] = standing.replace(suspects=suspects)
    sinks.record(Event(run.replace(attempts=tuple(attempts), outcome=standing.outcome)))
