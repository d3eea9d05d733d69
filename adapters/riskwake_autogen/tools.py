"""The hooks on tools: a step for each result, and no call that the ledger forbids."""

import copy
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from autogen_agentchat.messages import ToolCallExecutionEvent
from autogen_core.code_executor import CodeResult
from autogen_core.tools import TextResultContent, ToolResult

from riskwake.adapter import Edge, ToolCall, plain
from riskwake_autogen import internals
from riskwake_autogen.intercept import Invoked, last, stream_of
from riskwake_autogen.place import Place

CODE_TOOL = "execute_code"


def on_workbench(place: Place, invoked: Invoked) -> Any:
    if _dispatching(place):
        return invoked()
    return last(_through_workbench(place, invoked, invoked.as_stream()))


def on_workbench_stream(place: Place, invoked: Invoked) -> Any:
    return (
        invoked() if _dispatching(place) else _through_workbench(place, invoked, invoked.stream())
    )


def on_tool(place: Place, invoked: Invoked) -> Any:
    if _is_accounted_for(place, invoked.owner):
        return invoked()
    return last(_directly(place, invoked, invoked.as_stream()))


def on_tool_stream(place: Place, invoked: Invoked) -> Any:
    if _is_accounted_for(place, invoked.owner):
        return invoked()
    return _directly(place, invoked, invoked.stream())


def on_code(place: Place, invoked: Invoked) -> Any:
    if place.kind == "tool":
        return invoked()
    call = _call(place, CODE_TOOL, invoked.argument(0, "code_blocks"))
    return last(_use(place, call, invoked.owner, invoked.as_stream()))


async def note_failures(place: Place, event: ToolCallExecutionEvent) -> None:
    """Calls that never reached a tool: it does not exist, or the arguments were not JSON."""
    for result in event.content:
        if result.is_error and result.call_id not in place.call_ids:
            with (
                place.recorder.observing(),
                place.enter("note", result.name, parallel=True) as here,
            ):
                if here.replays:
                    await here.replay()
                    continue
                call = ToolCall(name=result.name, id=result.call_id)
                _record(here, call, here.recorder.new_id(), result.content, "ToolError")
                await here.finish(())


def _dispatching(place: Place) -> bool:
    """Within a workbench's call that has not yet reached its tool."""
    return place.kind == "tool" and place.subject is None


def _is_accounted_for(place: Place, tool: object) -> bool:
    if _dispatching(place):
        place.subject = tool
    return place.subject is tool or internals.is_handoff(place.subject, tool)


def _call(place: Place, name: str, arguments: Any, call_id: str | None = None) -> ToolCall:
    with place.recorder.observing():
        return ToolCall(name=name, arguments=plain(arguments), id=call_id)
    # Arguments that cannot be read match no earlier call, which is the safe side.
    return ToolCall(name=str(name), arguments=place.recorder.new_id())


def _directly(
    place: Place, invoked: Invoked, items: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    call = _call(place, invoked.owner.name, invoked.argument(0, "args"))
    return _use(place, call, invoked.owner, items)


async def _through_workbench(
    place: Place, invoked: Invoked, items: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    name, arguments = invoked.argument(0, "name"), invoked.argument(1, "arguments")
    call = _call(place, name, arguments or {}, invoked.argument(3, "call_id"))
    try:
        async with aclosing(_use(place, call, None, items)) as outputs:
            async for output in outputs:
                yield output
    except BaseException as error:
        if not place.scene.ended_by(error):
            raise
        # An AssistantAgent would wait for ever on a call that raised. Its turn ends next.
        yield ToolResult(name=name, result=[TextResultContent(content=str(error))], is_error=True)


async def _use(
    place: Place, call: ToolCall, tool: object, items: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    place.call_ids.add(call.id)
    result = None
    with place.enter("tool", call.signature, parallel=True) as here:
        here.subject = tool
        source = (
            stream_of(_copied(await here.replay())) if here.replays else _perform(here, call, items)
        )
        async with aclosing(source):
            async for item in source:
                # Held until the call is on record, since a caller may stop reading at it.
                if isinstance(item, ToolResult):
                    result = item
                else:
                    yield item
    if result is not None:
        yield result


async def _perform(
    here: Place, call: ToolCall, items: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    step_id = here.recorder.new_id()
    entry = here.admit("tools", call, step_id)
    if entry is not None and entry.done:
        source = stream_of(_copied(await here.repeat(entry.receipt)))
    else:
        source = here.iterate(items)
    outputs: list[Any] = []
    try:
        async with aclosing(source):
            async for item in source:
                outputs.append(item)
                yield item
    except Exception as failure:
        with here.recorder.observing():
            here.scene.is_news(failure)
            _record(here, call, step_id, str(failure), type(failure).__name__)
        raise
    with here.recorder.observing():
        outputs = _copied(outputs) if here.scene.archive else outputs
        content, error = _told(outputs[-1] if outputs else None)
        _record(here, call, step_id, content, error)
        await here.finish(outputs)
        if entry is not None and not entry.done and error is None:
            entry.complete(content, here.frame.recording)


def _record(here: Place, call: ToolCall, step_id: str, content: Any, error: str | None) -> None:
    edges = {step: Edge(parent=step, evidence="control") for step in here.tails}
    edges |= {step: Edge(parent=step, evidence="call") for step in here.heads}
    here.record(
        call.name,
        content,
        id=step_id,
        kind="tool",
        answers=call,
        error=error,
        edges=list(edges.values()),
    )


def _told(output: Any) -> tuple[Any, str | None]:
    """What the tool said, and the kind of error if it was one."""
    if isinstance(output, ToolResult):
        return output.to_text(replace_image="[image]"), "ToolError" if output.is_error else None
    if isinstance(output, CodeResult):
        return output.output, "ExitCode" if output.exit_code else None
    return "" if output is None else output, None


def _copied(outputs: Sequence[Any]) -> list[Any]:
    """A caller may edit the result, as CodeExecutorAgent does."""
    with suppress(Exception):  # such as a response that holds a connection
        return [*outputs[:-1], *copy.deepcopy(outputs[-1:])]
    return list(outputs)
