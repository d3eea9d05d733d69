"""The fields of a run file, as docs/formats.md gives them."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic_core import PydanticUseDefault

from riskwake.formats.dialects import parts
from riskwake.formats.entries import WHOLE, Entry, ErrorType, LooseText, whole
from riskwake.formats.metadata import bounded
from riskwake.model.base import Name, Probability, Text
from riskwake.model.label import Origin
from riskwake.model.review import Review
from riskwake.model.run import AgentSpec, Outcome
from riskwake.model.step import Count, Kind, Signals, ToolCall
from riskwake.util.faults import warn_once

VERSION = 1

# 0.1.0 ignored these fields, so files that use their names for something else must still open.
_SINCE_0_2 = {"conversation_id", "external_ids", "metadata", "agents", "outcome", "review"}
_SINCE_0_2 |= {"sourced", "earlier_turns"}

Id = Annotated[Name, WHOLE]


def _as_call(call: Any) -> Any:
    if not isinstance(call, dict):
        return call
    if "arguments" not in call and ("args" in call or isinstance(call.get("function"), dict)):
        return parts.call_of(call).record()  # as LangChain or OpenAI writes it
    return call | {"id": str(number)} if isinstance(number := whole(call.get("id")), int) else call


_Call = Annotated[ToolCall, BeforeValidator(_as_call)]


class _Extended(Entry):
    @field_validator(*_SINCE_0_2, mode="wrap", check_fields=False)
    @classmethod
    def _ignored_if_not_ours(
        cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        try:
            return validate(value)
        except ValidationError:
            warn_once(f"a run file's `{info.field_name}` is not as docs/formats.md has it; ignored")
            raise PydanticUseDefault from None


class StepEntry(_Extended, Signals):
    id: Id | None = None
    agent: Id
    kind: Kind = "agent"
    content: LooseText
    input: LooseText = None
    tool_calls: tuple[_Call, ...] = ()
    answers: _Call | None = None
    error: ErrorType = None
    parents: tuple[int, ...] | None = None
    acceptance: dict[int, Probability | None] | None = None
    carried: Probability = 0.0
    sourced: bool = False
    earlier_turns: bool = False
    model: Text | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    correct: bool | None = None

    @field_validator("kind", mode="before")
    @classmethod
    def _any_case(cls, kind: Any) -> Any:
        return kind.strip().lower() if isinstance(kind, str) else kind


class LabelEntry(Entry):
    step: int
    says: Literal["decisive", "correct", "wrong"]
    origin: Origin


class Versioned(Entry):
    """Read first, since any other field may mean something else in a later version."""

    version: int = VERSION


class RunEntry(_Extended):
    run_id: Id
    app: Id = "default"
    task: LooseText = None
    task_id: Id | None = None
    system: Text | None = None
    success: bool | None = None
    decisive_step: int | None = None
    label_origin: Origin = "person"
    other_labels: tuple[LabelEntry, ...] = ()
    steps: tuple[StepEntry, ...]
    conversation_id: Id | None = None
    external_ids: tuple[Id, ...] = ()
    metadata: Annotated[dict[str, Any], AfterValidator(bounded)] = Field(default_factory=dict)
    agents: tuple[AgentSpec, ...] = ()
    outcome: Outcome | None = None
    """The details of `success`, which has the last word."""
    review: Review | None = None
