"""One call of a chat model, as an adapter translates it for `Sampling`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from riskwake.model.step import INVALID_CALL, REFUSAL, Signals, ToolCall, finish_error
from riskwake.risk.elicit import without_tags

__all__ = ["ChatRequest", "Reading", "Removals", "Role", "joined", "without_tags"]

Message = TypeVar("Message")
Reply = TypeVar("Reply")
Role = Literal["system", "user", "assistant", "prefill", "tool"]
"""`prefill`: words that the app put in the assistant's mouth, for the model to continue."""

_NESTED = ("model_kwargs", "extra_body", "output_config", "text", "toolConfig", "tool_config")
_SHAPES_THE_REPLY = ("format", "schema", "mime_type", "json", "json_output", "grammar")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a reply says."""

    text: str
    tool_calls: Sequence[ToolCall] = ()
    """Arguments that are not JSON stay text."""
    has_broken_call: bool = False
    refusal: str | None = None
    finish_reason: object = None
    """In the provider's own word."""
    signals: Signals | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached: bool = False
    """The app's own cache gave it, so it cost nothing."""
    thinking: Any = None
    """Its signed thinking blocks, if it has any, for `ChatRequest.with_thinking`."""

    @property
    def content(self) -> str:
        return self.text or self.refusal or ""

    def step_fields(self) -> dict[str, Any]:
        error = REFUSAL if self.refusal else INVALID_CALL if self.has_broken_call else None
        return {
            "tool_calls": self.tool_calls,
            "error": finish_error(self.finish_reason) or error,
            "input_tokens": 0 if self.cached else self.input_tokens,
            "output_tokens": 0 if self.cached else self.output_tokens,
        }


class Removals(NamedTuple):
    """What a reply holds only because of riskwake, and must lose before the app sees it."""

    tags: bool = False
    """See `without_tags`."""
    thinking: bool = False
    """A signed block is valid only after the very prompt that it answered, our note included."""
    logprobs: bool = False


@dataclass(kw_only=True)
class ChatRequest(ABC, Generic[Message, Reply]):
    """The call as the app made it. No method may change the message or reply that it is given."""

    prompt: Sequence[Message]
    model: str
    endpoint: str = ""
    """Tells apart two deployments of one model, which may refuse different things."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The other parameters, under the provider's names: `tools`, `conversation` and so on."""
    streamed: bool = False
    """Someone sees the reply's tokens as they come."""
    takes_logprobs_flag: bool = False
    """The client has such a flag, and the app has not set it."""
    responses_api: bool = False
    """It goes to OpenAI's Responses API, which stores each request unless told not to."""
    thinks: bool = False
    """The reply is known to come with signed thinking blocks."""
    marks_cache: bool = False
    """It has breakpoints for the provider's prompt cache."""

    def __post_init__(self) -> None:
        options = dict(self.options)
        for key in filter(options.get, _NESTED):
            if isinstance(options[key], Mapping):
                options |= {name: v for name, v in options[key].items() if not options.get(name)}
        self.options = options

    @property
    def is_free_text(self) -> bool:
        """As opposed to structured output, a forced tool call or a prefill."""
        choice = self.options.get("tool_choice") or self.options.get("toolChoice") or "auto"
        if isinstance(choice, Mapping):
            choice = choice.get("type") or next(iter(choice))
        if choice not in ("auto", "none") or self.last_role == "prefill":
            return False
        return not any(k.endswith(_SHAPES_THE_REPLY) and v for k, v in self.options.items())

    @property
    def last_role(self) -> Role | None:
        return self.role(self.prompt[-1]) if self.prompt else None

    @property
    def has_history(self) -> bool:
        return any(self.role(message) == "assistant" for message in reversed(self.prompt))

    def texts(self) -> Iterator[str]:
        """The first message's, and then the others' from the newest back. Read only as needed."""
        yield from map(self.text, chain(self.prompt[:1], self.prompt[:0:-1]))

    @abstractmethod
    def role(self, message: Message) -> Role: ...

    @abstractmethod
    def text(self, message: Message) -> str: ...

    @abstractmethod
    def call_id(self, message: Message) -> str | None:
        """Of the first tool call that an assistant's message asks for."""

    @abstractmethod
    def user_message(self, text: str) -> Message: ...

    @abstractmethod
    def annotated(self, message: Message, before: str | None, after: str | None) -> Message:
        """A system, user or tool message with text added. Among blocks, both go last."""

    @abstractmethod
    def read(self, reply: Reply) -> Reading: ...

    @abstractmethod
    def cleaned(self, reply: Reply, removals: Removals) -> Reply: ...

    def with_thinking(self, message: Message, thinking: Any) -> Message:
        """An assistant's message with the blocks that `cleaned` took out."""
        return message

    @abstractmethod
    def admit(self, tool: str) -> None:
        """Guards a tool that the provider may run, as a call that is never known to be done."""


def joined(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))
