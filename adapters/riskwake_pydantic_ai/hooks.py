"""The capability that puts one agent's model calls, tools and output functions in the journal."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    ModelResponse,
    ModelRetry,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    ToolReturn,
    ToolReturnPart,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, OutputContext
from pydantic_ai.exceptions import (
    SkipModelRequest,
    SkipToolExecution,
    ToolFailed,
    ToolFailedError,
    ToolRetryError,
)
from pydantic_ai.messages import RetryFeedbackPart
from pydantic_ai.models import Model

from riskwake.adapter import Barrier, Journal, ToolCall
from riskwake.replay.tool_call import declaration
from riskwake_pydantic_ai.invocation import Invocation, answered_calls
from riskwake_pydantic_ai.model import ModelStep, RecordedModel
from riskwake_pydantic_ai.tools import nature_of, unwatched_agents

ASKS_IN_THE_RUN = "a deferred call was answered during the run, and a re-run would ask again"
_ENQUEUED = "a tool enqueued a message, which a re-run that keeps the tool would lack"
_APPROVED = "a person approved this call"
_FAILURES = (ModelRetry, ToolFailed, ToolRetryError, ToolFailedError)


class _Raised(NamedTuple):
    """An exception that is a tool's answer: Pydantic AI passes it to the model or the caller."""

    error: BaseException


class Hooks(AbstractCapability[Any]):
    """For one run of one agent. An agent that runs inside another's run has no `invocation`."""

    def __init__(
        self, journal: Journal, invocation: Invocation | None = None, *, background: bool = False
    ) -> None:
        self._journal, self._of, self._background = journal, invocation, background
        self._step: ModelStep | None = None
        self._answered = answered_calls(invocation.options) if invocation else set()
        self._unseen: set[str] = set(self._answered)
        """The calls that were asked for, and have not reached a tool."""
        self._errors: dict[str, Exception] = {}
        self._deferred = False

    def added(self, options: dict[str, Any]) -> dict[str, Any]:
        return options | {"capabilities": [*(options.get("capabilities") or ()), self]}

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return self._of.conversation_id if self._of else None

    async def before_run(self, ctx: RunContext[Any]) -> None:
        if self._of and not self._background:
            self._of.usage = ctx.usage
            self._of.call.known_as(ctx.run_id, ctx.metadata)

    def get_wrapper_model(self, model: Model) -> Model | None:
        # Here the prompt is final, and the app's own hooks on a request run in a re-run too.
        return RecordedModel(model, self._step) if self._step else None

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, handler: Any
    ) -> ModelResponse:
        with self._journal.model(self._journal.agent) as here:
            with here.recorder.observing():
                self._note_answers(ctx, here, request_context.messages[-1].parts)
            step = self._step = ModelStep(here, ctx.usage, own_words=self._of is None)
            try:
                response: ModelResponse = await handler(request_context)
            except (ModelRetry, SkipModelRequest) as error:
                rejection = error  # the run goes on, so the call is kept
            else:
                step.ended_with(response)
                self._unseen = {call.tool_call_id for call in response.tool_calls}
                return response
            finally:
                self._step = None
        raise rejection

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        return self._step.cleaned(response) if self._step else response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Any,
    ) -> Any:
        journal, name, call_id = self._journal, call.tool_name, call.tool_call_id
        self._unseen.discard(call_id)
        if ctx.tool_call_approved and call_id not in self._answered:
            self._asked_in_the_run()
        nature, queued = nature_of(tool_def), len(ctx.pending_messages or ())
        with journal.tool(name, args, call_id=call_id, parallel=True, nature=nature) as here:
            if not here.answered and declaration(here.recorder, name) == "repeat":
                with here.recorder.observing():
                    for agent in unwatched_agents(ctx.agent, name, ctx.deps):
                        here.guard(f"unwatched_agent:{agent}", None)
            raised = await _perform(here, partial(handler, args))
            if error := self._errors.pop(call_id, None):  # which a hook made a result of
                here.tells(str(error), type(error).__name__)
        self._deferred |= isinstance(raised, ApprovalRequired | CallDeferred)
        if len(ctx.pending_messages or ()) > queued:
            here.recorder.unsound = _ENQUEUED
        if ctx.tool_call_approved and self._of and not self._background:
            self._of.barriers += [
                Barrier(step_id=s, name=name, reason=_APPROVED) for s in here.tails
            ]
        return _outcome(here, raised)

    async def on_tool_execute_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, error: Exception, **rest: Any
    ) -> Any:
        self._errors[call.tool_call_id] = error
        raise error

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Any
    ) -> Any:
        if not output_context.has_function or ctx.partial_output:
            return await handler(output)
        call_id = output_context.tool_call.tool_call_id if output_context.tool_call else None
        self._unseen.discard(call_id or "")
        name = output_context.function_name or "output_function"
        with self._journal.tool(name, output, call_id=call_id) as here:
            raised = await _perform(here, partial(handler, output))
        return _outcome(here, raised)

    def _note_answers(self, ctx: RunContext[Any], here: Journal, parts: Any) -> None:
        """Makes steps of what the model is told by no tool: a denial, or that it must try again."""
        if self._deferred:  # and yet the run goes on
            self._asked_in_the_run()
        for part in parts:
            if isinstance(part, RetryFeedbackPart) and not here.answered:
                here.record("output_validation", part.content, kind="tool", error="ModelRetry")
            elif isinstance(part, ToolReturnPart) and part.tool_call_id in self._unseen:
                tool = ctx.tools.get(part.tool_name)
                is_external = tool and tool.kind == "external" and part.outcome != "retried"
                deferred = is_external or part.outcome == "denied"
                if deferred and part.tool_call_id not in self._answered:
                    self._asked_in_the_run()
                if not here.answered:
                    here.record(
                        part.tool_name,
                        part.content,
                        kind="tool",
                        answers=ToolCall(name=part.tool_name, id=part.tool_call_id),
                        error="ToolError" if part.outcome in ("failed", "retried") else None,
                    )

    def _asked_in_the_run(self) -> None:
        self._journal.recorder.unsound = ASKS_IN_THE_RUN
        self._journal.recorder.changed("a deferred call was answered")


async def _perform(here: Journal, tool: Callable[[], Awaitable[Any]]) -> Exception | None:
    """Runs the tool, unless the journal has answered. Returns an exception that is its answer."""
    if here.answered:
        return None
    try:
        here.result = await tool()
    except ApprovalRequired as error:
        here.waits()
        return error
    except (*_FAILURES, CallDeferred, SkipToolExecution) as error:
        # A hook that raises the cause again has the retry counted, as the tool had.
        cause = error.__cause__ if isinstance(error.__cause__, _FAILURES) else error
        here.result = _Raised(cause)
        if isinstance(error, _FAILURES):
            here.tells(str(cause), type(cause).__name__)
        else:
            here.tells(error.result if isinstance(error, SkipToolExecution) else "deferred")
        return error
    if isinstance(here.result, ToolReturn):  # whose metadata is for the app alone
        here.tells(here.result.return_value)
    return None


def _outcome(here: Journal, raised: Exception | None) -> Any:
    if raised is not None:
        raise raised
    if isinstance(here.result, _Raised):
        raise here.result.error
    return here.result
