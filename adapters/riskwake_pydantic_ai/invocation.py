"""One call of a watched agent: what it was given, and the run that it begins or resumes."""

import time
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, get_args

from pydantic_ai import Conversation, DeferredToolRequests, ModelMessage, RunUsage, UserPromptPart
from pydantic_ai.agent import AbstractAgent

from riskwake.adapter import Barrier, Call, Watcher
from riskwake.recover.calling import Awaiting
from riskwake_pydantic_ai.messages import words_of
from riskwake_pydantic_ai.transcript import Transcript


@dataclass
class Invocation:
    """What all the executions of one call share."""

    call: Call
    agent: AbstractAgent[Any, Any]
    prompt: Any
    options: dict[str, Any]
    conversation_id: str
    began: float = field(default_factory=time.monotonic)
    usage: RunUsage | None = None
    """The first execution's. Re-runs add to it, so that the caller's limits hold for them all."""
    task_steps: list[str] = field(default_factory=list)
    barriers: list[Barrier] = field(default_factory=list)
    transcript: Transcript = field(default_factory=Transcript)

    @classmethod
    async def open(
        cls, watcher: Watcher, agent: AbstractAgent[Any, Any], prompt: Any, options: dict[str, Any]
    ) -> Self | None:
        """None after a fault of ours, when the agent is to run unwatched."""
        await watcher.ready()
        with watcher.contained():
            conversation = options.get("conversation")
            history = (
                conversation.messages if conversation else options.get("message_history") or ()
            )
            named = _conversation_id(options, history)
            answered = answered_calls(options)
            asked = _last_prompt(history) if prompt is None else prompt
            begin = partial(
                watcher.open, asked, task=words_of(asked) or None, conversation_id=named
            )
            if answered:  # which may wait for the store
                call = await Awaiting().offload(partial(begin, thread_id=named, resumes=answered))
            else:
                may_pause = _may_pause(options.get("output_type") or agent.output_type)
                call = begin(thread_id=named if may_pause else None)
            if options.get("message_history") and watcher.settings.recover:
                options = options | {"message_history": list(history)}  # the caller's will grow
            return cls(call, agent, prompt, options, named)
        return None

    @property
    def handler(self) -> Any:
        return self.options.get("event_stream_handler") or self.agent.event_stream_handler

    def for_rerun(self, *, background: bool) -> dict[str, Any]:
        options, usage = dict(self.options), copy(self.usage) if background else self.usage
        if conversation := options.get("conversation"):
            options["conversation"] = replace(conversation, usage=usage or conversation.usage)
        elif usage is not None:
            options["usage"] = usage
        if options.get("timeout") and not background:
            options["timeout"] = max(1e-3, options["timeout"] - (time.monotonic() - self.began))
        return options


def name_of(agent: AbstractAgent[Any, Any]) -> str:
    return agent.name or "agent"


def answered_calls(options: Mapping[str, Any]) -> set[str]:
    """The ids of the calls that the agent had paused for."""
    results = options.get("deferred_tool_results")
    return {*results.calls, *results.approvals} if results else set()


def _conversation_id(options: Mapping[str, Any], history: Sequence[ModelMessage]) -> str:
    if conversation := options.get("conversation"):
        return str(conversation.conversation_id)
    earlier = (message.conversation_id for message in reversed(history))
    named = options.get("conversation_id") or next(filter(None, earlier), "new")
    return Conversation().conversation_id if named == "new" else str(named)


def _last_prompt(history: Sequence[ModelMessage]) -> Any:
    parts = (part for message in reversed(history) for part in reversed(message.parts))
    return next((part.content for part in parts if isinstance(part, UserPromptPart)), None)


def _may_pause(output_type: Any) -> bool:
    choices = output_type if isinstance(output_type, list | tuple) else get_args(output_type)
    return output_type is DeferredToolRequests or any(map(_may_pause, choices))
