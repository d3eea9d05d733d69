"""The reviewer on the caller's path: as the check, and before a late repair."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from riskwake.model.recording import outcome_of
from riskwake.model.review import Review
from riskwake.model.run import Outcome
from riskwake.pipeline.review_errors import note_missing
from riskwake.recover.calling import Awaiting, Caller
from riskwake.review.chat_replies import NoReply
from riskwake.review.client import client_for
from riskwake.review.reviewer import Reviewer

if TYPE_CHECKING:
    from riskwake.monitor.live.run import LiveRun


async def review_attempt(reviewer: Reviewer, live: "LiveRun", caller: Caller) -> Outcome | None:
    """None is unknown."""
    review = await _review(reviewer, live, caller, None)
    return outcome_of(review) if review else None


async def review_complaint(live: "LiveRun", failure: Outcome, caller: Caller) -> None:
    """A person's reason says what is wrong. The app's reviewer, if it has one, says where."""
    check, known = live.settings.check, live.run.attempts[-1].review
    reviewer = check if isinstance(check, Reviewer) else live.settings.review
    complained = failure.source == "feedback" and failure.reason
    if reviewer and complained and not (known and known.failed):
        await _review(reviewer, live, caller, failure)


async def _review(
    reviewer: Reviewer, live: "LiveRun", caller: Caller, complaint: Outcome | None
) -> Review | None:
    loop = None
    if isinstance(caller, Awaiting):
        with suppress(RuntimeError):  # under trio
            loop = asyncio.get_running_loop()

    def read() -> Review:
        run = live.run.replace(outcome=complaint, attempts=(), standing=live.attempt.number)
        steps = list(live.attempt.steps)
        for privacy in live.privacies:
            run, steps = privacy.run(run), [privacy.step(step) for step in steps]
        client = client_for(reviewer)
        return client.answer(client.questions.about(run, steps), loop)

    try:
        review = await caller.offload(read)
    except NoReply as error:
        note_missing(live.run.app, error)
        return None
    live.attempt.tokens += review.tokens_used
    # Runs that people complain of are no fair sample.
    live.amend(review=review.replace(selection="risk") if complaint else review)
    return review
