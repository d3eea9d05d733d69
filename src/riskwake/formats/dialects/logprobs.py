"""Token logprobs, read one way from live replies, spans and imported files."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from riskwake.formats.dialects import values
from riskwake.model.step import Signals

MAX_TOKENS = 8192
"""How many are kept one by one. The mean and the minimum cover them all."""
_MAX_ALTERNATIVES = 20
_UNRANKED = -100.0  # providers write -9999, -inf or NaN for a token outside their top list
_PARTS_OF_ONE_REPLY = ("output", "content", "parts")


def signals_from_logprobs(content: Sequence[Mapping[str, Any]] | None) -> Signals | None:
    """From the OpenAI form: for each token its `token`, `logprob` and any `top_logprobs`."""
    read = ((token, _logprob(token)) for token in content or ())
    ranked = [(token, logprob) for token, logprob in read if logprob is not None]
    if not ranked:
        return None
    logprobs = [logprob for _, logprob in ranked]
    kept = [token for token, _ in ranked[:MAX_TOKENS]]
    top = [_alternatives(token) for token in kept]
    return Signals(
        mean_logprob=sum(logprobs) / len(logprobs),
        min_logprob=min(logprobs),
        n_tokens=len(logprobs),
        tokens=tuple(values.text(_field(token, "token")) or "" for token in kept),
        token_logprobs=tuple(logprobs[:MAX_TOKENS]),
        top_logprobs=tuple(top) if any(top) else None,
    )


def read_logprobs(logprobs: Any) -> Signals | None:
    """A reply's `logprobs`: a list of tokens or an object that holds one, as JSON or an SDK's."""
    tokens = logprobs if isinstance(logprobs, list | tuple) else _field(logprobs, "content")
    return signals_from_logprobs(values.items(tokens))


def signals_in(response: Any) -> Signals | None:
    """`response` is JSON text, or parsed already. The shallowest logprobs in it count."""
    if isinstance(response, str) and "logprob" not in response:
        return None
    queue = [("", values.parsed(response))]
    for key, value in queue:
        if isinstance(value, dict):
            if signals := read_logprobs(value.get("logprobs")):
                return signals
            queue += [item for item in value.items() if isinstance(item[1], dict | list)]
        elif isinstance(value, list):  # of several choices, the first is the one that is used
            queue += [("", item) for item in (value if key in _PARTS_OF_ONE_REPLY else value[:1])]
    return None


def _alternatives(token: Any) -> tuple[float, ...]:
    found = map(_logprob, values.items(_field(token, "top_logprobs"))[:_MAX_ALTERNATIVES])
    return tuple(logprob for logprob in found if logprob is not None)


def _logprob(token: Any) -> float | None:
    try:
        value = float(_field(token, "logprob"))
    except (TypeError, ValueError, OverflowError):
        return None
    return _UNRANKED if math.isnan(value) else min(0.0, max(_UNRANKED, value))


def _field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
