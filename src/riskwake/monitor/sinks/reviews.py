"""Has some of the runs reviewed once they have ended, off the app's path."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from riskwake.model.events import Event, Reviewed, RunEnded
from riskwake.model.review import Selection
from riskwake.model.run import Outcome
from riskwake.monitor.privacy import Privacy
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks.announcing import deliver_soon
from riskwake.monitor.sinks.storage import StoreSink
from riskwake.pipeline.review_errors import note_missing
from riskwake.review.budget import OverBudget
from riskwake.review.chat_replies import NoReply
from riskwake.review.client import client_for
from riskwake.review.reviewer import Reviewer
from riskwake.review.selection import affordable
from riskwake.util.background import Jobs

if TYPE_CHECKING:
    from riskwake.monitor.local import Local

_AT_ONCE = 4
# By reviewer, since an app may call `watch` for every request.
_queues: "WeakKeyDictionary[Reviewer, cycle[Jobs]]" = WeakKeyDictionary()


class ReviewSink:
    """Reads each run back from the store: so what waits is only an id, and the text is redacted."""

    def __init__(
        self, settings: Settings, store: StoreSink, announce: Callable[[Reviewed], None]
    ) -> None:
        assert settings.review is not None
        self._reviewer, self._client = settings.review, client_for(settings.review)
        self._store, self._announce, self._privacy = store, announce, Privacy.of(settings)
        self._has_server = settings.endpoint is not None
        if self._reviewer not in _queues:
            _queues[self._reviewer] = cycle([Jobs("reviews") for _ in range(_AT_ONCE)])

    def publish(self, event: Event) -> None:
        run = event.run
        if not isinstance(event, RunEnded) or run.status != "ended":
            return
        if not any(a.review for a in run.attempts) and (why := self._client.selector.select(run)):
            self._store.after_writing(partial(self._enqueue, run.id, run.started_ns, why))

    def feedback(self, run_id: str, outcome: Outcome) -> None:
        """It overrules a review when the run is read."""

    def _enqueue(self, run_id: str, started_ns: int | None, why: Selection, local: "Local") -> None:
        next(_queues[self._reviewer]).submit(partial(self._review, run_id, started_ns, why, local))

    def _review(self, run_id: str, started_ns: int | None, why: Selection, local: "Local") -> None:
        stored, hourly = local.store.load(run_id), self._reviewer.hourly_tokens
        if stored is None or stored.run.started_ns != started_ns or stored.review:
            return  # it was deleted, a later run has taken its id, or a repair ended it again
        run = stored.run
        try:
            if not affordable(
                why, self._client.budget.spent, hourly, self._reviewer.context_tokens
            ):
                raise OverBudget(f"its budget of {hourly:,} tokens an hour is too small for all")
            review = self._client.review(run, [step for step, _ in stored.attempt(run.standing)])
        except NoReply as error:
            note_missing(run.app, error)
            return
        review = self._privacy.review(review.replace(selection=why))
        if self._has_server:
            from riskwake.pipeline.reviews import (
                store_without_alert,  # SQLAlchemy is slow to import
            )

            store_without_alert(local.store, local.intake.profiles, run, review)
        else:
            local.intake.review(run, review)
            deliver_soon(local)
        self._announce(Reviewed(run, review))
