"""What a reviewing model said of one attempt."""

from typing import Literal

from riskwake.model.base import Name, Probability, Record, Text
from riskwake.model.step import Count

Selection = Literal["uniform", "risk"]


class ReviewedStep(Record):
    step: Count
    """A zero-based index into the attempt's steps."""
    probability: Probability


class Review(Record):
    reason: Text | None = None
    failure: Probability
    kind: Name | None = None
    suspects: tuple[ReviewedStep, ...] = ()
    """Supposing that the attempt failed. Likeliest first."""
    advice: Text | None = None
    failed: bool = False
    """Whether `failure` passed the reviewer's threshold."""
    attempt: Count = 0
    selection: Selection = "uniform"
    """Why the run was reviewed. Only uniformly drawn reviews estimate a rate without bias."""
    informed: bool = False
    """It was told why a check or a person had failed the run, so its verdict is not its own."""
    model: Text | None = None
    scorer: Name = "reviewer"
    """Names the model and the prompt. A calibration of suspect sets belongs to this name."""
    input_tokens: Count | None = None
    output_tokens: Count | None = None

    @property
    def tokens_used(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)
