"""Reads what an OpenAI-compatible endpoint answers: a completion, or why there is none."""

import json
from contextlib import suppress
from typing import NamedTuple

import httpx

from riskwake.locate.scoring import NoScore
from riskwake.util.http import retry_after

_PASSING = frozenset({408, 409, 429})


class Completion(NamedTuple):
    text: str
    tokens: int | None
    cut_off: bool


class Refusal(NamedTuple):
    message: str
    """The endpoint's own words, if it had any."""
    may_pass: bool
    wait: float | None
    """The seconds that it asks for."""


def completion_in(content: bytes) -> Completion:
    try:
        answer = json.loads(content)
        choice = answer["choices"][0]
        text = choice["message"].get("content")
        tokens = (answer.get("usage") or {}).get("total_tokens")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise NoScore("the endpoint's reply is not a chat completion") from None
    return Completion(
        text=text if isinstance(text, str) else "",
        tokens=tokens if isinstance(tokens, int) else None,
        cut_off=choice.get("finish_reason") == "length",
    )


def refusal_in(response: httpx.Response, content: bytes) -> Refusal:
    """What may pass is what OpenAI's own client retries, except for an account with no credit."""
    message, code = "", None
    with suppress(ValueError, AttributeError, RecursionError):
        body = json.loads(content)
        error = body.get("error") or body
        if isinstance(error, str):
            message = error
        else:
            message, code = str(error.get("message") or ""), error.get("code")
    may_pass = response.status_code in _PASSING or response.is_server_error
    if advice := response.headers.get("X-Should-Retry"):
        may_pass = advice == "true"
    return Refusal(
        message, may_pass and code != "insufficient_quota", retry_after(response.headers)
    )
