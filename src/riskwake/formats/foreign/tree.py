"""A run's spans in their tree, each with the agent in whose turn it is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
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


def parents_of(spans: Sequence[Observation]) -> dict[str, str | None]:
    """The key of each span's parent by its own, or None where that is not among them."""
    parents: dict[str, str | None] = dict.fromkeys([span.key for span in spans])
    # Where a service on the way sent no spans, time tells whose turn the orphans were part of.
    silent = [s for s in spans if s.role == "agent" and s.message and s.message.content is None]
    silent = silent[:_MAX_ADOPTERS][::-1]
    for span in spans:
        if (parent := span.trace_id + span.parent_id) in parents:
            parents[span.key] = parent
        elif silent and span.parent_id:
            parents[span.key] = next((each.key for each in silent if _encloses(each, span)), None)
    return parents


def outermost_first(
    spans: Sequence[Observation], parents: Mapping[str, str | None]
) -> Iterator[Placed]:
    children: defaultdict[str | None, list[Observation]] = defaultdict(list)
    for span in spans:
        children[parents[span.key]].append(span)
    visited: set[str] = set()
    for start in (*children[None], *spans):  # the rest are left only if parents form a cycle
        if start.key in visited:
            continue
        nameless = "agent" if start.app == "default" else start.app
        stack: list[tuple[Observation, str | None, str]] = [(start, None, nameless)]
        while stack:
            span, parent, agent = stack.pop()
            if (key := span.key) not in visited:
                visited.add(key)
                agent = span.agent or agent
                yield Placed(span, parent, agent)
                if key in children:
                    stack += [(child, key, agent) for child in children[key]]


def newly_placed(
    spans: Sequence[Observation], parents: Mapping[str, str | None], placed: Mapping[str, Placed]
) -> list[Placed] | None:
    """Outermost first: the spans that are not placed yet, and the tops of trees that they adopt.

    A span ends after those inside it, and so usually comes after them. Where the new spans change
    the inside of a tree that is placed, or whose turn it is, this gives None.
    """
    moved = []
    for span in spans:
        was, parent = placed.get(span.key), parents[span.key]
        if was and was.span is not span and was.span != span:  # its logs have come
            return None
        if was is None or was.parent != parent:
            if parent in placed or (was and was.parent):
                return None
            moved.append(span)
    found = list(outermost_first(moved, parents))
    for each in found:
        key = each.span.key
        if each.parent != parents[key] or each.agent != placed.get(key, each).agent:
            return None
    return found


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
