"""Which spans are steps. Wrappers are not, and two spans of one call are one step."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from riskwake.formats.dialects.observation import Message, Observation
from riskwake.formats.dialects.parts import UNNAMED
from riskwake.formats.foreign import tree
from riskwake.formats.foreign.draft import Draft, order
from riskwake.formats.foreign.duplicates import without_duplicates
from riskwake.formats.foreign.results import with_quoted_results


class Drafter:
    """Keeps what it found in a run's tree, so that each new part of it is walked only once."""

    def __init__(self) -> None:
        self._begin(set())

    def _begin(self, speakers: set[str | None]) -> None:
        self.placed: dict[str, tree.Placed] = {}
        self._speakers = speakers
        self._drafts: dict[str, Draft] = {}
        self._outermost: dict[str, list[Draft]] = {}  # the steps of each tree, by its top's key

    def drafts(self, spans: Sequence[Observation]) -> list[Draft]:
        """In the order in which they ended. `spans` is sorted, and has all that it had before."""
        deliveries, parents = _deliveries(spans), tree.parents_of(spans)
        speakers = {message.agent for _, message in deliveries if message.kind != "tool"}
        linking = [span for span in spans if span.links and span.role != "runtime"]
        placed = None
        # A link, or an id that two traces use, reaches from one tree into another.
        if self.placed and speakers == self._speakers and not linking and _ids_differ(spans):
            placed = tree.newly_placed(spans, parents, self.placed)
        if placed is None:
            self._begin(speakers)
            placed = list(tree.outermost_first(spans, parents))
        self._walk(placed, {key for span in linking for key in (span.key, *span.links)})
        # What follows compares steps across trees, and may turn out otherwise after the next part.
        drafts = without_duplicates([draft.copy() for draft in self._drafts.values()])
        drafts += _from_deliveries(deliveries, drafts)
        return sorted(with_quoted_results(drafts), key=order)

    def _walk(self, placed: Sequence[tree.Placed], tied: set[str]) -> None:
        ends: dict[str, tuple[Draft, Draft]] = {}
        inside: dict[str, list[Draft]] = {}  # the outermost steps only
        for each in reversed(placed):
            span, parent, agent = each
            key = span.key
            self.placed[key] = each
            if (steps := self._outermost.pop(key, None)) is None:
                steps = self._steps(span, agent, inside.pop(key, []))
            if steps and key in tied:
                ends[key] = min(steps, key=order), max(steps, key=order)
            if parent is None:
                self._outermost[key] = steps
            else:
                beside = inside.get(parent, [])
                if len(steps) > len(beside):  # so that a deep tree is not copied at each level
                    steps, beside = beside, steps
                beside += steps
                inside[parent] = beside
        for span, _, _ in placed if ends else ():
            if span.key in ends and span.role != "runtime":
                linked = (ends[key][1].id for key in span.links if key in ends)
                ends[span.key][0].linked += tuple(linked)

    def _steps(self, span: Observation, agent: str, inside: list[Draft]) -> list[Draft]:
        """The outermost steps of a span, from those of its children."""
        if span.role == "node" and span.relayed:
            _add_signals(span.relayed, inside)
            if not inside:
                inside = list(_results_of(span))
                self._drafts |= {each.id: each for each in inside}
        if (draft := _draft(span, agent, inside, self._speakers)) is None:
            return inside
        # Span ids are unique only within a trace.
        draft.id = span.key if span.id in self._drafts else span.id
        self._drafts[draft.id] = draft
        return [*inside, draft] if span.role == "model" else [draft]


def _ids_differ(spans: Sequence[Observation]) -> bool:
    return len({span.id for span in spans}) == len(spans)


def _results_of(node: Observation) -> Iterator[Draft]:
    """For tools that a node ran, or refused to run, without a span."""
    for index, result in enumerate(node.relayed):
        if result.kind == "tool" and result.agent:
            times = node.started_ns, node.ended_ns
            yield Draft(f"{node.id}.{index:03}", "tool", result, result.agent, *times)


def _draft(
    span: Observation, agent: str, inside: list[Draft], speakers: set[str | None]
) -> Draft | None:
    """The step that a span is, if it is one. Otherwise it may complete a step inside it."""
    if (message := span.message) is None:
        return None
    if span.error:
        content = message.content or span.error_message
        message = message.replace(error=span.error, content=content)
    times = span.started_ns, span.ended_ns
    draft = Draft(span.id, span.role, message, message.agent or agent, *times, span)
    if span.role in ("model", "tool"):
        same = [d for d in inside if d.role == span.role and _is_one_call(message, d.message)]
        if same:  # two instrumentations saw one call, or the outer one tried several times
            latest = max(same, key=order)
            if latest.agent == UNNAMED and message.agent:
                latest.agent = message.agent
                latest.message = latest.message.replace(
                    agent=message.agent, answers=message.answers
                )
            if len(same) == 1 or span.role == "tool":
                latest.message = latest.message.completed_by(message)
            elif latest.message.content is None:  # a whole loop, with the sum of its tokens
                latest.message = latest.message.replace(content=message.content)
            if span.relayed and latest.span and not latest.span.relayed:
                latest.span = latest.span.replace(relayed=span.relayed)
            return None
    elif not _is_own_turn(span, message, inside, speakers):
        return None
    if span.role == "model":  # some frameworks run the tools that it asked for inside its span
        draft.ended_ns = min([span.ended_ns, *(each.started_ns for each in inside)])
    elif inside:
        last = max(inside, key=order)
        awaited = [last] if last.message.kind != "tool" else sorted(inside, key=order)
        draft.enclosed = tuple(each.id for each in awaited)
    return draft


def _is_one_call(outer: Message, inner: Message) -> bool:
    """A tool's wrapper may go by another name, and hands on its result."""
    same_result = bool(outer.content) and outer.content == inner.content
    return inner.agent in (outer.agent, UNNAMED) or same_result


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
    latest = max(spoken, key=order)
    if span.error or not message.content:
        return False
    if latest.role != "model":
        return message.content.strip() != (latest.message.content or "").strip()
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
    for draft in sorted(drafts, key=order):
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
