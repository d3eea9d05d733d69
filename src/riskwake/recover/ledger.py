"""Which calls have touched the world, and what a re-run may do about them."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, Literal, NamedTuple

from riskwake.model.run import Barrier, Effect
from riskwake.model.step import ToolCall
from riskwake.recover.declarations import Callee, Declarations, Group
from riskwake.recover.intent import Entry, Intent, Path
from riskwake.recover.runtime import AttemptEnded
from riskwake.recover.settings import Declaration, Recovery

Asker = Callable[[ToolCall], str | None]
UndoResult = Literal["undone", "undo_failed", "undo_interrupted"]


class LedgerState(NamedTuple):
    """A ledger between attempts. It holds no declaration, since those may be functions."""

    intents: list[Intent]
    covered: list[Intent]
    used_elsewhere: set[Callee]
    standing_elsewhere: set[str]


class Ledger:
    """One for a whole run, across its attempts and pauses."""

    def __init__(self, recovery: Recovery, *, repeat_only: bool = False) -> None:
        self.declarations = Declarations(recovery)
        self._repeat_only = repeat_only
        self._lock = threading.Lock()
        self._intents: list[Intent] = []
        self._covered: list[Intent] = []
        self._known_paths: set[Path] = set()  # as of the last rollback
        self._used_elsewhere: set[Callee] = set()
        self._spent: set[Callee] = set()
        self._standing: set[Hashable] = set()  # keys and digests of the Undo calls that were kept
        self._standing_elsewhere: set[str] = set()
        self._undone: list[Intent] = []
        self._undoing: list[Intent] = []
        self._withdrawn_from: dict[Intent, str] = {}  # by the last rollback, with each one's step
        self._refused: Callee | None = None
        self._effects: list[Effect] = []
        self._changes: list[Effect | str] = []
        self._changes_before_rollback = 0
        self._rolled_back = self._committed = False

    @property
    def called(self) -> list[str]:
        """All that has been called and not undone, but for `repeat` tools."""
        with self._lock:
            return sorted({intent.call.name for intent in self._intents})

    @property
    def changes(self) -> list[Effect | str]:
        """How the world has changed since the result that a failed recovery would fall back on."""
        return list(self._changes)

    def state(self) -> LedgerState:
        with self._lock:
            intents, covered = _copies(self._intents, self._covered, lambda intent: None)
            return LedgerState(
                intents, covered, {*self._used_elsewhere}, {*self._standing_elsewhere}
            )

    def take_over(self, state: LedgerState, *, shadow: bool = False) -> None:
        """A `shadow` undoes nothing and makes no call with effects, but answers those it knows."""

        def declaration(intent: Intent) -> Declaration | None:
            declared = self.declarations.of(*intent.callee, intent.nature)
            return "once" if shadow and declared else declared

        self._repeat_only = shadow
        self._intents, self._covered = _copies(state.intents, state.covered, declaration)
        self._used_elsewhere = {*state.used_elsewhere}
        self._standing_elsewhere = {*state.standing_elsewhere}

    def accept_changes(self) -> None:
        """There is now a result to fall back on that tells of them."""
        with self._lock:
            self._changes, self._changes_before_rollback = [], 0

    def commit(self) -> bool:
        """Whether this re-run has changed the world, and so must be saved as it goes."""
        with self._lock:
            self._committed |= len(self._changes) > self._changes_before_rollback
            return self._committed and not self._repeat_only

    def guards(self, node: str) -> bool:
        declaration = self.declarations.of("nodes", node)
        return ("nodes", node) in self._spent if declaration is None else declaration != "repeat"

    def admit(self, new: Intent, asker: Asker) -> Entry | None:
        """`asker` gives the step to name if the call is refused."""
        if self._is_free(new):
            return None
        with self._lock:
            for intent in self._intents:
                if intent.withdrawn and intent.key == new.key:
                    intent.step_id, intent.withdrawn = new.step_id, False
                    self._effects.append(intent.effect("replayed"))
                    return intent.entry
            if not self._replaces_undone(new) and (self._repeat_only or self._repeats(new)):
                raise self._refusal(new, asker)
            self._add(new)
            return new.entry

    def admit_covered(self, new: Intent, asker: Asker) -> None:
        """A call inside a declared one has no entry, yet must not be made once on each path."""
        if self._is_free(new):
            return
        with self._lock:
            new.within = tuple(i for i in self._intents if i.entry.declared and i.running)
            # An undeclared helper, such as one that sends requests, may serve many declared tools.
            helper = not new.entry.declared and all(i.callee != new.callee for i in self._intents)
            if self._repeats(new) and not (helper or new.paths & self._known_paths):
                raise self._refusal(new, asker)
            self._covered.append(new)

    def witness(self, node: str, tool: str, step_id: str) -> None:
        declared = self.declarations.of
        if declared("tools", tool) != "repeat" and declared("nodes", node) is None:
            with self._lock:
                self._add(Intent("nodes", ToolCall(name=node), step_id, None))

    def changed(self, what: str) -> None:
        if self._rolled_back:
            with self._lock:
                self._changes.append(what)

    def forget(self, entry: Entry) -> None:
        with self._lock:
            self._intents = [intent for intent in self._intents if intent.entry is not entry]

    def reject(self, step_id: str) -> None:
        """The call was turned away before the tool's code ran, so it is no effect."""

        def others(records: Iterable[Any]) -> list[Any]:
            return [record for record in records if getattr(record, "step_id", None) != step_id]

        with self._lock:
            self._intents, self._covered = others(self._intents), others(self._covered)
            self._effects = others(self._effects)
            if not self._committed:  # or the app's saved state has already moved on
                self._changes = others(self._changes)

    def cannot_answer(self, entry: Entry) -> None:
        """The call's result can be read only once."""
        with self._lock:
            for intent in self._intents:
                intent.answerable &= intent.entry is not entry

    def spent(self) -> list[str]:
        """What a re-run may not call afresh, in the form that `presume_spent` reads."""
        with self._lock:
            calls = (f"call:{key}" for key in self._standing if isinstance(key, str))
            return sorted([*map(":".join, self._spent), *calls])

    def presume_spent(self, spent: Iterable[str]) -> None:
        parts = [item.partition(":")[::2] for item in spent]
        self._standing_elsewhere |= {name for group, name in parts if group == "call"}
        self._standing |= self._standing_elsewhere
        groups: tuple[Group, ...] = ("tools", "nodes")
        used = [(group, name) for group in groups for kind, name in parts if kind == group]
        self.presume(used, rolled_back=True)

    def presume(self, used: Iterable[Callee], *, rolled_back: bool) -> None:
        """Notes calls of which there is no record, such as another process's before a pause."""
        with self._lock:
            for group, name in used:
                if self.declarations.of(group, name) in (None, "once"):
                    self._used_elsewhere.add((group, name))
            if rolled_back:
                self._rolled_back = True
                self._spent |= self._used_elsewhere

    def barriers(self) -> list[Barrier]:
        with self._lock:
            found = (intent.barrier(self.declarations) for intent in self._intents)
            return [barrier for barrier in found if barrier]

    def at_stake(self, step_ids: Collection[str]) -> tuple[Effect, ...]:
        """What a person must hear of, if a rollback of these steps is begun and never finished."""
        with self._lock:
            return tuple(
                intent.effect("undo_interrupted" if intent.undoable else "orphaned")
                for intent in self._intents
                if intent.withdrawn or intent.step_id in step_ids
            )

    def roll_back(self, step_ids: Collection[str]) -> list[Intent]:
        """Withdraws the calls of these steps, and returns those to undo, newest first."""
        with self._lock:
            self._rolled_back, self._committed, self._refused = True, False, None
            self._changes_before_rollback = len(self._changes)
            lost = [intent for intent in self._intents if intent.step_id in step_ids]
            self._undoing = [intent for intent in reversed(lost) if intent.undoable]
            self._withdrawn_from = {i: i.step_id for i in lost if not i.undoable}
            for intent in self._intents:
                intent.earlier = True
                intent.withdrawn |= intent in self._withdrawn_from
            self._known_paths = {path for intent in self._covered for path in intent.paths}
            gone = set(self._undoing)  # an undo takes back the calls inside, too
            self._covered = [i for i in self._covered if not (i.within and gone >= set(i.within))]
            kept = [intent for intent in (*self._intents, *self._covered) if intent not in gone]
            self._standing = {key for i in kept if i.undoable for key in (i.key, i.digest)}
            self._standing |= self._standing_elsewhere
            self._spent |= {i.callee for i in kept if not i.undoable} | self._used_elsewhere
            return list(self._undoing)

    def undone(self, intent: Intent, result: UndoResult) -> None:
        with self._lock:
            self._intents.remove(intent)
            self._undoing = self._undoing[1:] if result == "undone" else []
            self._undone.append(intent)
            self._note(intent.effect(result))

    def cause_of_refusal(self) -> list[Barrier]:
        """The withdrawn calls that a refused one could not replace, at their earlier steps.

        Empty once the world has changed, since the attempt before is then no longer true.
        """
        with self._lock:
            if self._refused is None or len(self._changes) > self._changes_before_rollback:
                return []
            waiting = [intent for intent in self._withdrawn_from if intent.withdrawn]
            return [
                Barrier(
                    step_id=intent.step_id,
                    name=intent.call.name,
                    reason=f"{intent.call.name} took effect, and a re-run asked for another call",
                )
                for intent in [i for i in waiting if i.callee == self._refused] or waiting
            ]

    def reinstate(self) -> None:
        """Takes back the last rollback, after which nothing has changed the world."""
        with self._lock:
            for intent, step_id in self._withdrawn_from.items():
                intent.step_id, intent.withdrawn = step_id, False

    def orphans(self) -> list[Effect]:
        """The `once` calls that took effect, but that the present attempt did not make."""
        with self._lock:
            return [intent.effect("orphaned") for intent in self._intents if intent.withdrawn]

    def pending(self) -> tuple[Effect, ...]:
        """The effects that would be on record if the process ended now."""
        with self._lock:
            begun = [*self._effects, *(i.effect("undo_interrupted") for i in self._undoing)]
        return (*begun, *self.orphans())

    def take_effects(self) -> tuple[Effect, ...]:
        """What recovery did with calls since this was last asked."""
        with self._lock:
            effects, self._effects = tuple(self._effects), []
            return effects

    def _is_free(self, intent: Intent) -> bool:
        if intent.group == "nodes":
            return not self.guards(intent.call.name)
        return intent.declaration == "repeat"

    def _repeats(self, new: Intent) -> bool:
        # A call that only looks like one that stands may be the same: when in doubt, refuse.
        return new.callee in self._spent or not self._standing.isdisjoint((new.key, new.digest))

    def _replaces_undone(self, new: Intent) -> bool:
        found = [intent for intent in self._undone if intent.key == new.key]
        if not found and new.key not in self._standing:
            found = [intent for intent in self._undone if intent.digest == new.digest]
        if found:
            self._undone.remove(found[0])
        return bool(found)

    def _refusal(self, intent: Intent, asker: Asker) -> AttemptEnded:
        self._refused = intent.callee
        self._effects.append(intent.effect("refused").replace(step_id=asker(intent.call)))
        return AttemptEnded(f"{intent.call.name} has already run, and may not run again")

    def _add(self, intent: Intent) -> None:
        self._intents.append(intent)
        if self._rolled_back:
            self._note(intent.effect("executed"))

    def _note(self, effect: Effect) -> None:
        self._effects.append(effect)
        self._changes.append(effect)


def _copies(
    intents: list[Intent],
    covered: list[Intent],
    declaration: Callable[[Intent], Declaration | None],
) -> tuple[list[Intent], list[Intent]]:
    outer = (each for intent in covered for each in intent.within)
    copies = {i: i.declared_as(declaration(i)) for i in (*intents, *covered, *outer)}
    for copied in copies.values():
        copied.within = tuple(copies[each] for each in copied.within)
    return [copies[intent] for intent in intents], [copies[intent] for intent in covered]
