"""A run as the reviewer reads it: one JSON object a line, cut to fit.

JSON escapes line breaks, so no text of the run's can pass for a line of its own.
"""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from riskwake.model.base import encodable
from riskwake.model.run import AgentSpec, Run
from riskwake.model.step import Step

_SHORTEST_TEXT = 80
_SMALLEST_STEP = 250
"""In bytes. If the room does not allow each step this much, some steps are left out."""
_LONGEST_NAME = 60
_MOST_CALLS, _MOST_AGENTS, _MOST_TOOLS, _MOST_TURNS = 20, 20, 100, 30
_WORTH_A_REFERENCE = 200

Lines = Callable[[int], Iterator[str]]
"""Given the most characters that an ordinary text may have."""


def transcript(run: Run, steps: Sequence[Step], complaint: str | None, room: int) -> str:
    """At most `room` bytes. Short texts stay whole, and long ones lose their middle."""
    log = _Log(steps)
    spare = room - _size(log.lines(room), room)
    head = _fitted(lambda limit: _head(run, steps, complaint, limit), max(spare, room // 3))
    room -= _size(head, room)
    shown = min(len(steps), room // _SMALLEST_STEP)
    while shown > 1 and _size(log.showing(shown).lines(_SHORTEST_TEXT), room) > room:
        shown = shown * 3 // 4
    return "\n".join([*head, *_fitted(log.showing(shown).lines, room)])


def _fitted(lines: Lines, room: int) -> list[str]:
    """With the highest limit that fits. Lines that do not fit even at the lowest are dropped."""
    limit = room
    if _size(lines(limit), room) > room:
        limits = range(_SHORTEST_TEXT, max(room, _SHORTEST_TEXT + 1), 8)
        fitting = bisect_left(limits, True, key=lambda each: _size(lines(each), room) > room)
        limit = limits[max(0, fitting - 1)]
    kept = []
    for line in lines(limit):
        if (size := _size([line], room)) <= room:
            kept.append(line)
            room -= size
    return kept


def _size(lines: Iterator[str] | list[str], enough: int) -> int:
    """Counts no further than just past `enough`."""
    total = 0
    for line in lines:
        if (total := total + len(line.encode()) + 1) > enough:
            break
    return total


def _head(run: Run, steps: Sequence[Step], complaint: str | None, limit: int) -> Iterator[str]:
    yield _line(
        task=run.task and _cut(run.task, 2 * limit),
        steps_in_run=len(steps),
        reported_problem=complaint and _cut(complaint, limit),
    )
    for spec in run.agents[:_MOST_AGENTS]:
        yield _agent(spec, limit)
    # Without them, whatever an earlier turn had established would look invented.
    if turns := next((spec.earlier_turns for spec in run.agents if spec.earlier_turns), None):
        shown = [{role[:_LONGEST_NAME]: _cut(text, limit)} for role, text in turns[-_MOST_TURNS:]]
        yield _line(earlier_turns_not_under_review=shown)
    elif any(step.earlier_turns for step in steps):
        yield _line(earlier_turns_not_under_review="[… the agent saw them; all are cut …]")


def _agent(spec: AgentSpec, limit: int) -> str:
    tools = {
        tool.name[:_LONGEST_NAME]: _cut(tool.description or "", limit // 8)
        for tool in spec.tools[:_MOST_TOOLS]
    }
    return _line(
        agent=spec.agent[:_LONGEST_NAME],
        instructions=spec.instructions and _cut(spec.instructions, 2 * limit),
        tools=tools or None,
    )


class _Log:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._left_out = range(0)
        # Once, since a step may hold megabytes and is written out at many limits.
        self._arguments: dict[int, list[str]] = {}
        self._unasked = _unasked_arguments(steps)

    def showing(self, count: int) -> "_Log":
        """Keeps the start, where most decisive errors are, and the end, which has the result."""
        from_end = (count + 2) // 3
        self._left_out = range(count - from_end, len(self._steps) - from_end)
        return self

    def lines(self, limit: int) -> Iterator[str]:
        gap = self._left_out
        first_said: dict[str, int] = {}
        for index in range(gap.start):
            yield self._step(index, limit, first_said)
        if gap:
            yield _line(steps_left_out=f"{gap.start} to {gap.stop - 1}")
        for index in range(gap.stop, len(self._steps)):
            yield self._step(index, limit, first_said)

    def _step(self, index: int, limit: int, first_said: dict[str, int]) -> str:
        step = self._steps[index]
        if index == len(self._steps) - 1 or step.kind == "user":
            limit *= 2  # what was asked, and what was answered
        text = step.content or ""
        first = first_said.setdefault(text, index) if len(text) > _WORTH_A_REFERENCE else index
        fields: dict[str, Any] = {"step": index, step.kind: step.agent[:_LONGEST_NAME]}
        fields["prompt"] = step.input and _cut(step.input, limit // 2)
        if index in self._unasked:
            fields["arguments"] = _unquoted(self._unasked[index], limit)
        fields["error"] = step.error and step.error[:_LONGEST_NAME]
        if first != index:
            fields["same_text_as_step"] = first
        elif step.kind == "tool":
            fields["result"] = None if step.content is None else _unquoted(text, limit)
        elif text or not step.tool_calls:
            fields["said"] = None if step.content is None else _cut(text, limit)
        fields["calls"] = self._calls(index, limit) or None
        return _line(**fields)

    def _calls(self, index: int, limit: int) -> list[Any]:
        calls = self._steps[index].tool_calls
        if index not in self._arguments:
            self._arguments[index] = [_dumps(call.arguments) for call in calls[:_MOST_CALLS]]
        shown: list[Any] = [
            {call.name[:_LONGEST_NAME]: _unquoted(arguments, limit)}
            for call, arguments in zip(calls, self._arguments[index], strict=False)
        ]
        more = len(calls) - len(shown)
        return [*shown, f"[… {more} calls cut …]"] if more else shown


def _unasked_arguments(steps: Sequence[Step]) -> dict[int, str]:
    """Of calls that no step shows: the app's code made them, or a person edited them."""
    asked = {call.signature for step in steps for call in step.tool_calls}
    return {
        index: _dumps(call.arguments)
        for index, step in enumerate(steps)
        if (call := step.answers) and call.arguments and call.signature not in asked
    }


def _unquoted(text: str, limit: int) -> Any:
    """JSON as itself, since escaping its quotes costs many tokens."""
    if len(text) <= limit and text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return _cut(text, limit)


def _cut(text: str, limit: int) -> str:
    """Keeps both ends, since a message states its topic first and its conclusion last."""
    if len(text) <= limit + 30:  # or the mark would be longer than what it stands for
        return text
    start, end = text[: limit - limit // 3], text[len(text) - limit // 3 :]
    return f"{start}[… {len(text) - limit} characters cut …]{end}"


def _line(**fields: Any) -> str:
    return _dumps({name: value for name, value in fields.items() if value is not None})


def _dumps(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
