"""Counts the reviews that were made, and those that could not be."""

from prometheus_client import Counter

from riskwake.model.review import Review
from riskwake.pipeline.metrics.labels import app_label
from riskwake.review.chat_replies import NoReply
from riskwake.util.faults import warn_once

REVIEWS = Counter("riskwake_reviews", "By verdict: passed, failed or unknown.", ["app", "verdict"])
REVIEW_TOKENS = Counter("riskwake_review_tokens", "Tokens that reviews took.", ["app"])


def count_review(app: str, review: Review) -> None:
    REVIEWS.labels(app_label(app), "failed" if review.failed else "passed").inc()
    REVIEW_TOKENS.labels(app_label(app)).inc(review.tokens_used)


def note_missing(app: str, error: NoReply) -> None:
    REVIEWS.labels(app_label(app), "unknown").inc()
    warn_once(f"the reviewer left a run of {app} unjudged: {error}")
