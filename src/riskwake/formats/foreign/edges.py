"""What each foreign step depended on, from the best evidence that its spans hold."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from riskwake.engine.broadcast import MAX_NEW_MESSAGES, Broadcast
from riskwake.formats.dialects.calls import call_fingerprint, fingerprint
from riskwake.formats.foreign.draft import Draft, gist, order
from riskwake.model.step import Edge, Step, ToolCall

_QUOTED_CHARACTERS = 120
_SHORTEST_QUOTE = 12


class Connector:
    """Makes steps of drafts. Where a run has only grown, it goes on from the steps that it made."""

    def __init__(self) -> None:
        self._history = _History(None, declared=False)

    def connect(self, drafts: Sequence[Draft], task: str | None) -> list[Step]:
        history, declared = self._history, any(draft.linked for draft in drafts)
        made, gists = len(history.gists), list(map(gist, drafts))
        grew = gists[:made] == history.gists
        if not grew or (history.task, history.declared) != (task, declared):
            history = self._history = _History(task, declared=declared)
        history.steps += map(history.add, drafts[len(history.gists) :])
        history.gists = gists
        return list(history.steps)


class _History:
    def __init__(self, task: str | None, *, declared: bool) -> None:
        self.gists: Sequence[object] = []
        self.steps: list[Step] = []
        self.task = task
        self.declared = declared  # an app that links its steps means it where it does not
        self._broadcast = Broadcast()
        self._not_broadcast: deque[Draft] = deque()
        self._by_id: dict[str, Draft] = {}
        self._recent: deque[Draft] = deque(maxlen=MAX_NEW_MESSAGES)
        self._by_fingerprint: dict[int, Draft] = {}
        self._unanswered: defaultdict[str, deque[tuple[Draft, ToolCall]]] = defaultdict(deque)
        self._results: defaultdict[Draft, list[Draft]] = defaultdict(list)
        self._last_turn: dict[str, tuple[Draft, set[Draft]]] = {}

    def add(self, draft: Draft) -> Step:
        message = draft.message
        self._not_broadcast.append(draft)
        repeats = bool(message.input and fingerprint(message.input) in self._by_fingerprint)
        caller, answers = self._caller(draft)
        seen = self._seen(draft)
        edges = _edges("declared", draft.linked) if draft.linked else []
        if caller:
            edges += _edges("call", [caller.id])
        if not edges and message.kind != "user":
            edges = _edges("prompt", self._new(draft, seen))
            if message.input and not repeats:
                edges += _edges("quote", self._quoted(message.input))
            if not edges and not self.declared:
                edges = self._inferred(draft)
        if draft.enclosed:
            edges += _edges("control", draft.enclosed[-MAX_NEW_MESSAGES:])
        self._remember(draft, seen)
        strongest = {edge.parent: edge for edge in reversed(edges)}
        strongest.pop(draft.id, None)
        return Step(
            id=draft.id,
            order=draft.ended_ns,
            agent=draft.agent,
            kind=message.kind,
            content=message.content,
            input=None if repeats or message.input == self.task else message.input,
            tool_calls=message.tool_calls,
            answers=answers,
            error=message.error,
            edges=tuple(reversed(strongest.values())),
            sourced=message.sourced,
            earlier_turns=message.has_history and not seen,
            signals=message.signals,
            model=message.model,
            input_tokens=message.input_tokens,
            output_tokens=message.output_tokens,
            started_ns=draft.started_ns,
            ended_ns=draft.ended_ns,
        )

    def _caller(self, draft: Draft) -> tuple[Draft | None, ToolCall | None]:
        asked = draft.message.answers
        if asked is None or not (waiting := self._unanswered.get(asked.name)):
            return None, asked
        caller, call = next(
            (pair for pair in reversed(waiting) if asked.id and pair[1].id == asked.id), waiting[0]
        )
        waiting.remove((caller, call))
        self._results[caller].append(draft)
        return caller, asked if call.arguments is None else call

    def _seen(self, draft: Draft) -> set[Draft]:
        """The steps that were in its prompt. A call is never there without its results."""
        known = self._by_fingerprint
        found = {known[mark] for mark in draft.message.prompt or () if mark in known}
        for caller in self._results.keys() & found if self._results else ():
            found.update(self._results[caller])
        return found

    def _new(self, draft: Draft, seen: set[Draft]) -> list[str]:
        """What it had seen before reaches it through its own last turn."""
        own, seen_before = self._last_turn.get(draft.agent, (None, set()))
        if own is not None and own in seen:
            seen = (seen - seen_before) | {own}
        return [each.id for each in sorted(seen, key=order)[-MAX_NEW_MESSAGES:]]

    def _quoted(self, given: str) -> list[str]:
        openings = (
            (each.id, (each.message.content or "")[:_QUOTED_CHARACTERS].strip())
            for each in self._recent
        )
        return [each for each, text in openings if len(text) >= _SHORTEST_QUOTE and text in given]

    def _inferred(self, draft: Draft) -> list[Edge]:
        if draft.message.prompt is not None and draft.message.input == self.task:
            return []
        guessed: Sequence[Edge] = ()
        while self._not_broadcast:  # only now, since most runs have better evidence throughout
            each = self._not_broadcast.popleft()
            guessed = self._broadcast.add(
                each.id, each.agent, each.message.kind, each.message.tool_calls
            )
        before = [e for e in guessed if self._by_id[e.parent].ended_ns <= draft.started_ns]
        # A prompt that is neither the task nor any step's words is a step's that the app rewrote.
        return before if draft.message.prompt is None else before[-1:]

    def _remember(self, draft: Draft, seen: set[Draft]) -> None:
        message = draft.message
        self._by_id[draft.id] = draft
        self._recent.append(draft)
        if message.content:
            self._by_fingerprint[fingerprint(message.content)] = draft
        for call in message.tool_calls:
            waiting = self._unanswered[call.name]
            waiting.append((draft, call))
            # A call that no span answered must not claim the results of this agent's later ones.
            while waiting[0][0] is not draft and waiting[0][0].agent == draft.agent:
                waiting.popleft()
            if call.id:
                self._by_fingerprint[call_fingerprint(call.id)] = draft
        if message.kind != "tool":
            self._last_turn[draft.agent] = draft, seen


def _edges(evidence: str, parents: Iterable[str]) -> list[Edge]:
    return [Edge(parent=parent, evidence=evidence) for parent in parents]
