"""All that is kept of a foreign span. It is stored, so its fields are part of the format."""

from typing import Literal

from riskwake.model.base import Name, Record, Text
from riskwake.model.step import Count, Kind, Signals, ToolCall

Role = Literal["model", "tool", "agent", "node", "runtime", "wrapper"]
"""`agent` and `node` spans are steps only if nothing inside them is. `runtime` carries messages."""


class Message(Record):
    """What a span shows of one step. Several spans may each show a part."""

    id: Name | None = None
    """The same in each delivery of it."""
    kind: Kind = "agent"
    agent: Name | None = None
    content: Text | None = None
    input: Text | None = None
    prompt: tuple[int, ...] | None = None
    """Fingerprints of the messages that the model was given; None where they are unknown."""
    tool_calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None
    error: Text | None = None
    signals: Signals | None = None
    model: Text | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    at_ns: Count | None = None

    def completed_by(self, other: "Message") -> "Message":
        gaps = {
            name: value for name, value in vars(other).items() if getattr(self, name) in (None, ())
        }
        if self.answers and other.answers:
            known = {k: v for k, v in vars(self.answers).items() if v is not None}
            gaps["answers"] = other.answers.replace(**known)
        return self.replace(**gaps)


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

    @property
    def key(self) -> str:
        return self.trace_id + self.id
