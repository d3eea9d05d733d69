"""Whether what riskwake added to a request can have made it fail, and which models refuse what."""

import re
import time
from collections.abc import Collection
from typing import Any

from riskwake.replay.chat_request import ChatRequest
from riskwake.util.http_errors import http_status
from riskwake.util.lru import LRU

_BAD_REQUEST = (400, 403, 413, 422)
_OUTAGE = re.compile(r"Timeout|Connect|RateLimit|Authentication")
_ABOUT_THIS_PROMPT = re.compile(
    r"context.?(overflow|length|window)|too (long|large)|content.?(filter|policy|management)", re.I
)
_REMEMBERED_SECONDS = 3600  # an error may not say what it refuses, so we may blame the wrong thing

_refusals: LRU[tuple[float, str]] = LRU(1024)


def is_bad_request(error: Exception) -> bool:
    """The request was turned down as it stood, so the model did not begin to answer."""
    return http_status(error) in _BAD_REQUEST or _names_logprobs(error)


def may_be_ours(error: Exception) -> bool:
    """Clients check requests too, and local servers answer 500 to what their template refuses."""
    if is_bad_request(error):
        return True
    is_outage = any(_OUTAGE.search(kind.__name__) for kind in type(error).__mro__)
    return http_status(error) in (None, 500, 501) and not is_outage


def blame(error: Exception, added: Collection[str]) -> str | None:
    """The signal that the model refuses in general, given that the plain call worked."""
    if "logprobs" in added and _names_logprobs(error):
        return "logprobs"
    if "correction" in added or not is_bad_request(error):
        return None
    if _ABOUT_THIS_PROMPT.search(f"{type(error).__name__} {error}"):
        return None
    return "logprobs" if "logprobs" in added else "confidence"


def remember_refusal(chat: ChatRequest[Any, Any], signal: str, reason: str) -> None:
    _refusals.put(_key(chat, signal), (time.monotonic() + _REMEMBERED_SECONDS, reason))


def known_refusal(chat: ChatRequest[Any, Any], signal: str) -> str | None:
    """Why this model is not to be asked for the signal, if it is not."""
    until, reason = _refusals.get(_key(chat, signal)) or (0.0, "")
    return reason if reason and time.monotonic() < until else None


def _key(chat: ChatRequest[Any, Any], signal: str) -> str:
    return f"{signal} {chat.model} {chat.endpoint}"


def _names_logprobs(error: Exception) -> bool:
    return any(word in str(error).lower() for word in ("logprob", "extra_create_args"))
