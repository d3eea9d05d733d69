"""The reviewer's settings, checked."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from riskwake.review import defaults
from riskwake.review.function import Ask
from riskwake.util.arguments import is_between, is_count, is_name, require, require_function


@dataclass(frozen=True, eq=False)
class Reviewer:
    """A model that reads a run once, and says whether it failed, where, and what to do.

    Give it to `watch` as `review=` or as `check=`.

    Args:
        url: An OpenAI-compatible base URL, or a function `ask(messages) -> text`, sync or async.
        model: The model's name at the URL. With a function, it only names the reviews.
        rubric: Your rules for a good run, in plain words.
        share: With `review=`, the share of runs that is drawn at random.
        riskiest: With `review=`, the share of runs, riskiest first, that is reviewed as well.
        threshold: The `failure` from which a run counts as failed.
        hourly_tokens: What one process may spend in any hour.
        context_tokens: What one request may take, with its reply. A longer run is cut to fit.
        timeout: The seconds that one review may take, retries included.
        api_key: Default: RISKWAKE_JUDGE_API_KEY, or for api.openai.com alone, OPENAI_API_KEY.
        parameters: Go into each request's body. A None removes a default.
    """

    url: str | Ask = field(repr=False)
    model: str | None = None
    _: KW_ONLY
    rubric: str | None = None
    share: float = defaults.SHARE
    riskiest: float = defaults.RISKIEST
    threshold: float = defaults.THRESHOLD
    hourly_tokens: int = defaults.HOURLY_TOKENS
    context_tokens: int = defaults.CONTEXT_TOKENS
    timeout: float = defaults.TIMEOUT
    api_key: str | None = field(default=None, repr=False)
    parameters: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        from riskwake.review.client import client_for

        if not isinstance(self.url, str):
            require_function("a reviewer's url, unless it is a string,", self.url, "messages")
        require(
            is_name(self.model) or (self.model is None and callable(self.url)),
            "model must be the name of a model at that URL",
        )
        for name in ("share", "riskiest"):
            value = getattr(self, name)
            require(value in (0, 1) or is_between(0, value, 1), f"{name} must be from 0 to 1")
        require(is_between(0, self.timeout), "timeout must be a number of seconds above 0")
        require(
            is_count(self.hourly_tokens)
            and is_count(self.context_tokens)
            and self.hourly_tokens >= self.context_tokens,
            "hourly_tokens and context_tokens must be whole numbers, the first at least the second",
        )
        require(isinstance(self.api_key, str | None), "api_key must be a string")
        require(isinstance(self.parameters, Mapping | None), "parameters must be a dict")
        client_for(self)  # which checks the rest

    def __call__(self, input: object, output: object) -> "Reviewer":
        """A check that returns a reviewer leaves the verdict to it, and this one always does."""
        return self
