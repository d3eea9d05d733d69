"""What the reviewer said and cost. A review's `kind` is a model's own word, and so no label."""

from prometheus_client import Counter

from riskwake.model.review import Review
from riskwake.pipeline.metrics.labels import app_label

REVIEWS = Counter("riskwake_reviews", "Reviews, by verdict.", ["app", "verdict", "selection"])
TOKENS = Counter("riskwake_review_tokens", "Tokens that reviews took.", ["app"])
ERRORS = Counter("riskwake_review_errors", "Reviews that got no usable answer.", ["app"])


def count(app: str, review: Review) -> None:
    app = app_label(app)
    # Both verdicts start at zero, since `increase` misses a first value.
    REVIEWS.labels(app, "failed", review.selection).inc(review.failed)
    REVIEWS.labels(app, "passed", review.selection).inc(not review.failed)
    TOKENS.labels(app).inc(review.tokens_used)
    ERRORS.labels(app)


def count_error(app: str) -> None:
    ERRORS.labels(app_label(app)).inc()
