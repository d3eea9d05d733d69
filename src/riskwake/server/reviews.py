"""Reviews the foreign runs that the intake has queued. Replicas share the queue and the budget."""

from functools import partial

from riskwake.pipeline.intake.intake import Intake
from riskwake.pipeline.review_errors import note_missing
from riskwake.pipeline.review_events import export_later
from riskwake.review.budget import Budget
from riskwake.review.chat_replies import NoReply, Wasted
from riskwake.review.client import ReviewClient
from riskwake.review.questions import NoText
from riskwake.review.reviewer import Reviewer
from riskwake.review.selection import affordable
from riskwake.store.reviews import Claim
from riskwake.store.store import Store
from riskwake.util.exporters import content_opted_in, users_provider
from riskwake.util.faults import warn_once
from riskwake.util.periodic import Periodic

_AT_ONCE, _POLL_SECONDS = 4, 1
_RETRY_SECONDS = (10, 60, 600, 3600, 6 * 3600)
_SECONDS_TO_STORE = 30


class ReviewWorker:
    def __init__(self, reviewer: Reviewer, store: Store, intake: Intake) -> None:
        self._reviewer, self._store, self._intake = reviewer, store, intake
        self._client = ReviewClient(reviewer, Budget())  # the store keeps the hourly one
        self._affordable = partial(
            affordable, hourly_tokens=reviewer.hourly_tokens, context_tokens=reviewer.context_tokens
        )
        self._workers = [Periodic("reviews", _POLL_SECONDS, self.work) for _ in range(_AT_ONCE)]
        self.chores = (*self._workers, Periodic("stale-reviews", 600, self._drop_stale))

    def work(self) -> None:
        """Until no run is due, or the server stops."""
        lease = self._reviewer.timeout + _SECONDS_TO_STORE
        while not self._workers[0].stopped and (
            claim := self._store.reviews.claim(
                lease, self._reviewer.context_tokens, self._affordable
            )
        ):
            self._review(claim)

    def _review(self, claim: Claim) -> None:
        stored = self._store.load(claim.run_id)
        if stored is None or claim.tries > len(_RETRY_SECONDS) + 1:
            self._store.reviews.release(claim, again_in=None, billed=False)
            return
        run = stored.run
        try:
            review = self._client.review(run, [step for step, _ in stored.attempt(run.standing)])
        except NoReply as error:
            # What may have been paid for is not paid for again.
            final = isinstance(error, Wasted | NoText) or claim.tries > len(_RETRY_SECONDS)
            wait = None if final else _RETRY_SECONDS[claim.tries - 1]
            self._store.reviews.release(claim, again_in=wait, billed=isinstance(error, Wasted))
            note_missing(run.app, error)
            return
        review = review.replace(selection=claim.selection)
        self._intake.review(run, review)
        exported = review if content_opted_in() else review.replace(reason=None, advice=None)
        export_later(users_provider(), None, run, exported)

    def _drop_stale(self) -> None:
        if self._store.reviews.drop_stale():
            warn_once(
                "runs waited a day for the reviewer, and were dropped; is its budget too small?"
            )
