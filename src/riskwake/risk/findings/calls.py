"""Pairs each tool result with its call, and keeps what the rules need to know of past calls."""

from collections import defaultdict, deque
from typing import NamedTuple

from riskwake.model.step import ToolCall
from riskwake.risk.features import Features
from riskwake.risk.findings import tools
from riskwake.risk.lexicon import may_write

_MAX_UNANSWERED, _MAX_UNRESOLVED = 64, 8


class Result(NamedTuple):
    step: Features
    caller: Features | None
    call: ToolCall | None
    signature: bytes | None
    failed: bool
    empty: bool
    wrote: bool
    """The call was a write, whether or not it worked."""


class History(NamedTuple):
    """Of one call, since anything else was written."""

    result: Result
    times: int
    """How often in a row it has given this result."""
    depth: int
    writes: int


class Calls:
    def __init__(self) -> None:
        self.unresolved: defaultdict[str, list[Result]] = defaultdict(list)
        """By agent: the failed and the empty results that it has not yet got past."""
        self.failures_in_a_row: defaultdict[str, int] = defaultdict(int)
        self.may_have_acted = self.has_result = False
        self.writers: set[str] = set()
        """The tools that have written."""
        self.errors: deque[str] = deque(maxlen=_MAX_UNRESOLVED)
        """The text of the latest."""
        self._unanswered: deque[tuple[Features, int, int]] = deque(maxlen=_MAX_UNANSWERED)
        self._history: dict[bytes, History] = {}
        self._writes = 0

    def history(self, signature: bytes | None, depth: int) -> History | None:
        """Branches side by side do not repeat each other. With no edges, order is all we know."""
        past = self._history.get(signature) if signature else None
        if past and past.writes == self._writes and (past.depth < depth or not depth):
            return past
        return None

    @property
    def awaits_write(self) -> bool:
        """Some logs hold calls and no results."""
        return any(may_write(step.calls[n].name) for step, n, _ in self._unanswered)

    def read(self, step: Features) -> Result:
        """Changes nothing."""
        failed = tools.failed(step)
        empty = not failed and tools.found_nothing(step)
        if (asked := self._asked(step)) is None:
            return Result(step, None, None, None, failed, empty, wrote=False)
        caller, number, _ = asked
        call, signature = caller.source.tool_calls[number], caller.calls[number].signature
        return Result(step, caller, call, signature, failed, empty, tools.writes(call))

    def add_step(self, step: Features, depth: int) -> None:
        self._unanswered.extend((step, number, depth) for number in range(len(step.calls)))
        if step.kind == "user":
            self._writes += 1  # a person may have changed anything, or asked for the same again
        elif not step.calls:
            self.unresolved.pop(step.agent, None)

    def add_result(self, result: Result) -> list[str]:
        """Returns the ids of the unresolved results that a success has taken the place of."""
        step, caller = result.step, result.caller
        if asked := self._asked(step):
            self._unanswered.remove(asked)
        self.may_have_acted |= not result.failed and may_write(step.agent)
        self.has_result = True
        if result.failed and step.source.content:
            self.errors.append(step.source.content)
        elif result.wrote and result.call and not result.failed:
            self.writers.add(result.call.name)
        if asked is None or caller is None or caller.kind != "agent":
            return []
        past = self._history.get(result.signature) if result.signature else None
        known = step.source.content is not None
        same = past and known and past.result.step.source.content == step.source.content
        times = past.times + 1 if past and same and past.writes == self._writes else 1
        self._writes += result.wrote and not result.failed
        if result.signature:
            self._history[result.signature] = History(result, times, asked[2], self._writes)
        agent = caller.agent
        self.failures_in_a_row[agent] = self.failures_in_a_row[agent] + 1 if result.failed else 0
        before = self.unresolved[agent]
        still = [earlier for earlier in before if not _gets_past(result, earlier)]
        if result.failed or result.empty:
            self.unresolved[agent] = [*still, result][-_MAX_UNRESOLVED:]
            return []
        self.unresolved[agent] = still
        return [earlier.step.id for earlier in before if _gets_past(result, earlier)]

    def _asked(self, step: Features) -> tuple[Features, int, int] | None:
        """The best match among the unanswered calls: by id, then by edge, then by name."""
        answers, parents = step.source.answers, {edge.parent for edge in step.edges}
        name = answers.name if answers else step.agent
        if len(self._unanswered) == 1 and self._unanswered[0][0].id in parents:
            return self._unanswered[0]

        def fit(asked: tuple[Features, int, int]) -> tuple[bool, bool, bool]:
            call = asked[0].source.tool_calls[asked[1]]
            return call == answers, asked[0].id in parents, call.name == name

        best = max(self._unanswered, key=fit, default=None)
        return best if best and any(fit(best)) else None


def _gets_past(later: Result, earlier: Result) -> bool:
    """A later call takes the place of a failed read. A failed write needs another write."""
    return later.caller is not earlier.caller and (
        later.wrote or not (earlier.wrote and earlier.failed)
    )
