"""A run's spans in their tree, each with the agent in whose turn it is."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from riskwake.formats.dialects.observation import Message, Observation

_MAX_ADOPTERS = 16


class Placed(NamedTuple):
    span: Observation
    parent: str | None
    """Its key."""
    agent: str


def with_logs(spans: Sequence[Observation]) -> list[Observation]:
    """The spans proper, each with the content that was sent as its logs. `spans` is sorted."""
    logs = defaultdict(list)
    for span in spans:
        if span.role == "log":
            logs[span.trace_id + span.parent_id].append(span)
    if not logs:
        return list(spans)
    return [_completed(span, logs.get(span.key, ())) for span in spans if span.role != "log"]


def outermost_first(spans: Sequence[Observation]) -> Iterator[Placed]:
    unvisited = {span.key for span in spans}
    # Where a service on the way sent no spans, time tells whose turn the orphans were part of.
    silent = [s for s in spans if s.role == "agent" and s.message and s.message.content is None]
    silent = silent[:_MAX_ADOPTERS][::-1]
    children: defaultdict[str, list[Observation]] = defaultdict(list)
    roots: list[Observation] = []
    for span in spans:
        parent_key = span.trace_id + span.parent_id
        if span.parent_id and parent_key not in unvisited:
            parent_key = next((each.key for each in silent if _encloses(each, span)), parent_key)
        (children[parent_key] if parent_key in unvisited else roots).append(span)
    for start in (*roots, *spans):  # the rest are left only if parents form a cycle
        nameless = "agent" if start.app == "default" else start.app
        stack: list[tuple[Observation, str | None, str]] = [(start, None, nameless)]
        while stack:
            span, parent, agent = stack.pop()
            if (key := span.key) in unvisited:
                unvisited.remove(key)
                agent = span.agent or agent
                yield Placed(span, parent, agent)
                stack += [(child, key, agent) for child in children.get(key, ())]


def _encloses(outer: Observation, inner: Observation) -> bool:
    within = outer.started_ns < inner.started_ns and inner.ended_ns <= outer.ended_ns
    return within and outer.trace_id == inner.trace_id


def _completed(span: Observation, logs: Sequence[Observation]) -> Observation:
    if span.message is None or not logs:
        return span
    pieces = [log.message for log in logs if log.message]
    logged = Message()
    for piece in pieces:
        logged = logged.completed_by(piece)
    if asked := [piece for piece in pieces if piece.prompt]:
        prompt = tuple(mark for piece in asked for mark in piece.prompt or ())
        logged = logged.replace(prompt=prompt, input=asked[-1].input)
    told = next((log for log in logs if log.spec or log.spec_from), span)
    return span.replace(
        message=span.message.completed_by(logged),
        task=span.task or next((log.task for log in reversed(logs) if log.task), None),
        relayed=span.relayed or tuple(result for log in logs for result in log.relayed),
        spec=told.spec,
        spec_from=told.spec_from,
    )
