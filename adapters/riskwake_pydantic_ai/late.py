"""What `riskwake.repair` needs of a call, in a form that another process can read."""

from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic_ai import ModelMessagesTypeAdapter
from pydantic_ai.conversation import ConversationTypeAdapter

from riskwake.adapter import Barrier
from riskwake.replay.frames import Frame
from riskwake.replay.late import InProcess, LateRepair, NotStorable, dumps
from riskwake_pydantic_ai.invocation import Invocation
from riskwake_pydantic_ai.streams import Cancelling

_AS_JSON: dict[str, Any] = {
    "message_history": ModelMessagesTypeAdapter,
    "conversation": ConversationTypeAdapter,
}
# Any other may hold a credential or a client, as `deps` and `model_settings` do.
_DATA = ("deferred_tool_results", "usage_limits", "retries", "timeout", "compact")
_OF_THAT_CALL = ("event_stream_handler", "cancellation_token", "usage", "metadata", "infer_name")


@dataclass
class CallRecord:
    root: Frame
    input: Any
    prompt: Any
    options: dict[str, Any]
    left_out: list[str]
    conversation_id: str
    task_steps: list[str]
    barriers: list[Barrier]

    @classmethod
    def of(cls, call: Invocation, root: Frame) -> Self | InProcess:
        options, left_out = {}, []
        for name, value in call.options.items():
            if name == "capabilities" and value:
                value = [each for each in value if not isinstance(each, Cancelling)] or None
            if value is None or name in _OF_THAT_CALL:
                continue
            if name in _AS_JSON:
                options[name] = _AS_JSON[name].dump_python(value, mode="json")
            elif name in _DATA or (isinstance(value, str) and name != "deps"):
                options[name] = value
            else:
                left_out.append(name)
        record = cls(
            _without_insides(root),
            call.call.input,
            call.prompt,
            options,
            left_out,
            call.conversation_id,
            call.task_steps,
            call.barriers,
        )
        try:
            dumps(record)
        except NotStorable:
            return InProcess(record)
        return record

    def options_with(self, given: dict[str, Any], late: LateRepair) -> dict[str, Any]:
        if missing := [name for name in self.left_out if name not in given]:
            late.refuse(f"{missing[0]} was not kept, being a credential or no data; pass it again")
        kept = {
            name: _AS_JSON[name].validate_python(value) if name in _AS_JSON else value
            for name, value in self.options.items()
        }
        return kept | given | {"infer_name": False}


def _without_insides(frame: Frame) -> Frame:
    """A tool is answered or run as a whole, so what a delegate did inside it need not be kept."""
    children = frame.children if frame.resumable else ()
    return replace(frame, children=list(map(_without_insides, children)))
