"""Reads what an OpenAI-compatible endpoint answers: a completion, or why there is none."""

from typing import Any, NamedTuple

from riskwake.locate.scoring import NoScore
from riskwake.model.base import encodable

Messages = list[dict[str, str]]

_MAX_QUOTED = 300


class NoReply(NoScore):
    """The model gave nothing that can be used."""


class Wasted(NoReply):
    """The reply was late or unreadable, and may be billed all the same."""


class Completion(NamedTuple):
    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cut_off: bool = False

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)


def completion_in(body: Any) -> Completion:
    try:
        choice, usage = body["choices"][0], body.get("usage") or {}
        text = choice["message"].get("content")
        if isinstance(text, list):  # as Mistral's reasoning models answer
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        written, total = _count(usage.get("completion_tokens")), _count(usage.get("total_tokens"))
        read = _count(usage.get("prompt_tokens"))
    except (LookupError, TypeError, AttributeError):
        raise NoReply(quoting("the endpoint's reply is not a chat completion", body)) from None
    if total:  # some count reasoning in the total alone, and some give nothing else
        read = min(total, max(0, total - (written or 0)) if read is None else read)
        written = total - read
    cut_off = choice.get("finish_reason") == "length"
    return Completion(text if isinstance(text, str) else "", read, written, cut_off)


def _count(value: Any) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 2**31 else None


def words_in(error: Any) -> str:
    """The message of an error's body, in any of the shapes that endpoints give it."""
    for _ in range(4):
        if isinstance(error, list) and error:
            error = error[0]
        elif isinstance(error, dict):
            error = next((error[k] for k in ("error", "message", "detail") if error.get(k)), "")
    return error if isinstance(error, str) else str(error or "")


def quoting(problem: str, error: Any) -> str:
    quoted = " ".join(encodable(words_in(error)[:_MAX_QUOTED]).split()).rstrip(".")
    return f"{problem}: {quoted}" if quoted else problem
