"""A review in a few words."""

from riskwake.model.review import Review


def review_line(review: Review) -> str:
    if not review.failed:
        return f"passed (failure {review.failure:.2f})"
    where = f" at step {review.suspects[0].step}" if review.suspects else ""
    kind = f", {review.kind}" if review.kind else ""
    return f"failed{where} (failure {review.failure:.2f}{kind}). {review.reason or ''}".strip()
