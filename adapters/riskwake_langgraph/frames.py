"""The tree of tasks that an execution ran, and which of them a rollback keeps.

A task's children fall into waves. Tasks of one wave cannot have seen each other's results, so
running one again discards only the waves after it.
"""

from __future__ import annotations

import dataclasses
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from langgraph.constants import START

from riskwake.replay.copies import Copy
from riskwake.replay.state_copy import StateCopy

Writes = list[tuple[str, Any]]

_WHILE_RUNNING = frozenset(
    (
        "above",
        "passed_on",
        "process_outputs",
        "error",
        "input",
        "invocations",
        "inputs_seen",
        "replay",
        "earlier",
        "marker",
    )
)


class Triggers:
    """What a task's children have done, indexed so that a wide fan-out is not searched."""

    def __init__(self) -> None:
        self.writers: defaultdict[str, list[tuple[Frame, int]]] = defaultdict(list)
        """For each routing channel, who wrote it and in which superstep."""
        self.senders: defaultdict[Hashable, dict[Frame, None]] = defaultdict(dict)
        """Of a `Send`: by superstep, node and the id of the argument, or None for any."""
        self.returners: defaultdict[int, dict[Frame, Any]] = defaultdict(dict)
        """By the id of what they returned, which is held so that the id is not used again."""
        self.steps_of: defaultdict[str, set[str]] = defaultdict(set)
        self.heads_of: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """Both are by the children's name."""


@dataclass(eq=False, kw_only=True)
class Frame:
    name: str = ""
    agent: str = ""
    key: tuple[Hashable, ...] = ()
    """The same for the same task in every attempt."""
    path: tuple[Any, ...] = ()
    above: weakref.ref[Frame] | None = None
    """Its parent. Weak, so that a finished run's copies are freed at once."""
    wave: int = 0
    checkpoint_id: str = ""
    steps: list[str] = field(default_factory=list)
    steps_within: set[str] = field(default_factory=set)
    """Its own and its descendants'."""
    heads: tuple[str, ...] = ()
    """The steps that led to it."""
    _tails: dict[str, None] = field(default_factory=dict)
    children: list[Frame] = field(default_factory=list)
    writes: Copy[Writes] | None = None
    passed_on: Container[str] = ()
    """The channels to which it wrote the very value that it was given."""
    handled_error: BaseException | None = None
    error: BaseException | None = None
    mutates: bool = False
    process_outputs: Callable[[Any], Any] | None = None
    """From its `TracePolicy`."""
    unsaved: bool = False
    """In a re-run it changed a subgraph's lasting state, which the next re-run does not see."""
    bound: bool = False
    """It came of its parent's own work, and so goes whenever the parent runs again."""
    tools_used: set[str] = field(default_factory=set)
    replies: set[str] = field(default_factory=set)
    """Those of its steps that are a model's."""
    has_effects: bool = False
    cached: bool = False
    """A cache holds its result from an earlier call, of whose effects the ledger knows nothing."""
    kept: bool = False
    """A rollback has kept it, so any work that it left running may go on."""
    input: Any = None
    invocations: dict[str, Hashable] = field(default_factory=dict)
    """What identifies each graph that it invoked, by namespace."""
    inputs_seen: dict[Hashable, int] = field(default_factory=dict)
    replay: Writes | None = None
    earlier: dict[Hashable, Frame] = field(default_factory=dict)
    """Children from the attempt before that this one has yet to meet."""
    marker: Hashable = None
    waves: int = 0

    def __getstate__(self) -> dict[str, Any]:
        """For a late repair: without what matters only while it runs."""
        names = (each.name for each in dataclasses.fields(self))
        return {name: getattr(self, name) for name in names if name not in _WHILE_RUNNING}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Frame(**state)))
        for child in self.children:
            child.above = weakref.ref(self)

    @cached_property
    def triggers(self) -> Triggers:
        return Triggers()

    @property
    def parent(self) -> Frame | None:
        return self.above() if self.above else None

    @property
    def tails(self) -> tuple[str, ...]:
        """The steps that its result rests on."""
        return tuple(self._tails)

    @tails.setter
    def tails(self, steps: Iterable[str]) -> None:
        self._tails = dict.fromkeys(steps)

    @property
    def replayable(self) -> bool:
        has_result = self.writes.intact if self.writes else self.handled_error is not None
        return has_result and not (self.mutates or self.unsaved)

    def keep(self, writes: Writes) -> None:
        """What it only passed on may be large, and is no work of its own to pay for."""
        copy = StateCopy(writes, None if self.name == START else self.passed_on)
        self.writes = copy if copy.faithful else None

    def wave_for(self, marker: Hashable) -> int:
        if marker != self.marker:
            self.marker, self.waves = marker, self.waves + 1
        return self.waves

    def add(self, child: Frame) -> None:
        child.above = weakref.ref(self)
        self.children.append(child)
        if child.steps:
            self.triggers.steps_of[child.name].update(child.steps)
            self.triggers.heads_of[child.name].update(dict.fromkeys(child.heads))

    def own(self, step_id: str) -> None:
        self.steps.append(step_id)
        if parent := self.parent:
            parent.triggers.steps_of[self.name].add(step_id)
        for frame in self.lineage():
            frame.steps_within.add(step_id)

    def advance(self, used: Iterable[str], made: Collection[str]) -> None:
        self._tails.update(dict.fromkeys(made))  # first, since another thread may be reading
        for step in set(used).difference(made):
            self._tails.pop(step, None)

    def lineage(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent

    def walk(self) -> Iterator[Frame]:
        yield self
        for child in self.children:
            yield from child.walk()

    def reach(self, targets: Set[str]) -> set[str]:
        """The steps lost if this task runs again in order to redo `targets`."""
        lost = set(self.steps)
        for child, fate in self._fates(targets):
            if fate == "lost":
                lost |= child.steps_within
            elif fate == "reopened":
                lost |= child.reach(targets)
        return lost

    def reopened(self, targets: Set[str]) -> Frame:
        """This task as it stands before it runs again: just the children that are kept."""
        shell = Frame(
            name=self.name,
            agent=self.agent,
            key=self.key,
            path=self.path,
            wave=self.wave,
            checkpoint_id=self.checkpoint_id,
        )
        for child, fate in self._fates(targets):
            if fate == "lost":
                continue
            if fate == "reopened":
                heir = child.reopened(targets)
            else:
                replay = child.writes.restore() if child.writes else []
                heir = dataclasses.replace(child, replay=replay, kept=False, earlier={})
            shell.add(heir)
            shell.earlier[heir.key] = heir
            shell.steps_within |= heir.steps_within
            shell.has_effects |= heir.has_effects
            shell.waves = max(shell.waves, heir.wave)
        return shell

    def spare(self, heir: Frame) -> None:
        """Marks the descendants that `heir`, this task reopened, has kept."""
        for child in self.children:
            if counterpart := heir.earlier.get(child.key):
                child.kept = counterpart.replay is not None
                child.spare(counterpart)

    def _fates(self, targets: Set[str]) -> Iterator[tuple[Frame, str]]:
        children = list(self.children)
        tainted = {
            child
            for child in children
            if child.bound or not child.replayable or not child.steps_within.isdisjoint(targets)
        }
        first = min((child.wave for child in tainted), default=self.waves)
        for child in children:
            if child.wave > first or child.bound:
                yield child, "lost"
            else:
                yield child, "reopened" if child in tainted else "kept"
