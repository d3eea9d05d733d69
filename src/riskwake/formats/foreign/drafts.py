"""Which spans are steps. Wrappers are not, and two spans of one call are one step."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from riskwake.formats.dialects.observation import Message, Observation, Role

_MAX_ADOPTERS = 16


@dataclass(eq=False)
class Draft:
    """A step whose edges are still to be found."""

    id: str
    role: Role
    message: Message
    agent: str
    started_ns: int
    ended_ns: int
    linked: list["Draft"] = field(default_factory=list)
    """The steps that its spans link to."""
    enclosed: list["Draft"] = field(default_factory=list)
    """The steps that it waited for, as their spans lie inside its own."""

    @property
    def order(self) -> tuple[int, int, str]:
        return self.ended_ns, self.started_ns, self.id


def drafts_of(spans: Sequence[Observation]) -> list[Draft]:
    """In the order in which they ended. `spans` is sorted."""
    deliveries = _deliveries(spans)
    speakers = {message.agent for _, message in deliveries if message.kind != "tool"}
    drafts = _from_tree(spans, speakers)
    drafts += _from_deliveries(deliveries, drafts)
    return sorted(drafts, key=lambda draft: draft.order)


def _from_tree(spans: Sequence[Observation], speakers: set[str | None]) -> list[Draft]:
    linking = [span for span in spans if span.links and span.role != "runtime"]
    tied = {key for span in linking for key in (span.key, *span.links)}
    ends: dict[str, tuple[Draft, Draft]] = {}
    drafts: dict[str, Draft] = {}
    inside: defaultdict[str | None, list[Draft]] = defaultdict(list)  # the outermost steps only
    for span, parent, agent in reversed(list(_outermost_first(spans))):
        steps = inside.pop(span.key, [])
        if span.role == "node" and span.relayed:
            _add_signals(span.relayed, steps)
        if draft := _draft(span, agent, steps, speakers):
            # Span ids are unique only within a trace.
            draft.id = span.key if span.id in drafts else span.id
            drafts[draft.id] = draft
            steps = [*steps, draft] if span.role == "model" else [draft]
        if steps and span.key in tied:
            ends[span.key] = min(steps, key=_order), max(steps, key=_order)
        if len(steps) > len(inside[parent]):  # so that a deep tree is not copied at each level
            steps, inside[parent] = inside[parent], steps
        inside[parent] += steps
    for span in linking:
        if span.key in ends:
            ends[span.key][0].linked += [ends[key][1] for key in span.links if key in ends]
    return list(drafts.values())


def _outermost_first(spans: Sequence[Observation]) -> Iterator[tuple[Observation, str | None, str]]:
    """Each span, with its parent's key and the agent in whose turn it is."""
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
                yield span, parent, agent
                stack += [(child, key, agent) for child in children.get(key, ())]


def _encloses(outer: Observation, inner: Observation) -> bool:
    within = outer.started_ns < inner.started_ns and inner.ended_ns <= outer.ended_ns
    return within and outer.trace_id == inner.trace_id


def _draft(
    span: Observation, agent: str, inside: list[Draft], speakers: set[str | None]
) -> Draft | None:
    """The step that a span is, if it is one. Otherwise it may complete a step inside it."""
    if (message := span.message) is None:
        return None
    if span.error:
        content = message.content or span.error_message
        message = message.replace(error=span.error, content=content)
    draft = Draft(
        span.id, span.role, message, message.agent or agent, span.started_ns, span.ended_ns
    )
    if span.role in ("model", "tool"):
        same = [d for d in inside if d.role == span.role and d.message.agent == message.agent]
        if same:  # two instrumentations saw one call, or the outer one tried several times
            latest = max(same, key=_order)
            latest.message = latest.message.completed_by(message)
            return None
    elif not _is_own_turn(span, message, inside, speakers):
        return None
    if span.role == "model":  # some frameworks run the tools that it asked for inside its span
        draft.ended_ns = min([span.ended_ns, *(each.started_ns for each in inside)])
    elif inside:
        last = max(inside, key=_order)
        draft.enclosed = [last] if last.message.kind != "tool" else sorted(inside, key=_order)
    return draft


def _is_own_turn(
    span: Observation, message: Message, inside: list[Draft], speakers: set[str | None]
) -> bool:
    if span.error and span.parent_id and not any(each.message.error for each in inside):
        return True  # its own code raised
    if span.role == "node":
        return not inside and (message.content is not None or bool(message.tool_calls))
    spoken = [each for each in inside if each.message.kind != "tool"]
    if not spoken:
        return span.agent not in speakers
    latest = max(spoken, key=_order)
    if span.error or not message.content:
        return False
    if latest.role != "model":
        return message.content != latest.message.content
    if latest.message.content is None:
        latest.message = latest.message.replace(content=message.content)
    return False


def _deliveries(spans: Sequence[Observation]) -> list[tuple[int, Message]]:
    """Each message once, however many agents it was delivered to, with its time."""
    found: dict[str | None, tuple[int, Message]] = {}
    for span in spans:
        for message in span.relayed if span.role == "runtime" else ():
            found.setdefault(message.id, (message.at_ns or span.started_ns, message))
    return list(found.values())


def _from_deliveries(deliveries: list[tuple[int, Message]], drafts: list[Draft]) -> list[Draft]:
    if not deliveries:
        return []
    traced = {draft.agent for draft in drafts if draft.role == "model"}
    tools: defaultdict[str | None, deque[Draft]] = defaultdict(deque)
    for draft in sorted(drafts, key=_order):
        if call := draft.message.answers:
            tools[call.id].append(draft)
    added = []
    for at_ns, message in deliveries:
        if message.answers and (spanned := tools[message.answers.id]):
            draft = spanned.popleft()
            draft.message = draft.message.completed_by(message)
        elif message.id and message.agent and message.agent not in traced:
            added.append(Draft(f"m-{message.id}", "runtime", message, message.agent, at_ns, at_ns))
    return added


def _add_signals(known: Sequence[Message], inside: list[Draft]) -> None:
    by_content = {message.content: message.signals for message in known}
    for draft in inside:
        message = draft.message
        if draft.role == "model" and message.signals is None and message.content in by_content:
            draft.message = message.replace(signals=by_content[message.content])


def _order(draft: Draft) -> tuple[int, int, str]:
    return draft.order
