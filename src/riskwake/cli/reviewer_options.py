"""The options that describe a reviewer, which `review` and `serve` share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from riskwake.model.errors import InputError
from riskwake.review import defaults

if TYPE_CHECKING:
    from riskwake.review.reviewer import Reviewer


@dataclass(frozen=True)
class ReviewerFlags:
    judge_url: Annotated[
        str | None,
        typer.Option(
            envvar="RISKWAKE_JUDGE_URL",
            help="An OpenAI-compatible base URL. Its key is read from RISKWAKE_JUDGE_API_KEY.",
        ),
    ] = None
    judge_model: Annotated[
        str | None, typer.Option(envvar="RISKWAKE_JUDGE_MODEL", help="The model's name there.")
    ] = None
    judge_context_tokens: Annotated[
        int, typer.Option(help="The tokens that one request may take. Longer runs are cut.")
    ] = defaults.CONTEXT_TOKENS
    judge_timeout: Annotated[float, typer.Option(help="The seconds that one review may take.")] = (
        defaults.TIMEOUT
    )
    rubric: Annotated[
        str | None, typer.Option(help="Your rules for a good run, in plain words.")
    ] = None
    review_threshold: Annotated[
        float, typer.Option(help="The `failure` from which a run counts as failed.")
    ] = defaults.THRESHOLD

    def load(self, **settings: Any) -> "Reviewer":
        from riskwake.review.reviewer import Reviewer

        if not self.judge_url or not self.judge_model:
            raise InputError("a reviewer needs both --judge-url and --judge-model")
        return Reviewer(
            self.judge_url,
            self.judge_model,
            rubric=self.rubric,
            threshold=self.review_threshold,
            context_tokens=self.judge_context_tokens,
            timeout=self.judge_timeout,
            **settings,
        )


@dataclass(frozen=True)
class ReviewSampleFlags:
    review_share: Annotated[
        float, typer.Option(help="The share of foreign runs that is drawn at random.")
    ] = defaults.SHARE
    review_riskiest: Annotated[
        float, typer.Option(help="The share, riskiest first, that is reviewed as well.")
    ] = defaults.RISKIEST
    review_hourly_tokens: Annotated[
        int, typer.Option(help="What all replicas together may spend in any hour.")
    ] = defaults.HOURLY_TOKENS

    def load(self, flags: ReviewerFlags) -> "Reviewer | None":
        if not (flags.judge_url or flags.judge_model):
            return None
        return flags.load(
            share=self.review_share,
            riskiest=self.review_riskiest,
            hourly_tokens=self.review_hourly_tokens,
        )
