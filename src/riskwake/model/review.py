"""What a reviewing model said of one attempt."""

from typing import Literal

from riskwake.model.base import Name, Probability, Record, Text
from riskwake.model.step import Count


class ReviewedStep(Record):
    step: Count
    """A zero-based index into the attempt's steps."""
    probability: Probability


class Review(Record):
    reason: Text | None = None
    failure: Probability
    kind: Name | None = None
    suspects: tuple[ReviewedStep, ...] = ()
    advice: Text | None = None
    failed: bool = False
    """Whether `failure` passed the reviewer's threshold."""
    attempt: Count = 0
    selection: Literal["uniform", "risk"] = "uniform"
    """Why the run was reviewed. Only uniformly drawn reviews estimate a rate without bias."""
    model: Text | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
