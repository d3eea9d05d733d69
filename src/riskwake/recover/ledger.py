"""Which calls have touched the world, and what a re-run may do about them."""

import threading
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from riskwake.model.run import Barrier, Effect
from riskwake.model.step import ToolCall
from riskwake.recover.runtime import AttemptEnded
from riskwake.recover.settings import Declaration, Recovery, Undo

Group = Literal["tools", "nodes"]


@dataclass(eq=False)
class Entry:
    """One call. It is written before the call is made, so it stands even if the call hangs."""

    group: Group
    call: ToolCall
    step_id: str
    declaration: Declaration | None
    context: str = ""
    """What else the call was given, beside its arguments."""
    done: bool = False
    """The call returned without an error. Otherwise nobody knows whether it took effect."""
    result: Any = None
    """For an undo function."""
    receipt: Any = None
    """For the adapter, to answer the same call again."""
    withdrawn: bool = False
    """Its step was rolled back, and it waits for the re-run to ask again."""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.group, self.call.signature, self.context

    def complete(self, result: Any, receipt: Any) -> None:
        self.result, self.receipt, self.done = result, receipt, True


class Ledger:
    """One for a whole run, across its attempts and pauses."""

    def __init__(self, recovery: Recovery, *, repeat_only: bool = False) -> None:
        self._declared = {"tools": dict(recovery.tools), "nodes": dict(recovery.nodes)}
        self._repeat_only = repeat_only
        self._lock = threading.Lock()
        self._entries: list[Entry] = []
        self._used_elsewhere: set[str] = set()
        self._spent: set[str] = set()
        self._standing: set[tuple[str, str, str]] = set()  # Undo calls that a rollback kept
        self._undone: Counter[tuple[str, str, str]] = Counter()
        self._effects: list[Effect] = []
        self._rolled_back = False
        self.changes: list[str] = []
        """How the world has changed since the result that a failed recovery would fall back on."""

    @property
    def clean(self) -> bool:
        """Whether nothing but `repeat` tools has been called."""
        return not self._entries

    @property
    def spent(self) -> frozenset[str]:
        """What a re-run may not call afresh, each as `group:name`."""
        return frozenset(self._spent)

    def declaration(self, group: Group, name: str) -> Declaration | None:
        if group == "nodes" and f"{group}:{name}" not in self._spent:
            return self._declared[group].get(name, "repeat")
        return self._declared[group].get(name)

    def declare(self, more: Recovery) -> None:
        """Adds declarations. They give way to ours, unless ours is `repeat`."""
        for group, declared in (("tools", more.tools), ("nodes", more.nodes)):
            for name, declaration in declared.items():
                if self._declared[group].get(name) in (None, "repeat"):
                    self._declared[group][name] = declaration

    def admit(self, group: Group, call: ToolCall, step_id: str, context: str = "") -> Entry | None:
        """Asks before a call. An entry that is already `done` answers it; None needs no record."""
        declaration = self.declaration(group, call.name)
        if declaration == "repeat":
            return None
        new = Entry(group, call, step_id, declaration, context)
        key = new.key
        with self._lock:
            for entry in self._entries:
                if entry.withdrawn and entry.key == key:
                    entry.step_id, entry.withdrawn = step_id, False
                    self._effects.append(Effect(tool=call.name, action="replayed"))
                    return entry
            if self._undone[key]:
                self._undone[key] -= 1
            elif (
                self._repeat_only or f"{group}:{call.name}" in self._spent or key in self._standing
            ):
                self._effects.append(Effect(tool=call.name, action="refused"))
                raise AttemptEnded(f"{call.name} has already run, and may not run again")
            return self._add(new)

    def witness(self, node: str, tool: str, step_id: str) -> None:
        """Notes a tool that a node ran by hand. Only the node as a whole can be guarded."""
        if self.declaration("tools", tool) != "repeat" and node not in self._declared["nodes"]:
            with self._lock:
                self._add(Entry("nodes", ToolCall(name=node), step_id, None, done=True))

    def forget(self, entry: Entry) -> None:
        """For a call that paused for a person: the runtime makes it again on resuming."""
        with self._lock:
            self._entries.remove(entry)

    def presume(self, names: Iterable[str], *, rolled_back: bool) -> None:
        """Takes over from another process, which used these (as in `spent`) before a pause."""
        with self._lock:
            for used in names:
                group, _, name = used.partition(":")
                if self._declared[group].get(name) in (None, "once"):
                    self._used_elsewhere.add(used)
            if rolled_back:
                self._rolled_back = True
                self._spent |= self._used_elsewhere

    def barriers(self) -> list[Barrier]:
        with self._lock:
            return [_barrier(e) for e in self._entries if e.declaration is None or not e.done]

    def roll_back(self, step_ids: Collection[str]) -> list[Entry]:
        """Withdraws the calls of these steps, and returns those to undo, newest first."""
        with self._lock:
            self._rolled_back = True
            self._spent |= self._used_elsewhere
            to_undo = []
            self._standing.clear()
            for entry in reversed(self._entries):
                if not isinstance(entry.declaration, Undo):
                    self._spent.add(f"{entry.group}:{entry.call.name}")
                    entry.withdrawn |= entry.step_id in step_ids
                elif entry.step_id in step_ids:
                    to_undo.append(entry)
                else:
                    self._standing.add(entry.key)
            return to_undo

    def undone(self, entry: Entry, *, success: bool) -> None:
        name = entry.call.name
        with self._lock:
            self._entries.remove(entry)
            self._undone[entry.key] += 1
            self._effects.append(Effect(tool=name, action="undone" if success else "undo_failed"))
            self.changes.append(f"{name} was undone" if success else f"undoing {name} failed")

    def orphans(self) -> list[str]:
        """The `once` tools whose calls took effect, but that the present attempt did not make."""
        with self._lock:
            return [entry.call.name for entry in self._entries if entry.withdrawn]

    def take_effects(self) -> tuple[Effect, ...]:
        """What recovery did with calls since this was last asked."""
        with self._lock:
            effects, self._effects = tuple(self._effects), []
            return effects

    def _add(self, entry: Entry) -> Entry:
        self._entries.append(entry)
        if self._rolled_back:
            self._effects.append(Effect(tool=entry.call.name, action="executed"))
            self.changes.append(f"{entry.call.name} was called")
        return entry


def _barrier(entry: Entry) -> Barrier:
    name, kind = entry.call.name, entry.group.removesuffix("s")
    if entry.declaration is not None:
        reason = f"{kind} {name} failed or did not finish, and may have taken effect"
        return Barrier(step_id=entry.step_id, name=name, reason=reason)
    return Barrier(
        step_id=entry.step_id,
        name=name,
        reason=f"tool {name} is not declared"
        if entry.group == "tools"
        else f"node {name} runs tools by itself, and is not declared",
        fix=f'Recovery({entry.group}={{"{name}": "repeat"}}) if it is safe to run again, '
        'else "once" or Undo(fn)',
    )
