"""The hooks on tools: a step for each result, and no call that the ledger forbids."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from autogen_agentchat.messages import ToolCallExecutionEvent
from autogen_core.code_executor import CodeExecutor, CodeResult
from autogen_core.tools import TextResultContent, ToolResult

from riskwake.adapter import ToolCall
from riskwake.replay.copies import Copy
from riskwake.replay.tool_call import declaration
from riskwake.replay.value_key import ValueKey
from riskwake_autogen import internals
from riskwake_autogen.intercept import Invoked
from riskwake_autogen.scope import Scope
from riskwake_autogen.streams import holding_back, is_token, last, stream_of

CODE_TOOL = "execute_code"


class _Use(NamedTuple):
    name: str
    arguments: Any
    tool: object
    """None until a workbench has found it."""
    id: str | None = None
    workbench: object = None


def on_workbench(scope: Scope, invoked: Invoked) -> Any:
    if _needs_no_step(scope, invoked.argument(0, "name")):
        return invoked()
    return last(_through_workbench(scope, invoked, invoked.as_stream()))


def on_workbench_stream(scope: Scope, invoked: Invoked) -> Any:
    if _needs_no_step(scope, invoked.argument(0, "name")):
        return invoked()
    return holding_back(ToolResult, _through_workbench(scope, invoked, invoked.stream()))


def on_tool(scope: Scope, invoked: Invoked) -> Any:
    if _is_accounted_for(scope, invoked.owner):
        return invoked()
    return last(_directly(scope, invoked, invoked.as_stream()))


def on_tool_stream(scope: Scope, invoked: Invoked) -> Any:
    if _is_accounted_for(scope, invoked.owner):
        return invoked()
    return _directly(scope, invoked, invoked.stream())


def on_code(scope: Scope, invoked: Invoked) -> Any:
    part_of_a_call = scope.kind == "tool" or scope.outlived
    if isinstance(scope.subject, CodeExecutor) or (
        part_of_a_call and not _has_effects(scope, CODE_TOOL, undeclared=scope.outlived)
    ):
        return invoked()
    use = _Use(CODE_TOOL, invoked.argument(0, "code_blocks"), invoked.owner)
    return last(_use(scope, use, invoked.as_stream()))


async def note_failures(scope: Scope, event: ToolCallExecutionEvent) -> None:
    """Calls that never reached a tool: it does not exist, or the arguments were not JSON."""
    for result in event.content:
        if result.is_error and result.call_id not in scope.call_ids:
            with (
                scope.recorder.observing(),
                scope.enter("note", result.name, parallel=True) as here,
            ):
                if here.replays:
                    await here.replay()
                    continue
                call = ToolCall(name=result.name, id=result.call_id)
                fields = {"answers": call, "error": "ToolError", "edges": here.edges("call")}
                here.record(call.name, result.content, kind="tool", **fields)
                await here.finish(())


def _has_effects(scope: Scope, name: str, *, undeclared: bool) -> bool:
    declared = declaration(scope.recorder, name)
    return undeclared if declared is None else declared != "repeat"


def _needs_no_step(scope: Scope, name: str) -> bool:
    if scope.outlived:
        return not _has_effects(scope, name, undeclared=True)
    # A workbench passes its call on, perhaps under another name, which may be the declared one.
    return scope.dispatches is not None and (
        scope.dispatches == name or not _has_effects(scope, name, undeclared=False)
    )


def _is_accounted_for(scope: Scope, tool: Any) -> bool:
    if _needs_no_step(scope, tool.name):
        if not scope.outlived:
            scope.subject, scope.dispatches = tool, None
        return True
    return scope.subject is tool or internals.is_handoff(scope.subject, tool)


def _directly(
    scope: Scope, invoked: Invoked, items: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    return _use(scope, _Use(invoked.owner.name, invoked.argument(0, "args"), invoked.owner), items)


async def _through_workbench(
    scope: Scope, invoked: Invoked, items: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    name, arguments = invoked.argument(0, "name"), invoked.argument(1, "arguments")
    use = _Use(name, arguments or {}, None, invoked.argument(3, "call_id"), invoked.owner)
    try:
        async with aclosing(_use(scope, use, items)) as outputs:
            async for output in outputs:
                yield output
    except BaseException as error:
        if not scope.attempt.ended_by(error):
            raise
        # An AssistantAgent would wait for ever on a call that raised. Its turn ends next.
        yield ToolResult(name=name, result=[TextResultContent(content=str(error))], is_error=True)


async def _use(
    scope: Scope, use: _Use, items: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    scope.call_ids.add(use.id)
    key = (use.name, ValueKey(use.arguments)) if scope.recorder.recovers else use.name
    with scope.enter("tool", key, parallel=True) as here:
        here.subject, here.dispatches = use.tool, use.name if use.tool is None else None
        source = (
            stream_of(_copied(await here.replay())) if here.replays else _perform(here, use, items)
        )
        async with aclosing(source):
            async for item in source:
                yield item


async def _perform(
    here: Scope, use: _Use, items: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    guard = here.guard(use.name, use.arguments, call_id=use.id)
    if guard.answered:
        source = stream_of(_copied(await here.repeat(guard.receipt)))
    else:
        source = here.iterate(items)
    outputs: list[Any] = []
    try:
        async with aclosing(source):
            async for item in source:
                if not is_token(item):
                    outputs.append(item)
                yield item
    except Exception as failure:
        here.attempt.is_news(failure)
        here.record_tool(guard, str(failure), type(failure).__name__)
        raise
    with here.recorder.observing():
        outputs = _copied(outputs) if here.attempt.archive else outputs
        content, error = _told(outputs[-1] if outputs else None)
        here.record_tool(guard, content, error)
        await here.finish(outputs)
        if error is None:
            guard.succeeded(content, here.frame.recording, copy=False)
        elif here.dispatches and internals.validates_first(use.workbench, use.name):
            guard.rejected()


def _told(output: Any) -> tuple[Any, str | None]:
    """What the tool said, and the kind of error if it was one."""
    if isinstance(output, ToolResult):
        return output.to_text(replace_image="[image]"), "ToolError" if output.is_error else None
    if isinstance(output, CodeResult):
        return output.output, "ExitCode" if output.exit_code else None
    return "" if output is None else output, None


def _copied(outputs: Sequence[Any]) -> list[Any]:
    """A caller may edit the result, as CodeExecutorAgent does."""
    return [*outputs[:-1], *Copy(outputs[-1:]).restore()]
