"""Says that a review could not be had, which is no fault of the app's and none of ours."""

from riskwake.pipeline.metrics import reviews
from riskwake.review.chat_replies import NoReply
from riskwake.util.faults import warn_once


def note_missing(app: str, error: NoReply) -> None:
    reviews.count_error(app)
    warn_once(f"the reviewer left a run of {app} unjudged: {error}")
