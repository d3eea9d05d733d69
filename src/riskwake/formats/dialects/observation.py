"""All that is kept of a foreign span. It is stored, so its fields are part of the format."""

from typing import Literal

from pydantic import Field

from riskwake.model.base import Name, Record, Text
from riskwake.model.run import AgentSpec
from riskwake.model.step import Count, Kind, Signals, ToolCall

Role = Literal["model", "tool", "agent", "node", "runtime", "log", "wrapper"]
"""`agent` and `node` spans are steps only if nothing inside them is. `runtime` carries messages,
and `log` a piece of its parent's call."""


class Message(Record):
    """What a span shows of one step. Several spans may each show a part."""

    id: Name | None = None
    """The same in each delivery of it, and in each tracer's record of it."""
    kind: Kind = "agent"
    agent: Name | None = None
    content: Text | None = None
    input: Text | None = None
    prompt: tuple[int, ...] | None = None
    """Fingerprints of the messages that the model was given; None where they are unknown."""
    has_history: bool = False
    """Whether replies or tool results were among them."""
    sourced: bool = False
    tool_calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None
    error: Text | None = None
    signals: Signals | None = None
    model: Text | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    at_ns: Count | None = None

    def completed_by(self, other: "Message") -> "Message":
        gaps = {name: value for name, value in vars(other).items() if _is_gap(getattr(self, name))}
        if self.answers and other.answers:
            known = {k: v for k, v in vars(self.answers).items() if v is not None}
            gaps["answers"] = other.answers.replace(**known)
        return self.replace(**gaps)


def _is_gap(value: object) -> bool:
    return value is None or value is False or value == ()


class Observation(Record):
    trace_id: str
    id: str
    parent_id: str = ""
    started_ns: Count = 0
    ended_ns: Count = 0
    links: tuple[str, ...] = ()
    """The keys of other spans."""
    role: Role = "wrapper"
    app: Name = "default"
    conversation_id: Name | None = None
    external_id: Name | None = None
    """What the tool that exported it calls its run."""
    metadata: dict[str, Text] = Field(default_factory=dict)
    agent: Name | None = None
    """In whose turn the span and those inside it are."""
    task: Text | None = None
    error: Text | None = None
    error_message: Text | None = None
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
    unread: tuple[Text, ...] = ()
    """Where it holds text or calls that were not understood."""

    @property
    def key(self) -> str:
        return self.trace_id + self.id
