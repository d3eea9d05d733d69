"""All that is kept of a foreign span. It is stored, so its fields are part of the format.

These are plain dataclasses, since validating them would be a fifth of the cost of reading a span.
A dialect takes each value through `values`, which makes it valid.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter

from riskwake.model.run import AgentSpec
from riskwake.model.step import Kind, Signals, ToolCall

Role = Literal["model", "tool", "agent", "node", "runtime", "log", "wrapper"]
"""`agent` and `node` spans are steps only if nothing inside them is. `runtime` carries messages,
and `log` a piece of its parent's call."""


@dataclass(slots=True)
class Message:
    """What a span shows of one step. Several spans may each show a part."""

    id: str | None = None
    """The same in each delivery of it, and in each tracer's record of it."""
    kind: Kind = "agent"
    agent: str | None = None
    content: str | None = None
    input: str | None = None
    prompt: tuple[int, ...] | None = None
    """Fingerprints of the messages that the model was given; None where they are unknown."""
    has_history: bool = False
    """Whether replies or tool results were among them."""
    sourced: bool = False
    tool_calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None
    error: str | None = None
    signals: Signals | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    at_ns: int | None = None

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def completed_by(self, other: "Message") -> "Message":
        names = (each.name for each in fields(self))
        gaps = {name: getattr(other, name) for name in names if _is_gap(getattr(self, name))}
        if self.answers and other.answers:
            known = {k: v for k, v in vars(self.answers).items() if v is not None}
            gaps["answers"] = other.answers.replace(**known)
        return self.replace(**gaps)


def _is_gap(value: object) -> bool:
    return value is None or value is False or value == ()


@dataclass(slots=True)
class Observation:
    trace_id: str
    id: str
    parent_id: str = ""
    started_ns: int = 0
    ended_ns: int = 0
    links: tuple[str, ...] = ()
    """The keys of other spans."""
    role: Role = "wrapper"
    app: str = "default"
    conversation_id: str | None = None
    external_id: str | None = None
    """What the tool that exported it calls its run."""
    metadata: dict[str, str] = field(default_factory=dict)
    agent: str | None = None
    """In whose turn the span and those inside it are."""
    task: str | None = None
    error: str | None = None
    error_message: str | None = None
    fatal: bool = False
    """Its error fails the run, though it is no root."""
    message: Message | None = None
    relayed: tuple[Message, ...] = ()
    """Messages that other spans made, and that this one carries or knows more about."""
    spec: AgentSpec | None = None
    """What its agent was told."""
    spec_from: str | None = None
    """Or the key of a span that has the same, so that a run's is stored once."""
    tracer: int = 0
    """Differs between two records of one call, and not between two calls from one place."""
    unread: tuple[str, ...] = ()
    """Where it holds text or calls that were not understood."""
    key: Annotated[str, Field(exclude=True)] = field(init=False, default="")

    def __post_init__(self) -> None:
        self.key = self.trace_id + self.id

    @property
    def is_part_of_run(self) -> bool:
        """A log that was not understood is only counted, and must not claim its trace."""
        return self.role != "log" or self.message is not None

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def to_json(self) -> str:
        return _adapter().serializer.to_json(self, exclude_defaults=True).decode()

    @staticmethod
    def from_json(body: str) -> "Observation":
        return _adapter().validate_json(body)


@cache
def _adapter() -> TypeAdapter[Observation]:
    return TypeAdapter(Observation)
