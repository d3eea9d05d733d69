"""One call that two tracers recorded is one step, in whichever branches they hung their spans."""

from collections import deque
from collections.abc import Iterator, Sequence

from riskwake.formats.dialects.observation import Message, Observation
from riskwake.formats.foreign.draft import Draft

_MAX_AT_ONCE = 64


def without_duplicates(drafts: Sequence[Draft]) -> list[Draft]:
    """The outer record stands, with what only the inner one knew."""
    calls = [(draft.span, draft) for draft in drafts if draft.span and draft.span.tracer]
    if len({span.tracer for span, _ in calls}) < 2:
        return list(drafts)
    calls.sort(key=lambda pair: (pair[0].started_ns, -pair[0].ended_ns, pair[1].id))
    under_way: deque[tuple[Observation, Draft, set[int]]] = deque(maxlen=_MAX_AT_ONCE)
    kept_as: dict[str, str] = {}
    for span, draft in calls:
        while under_way and under_way[0][0].ended_ns < span.started_ns:
            under_way.popleft()
        for outer, standing, tracers in under_way:
            if span.tracer not in tracers and is_same_call(outer, span):
                tracers.add(span.tracer)
                standing.message = standing.message.completed_by(draft.message)
                standing.agent = draft.agent if span.agent else standing.agent
                kept_as[draft.id] = standing.id
                break
        else:
            under_way.append((span, draft, {span.tracer}))
    for draft in drafts if kept_as else ():
        draft.linked = tuple(kept_as.get(each, each) for each in draft.linked)
        draft.enclosed = tuple(kept_as.get(each, each) for each in draft.enclosed)
    return [draft for draft in drafts if draft.id not in kept_as]


def is_same_call(outer: Observation, inner: Observation) -> bool:
    """They were under way at once, and agree in all that both know."""
    middle = (inner.started_ns + inner.ended_ns) // 2
    if not (outer.message and inner.message and outer.started_ns <= middle <= outer.ended_ns):
        return False
    if outer.role != inner.role or outer.tracer == inner.tracer:
        return False
    if outer.agent and inner.agent and outer.agent != inner.agent:
        return False
    one, other = outer.message, inner.message
    if (one.id and other.id) or (
        one.answers and other.answers and one.answers.id and other.answers.id
    ):
        return _call_id(one) == _call_id(other)
    if one.model and other.model and one.model not in other.model and other.model not in one.model:
        return False
    agreed = [a == b for a, b in zip(_evidence(one), _evidence(other), strict=True) if a and b]
    return one.agent == other.agent and bool(agreed) and all(agreed)


def _call_id(message: Message) -> str | None:
    return message.answers.id if message.answers else message.id


def _evidence(message: Message) -> Iterator[object]:
    yield message.content and message.content.strip()
    yield message.input and message.input.strip()
    yield [call.name for call in message.tool_calls]
    yield message.output_tokens
    yield message.error and True
