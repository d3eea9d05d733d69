"""Joins a model's tool calls to their results, which the next prompt shows if no span does."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from riskwake.formats.dialects.observation import Message
from riskwake.formats.foreign.draft import Draft, order
from riskwake.model.step import ToolCall


def with_quoted_results(drafts: Sequence[Draft]) -> list[Draft]:
    """Also ends a streamed reply where the first of its tools began."""
    if not any(draft.message.tool_calls for draft in drafts):
        return list(drafts)
    tools = [draft for draft in drafts if draft.message.kind == "tool"]
    tools.sort(key=lambda tool: (tool.started_ns, -tool.ended_ns, tool.id))
    starts = [tool.started_ns for tool in tools]

    def between(start: int, end: int) -> list[Draft]:
        return tools[bisect_left(starts, start) : bisect_right(starts, end)]

    added: list[Draft] = []
    callers: dict[str | None, Draft] = {}  # by the call's id, and the latest by None
    for draft in sorted((d for d in drafts if d.role == "model"), key=order):
        quoted = draft.span.relayed if draft.span else ()
        by_caller: dict[Draft, list[Message]] = {}
        for result in quoted:
            if result.answers and (caller := callers.get(result.answers.id)):
                by_caller.setdefault(caller, []).append(result)
        for caller, results in by_caller.items():
            added += _missing(caller, results, between(caller.started_ns, draft.started_ns))
            for call in caller.message.tool_calls:  # later prompts may quote them again
                callers.pop(call.id, None)
            if callers.get(None) is caller:
                del callers[None]
        if ids := {call.id for call in draft.message.tool_calls}:
            callers |= dict.fromkeys((*ids, None), draft)
            early = (t for t in between(draft.started_ns, draft.ended_ns) if _answers(t, draft))
            draft.ended_ns = next((tool.started_ns for tool in early), draft.ended_ns)
    return [*drafts, *added]


def _missing(caller: Draft, results: list[Message], spanned: list[Draft]) -> Iterator[Draft]:
    """Steps for the results that have no span. Those that have one complete it."""
    asked, unspanned = list(caller.message.tool_calls), []
    for result in results:
        if (call := _asked_for(result, asked)) is None:
            continue
        asked.remove(call)
        result = result.replace(agent=call.name, answers=call)
        named = [tool for tool in spanned if tool.agent == call.name]
        if tool := next((t for t in spanned if call.id and _id(t) == call.id), named and named[0]):
            spanned.remove(tool)
            if tool.message.content is None and len(named) == 1:
                tool.message = tool.message.replace(content=result.content)
        else:
            unspanned.append((call.name, result))
    # A span that is left over may be one of these under another name.
    for index, (name, result) in enumerate(() if spanned else unspanned):
        at_ns = caller.ended_ns
        yield Draft(f"{caller.id}.{index:03}", "tool", result, name, at_ns, at_ns)


def _answers(tool: Draft, caller: Draft) -> bool:
    calls = caller.message.tool_calls
    if call_id := _id(tool):
        return any(call.id == call_id for call in calls)
    beside = tool.span and caller.span and tool.span.parent_id == caller.span.parent_id
    later = tool.started_ns > caller.started_ns
    return bool(beside) and later and any(call.name == tool.agent for call in calls)


def _asked_for(result: Message, asked: list[ToolCall]) -> ToolCall | None:
    given = result.answers or ToolCall(name="tool")
    if given.id:
        return next((call for call in asked if call.id == given.id), None)
    return next((call for call in asked if given.name in ("tool", call.name)), None)


def _id(tool: Draft) -> str | None:
    return tool.message.answers.id if tool.message.answers else None
