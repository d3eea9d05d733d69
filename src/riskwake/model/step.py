"""A step is one message of a run: one span, and one node of its DAG."""

import json
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from riskwake.model.base import Name, Probability, Record, Text

Kind = Literal["agent", "tool", "user"]

# Providers round, and so report a certain token's logprob as a little above zero.
Logprob = Annotated[float, Field(le=1e-3), AfterValidator(lambda value: min(value, 0.0))]
Count = Annotated[int, Field(ge=0, lt=2**63)]

# A step's `error`, for a reply that came but is not whole or not usable.
REFUSAL, TRUNCATED, INVALID_CALL = "Refusal", "Truncated", "InvalidToolCall"
_FINISH_REASONS = {
    TRUNCATED: "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    REFUSAL: "refusal content_filter content_filtered guardrail_intervened safety blocklist "
    "prohibited_content recitation spii",
    INVALID_CALL: "malformed_function_call malformed_tool_use unexpected_tool_call",
}
_FINISH_ERRORS = {word: error for error, words in _FINISH_REASONS.items() for word in words.split()}


def finish_error(reason: object) -> str | None:
    """The error that a provider's reason for ending a reply stands for, if any."""
    return _FINISH_ERRORS.get(str(reason).lower())


class Edge(Record):
    """This step depended on `parent`."""

    parent: Name
    evidence: Name = "declared"
    """How we know: `declared`, `inferred`, `prompt`, `quote`, `call` or `control`."""
    acceptance: Probability | None = None
    """How far the step relied on its parent, where it said so."""


class ToolCall(Record):
    name: Text
    arguments: JsonValue = None
    id: Text | None = None

    @property
    def signature(self) -> str:
        """Equal for two calls exactly when name and arguments are."""
        return f"{self.name}({json.dumps(self.arguments, sort_keys=True)})"


class Signals(Record):
    """What the model revealed of its own uncertainty. Most hosted models reveal none of it."""

    confidence: Probability | None = None
    mean_logprob: Logprob | None = None
    min_logprob: Logprob | None = None
    n_tokens: Count | None = None
    tokens: tuple[Text, ...] | None = None
    token_logprobs: tuple[Logprob, ...] | None = None
    top_logprobs: tuple[tuple[Logprob, ...], ...] | None = None
    """For each token, the logprobs of the k likeliest alternatives."""
    entropy: Annotated[float, Field(ge=0)] | None = None
    """Mean over tokens, in nats."""
    vocabulary_size: Annotated[int, Field(ge=2, lt=2**63)] | None = None


class Step(Record):
    id: Name
    order: Count
    """Sorts steps that no edge orders: a position, or a time."""
    agent: Name
    kind: Kind = "agent"
    content: Text | None = None
    """What it said. None is unknown (switched off or redacted), which is not the same as empty."""
    input: Text | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    """The calls that this step asks for."""
    answers: ToolCall | None = None
    """For a tool's result, the call that it answers."""
    error: Text | None = None
    """The type of the error that the step ended in. Its message, or the reply, is the content."""
    edges: tuple[Edge, ...] = ()
    carried: Probability = 0.0
    """The risk that the conversation's previous run left behind."""
    sourced: bool = False
    """Its prompt held every identifier that it uses, perhaps in the instructions."""
    earlier_turns: bool = False
    """Its prompt held replies or tool results from before this run."""
    signals: Signals | None = None
    attempt: Count = 0
    model: Text | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    started_ns: Count | None = None
    ended_ns: Count | None = None

    @property
    def tokens_used(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)
