"""One call in the ledger."""

import copy
import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from riskwake.model.run import Action, Barrier, Effect
from riskwake.model.step import ToolCall
from riskwake.recover.declarations import Callee, Declarations, Group, Nature
from riskwake.recover.settings import Declaration, Undo
from riskwake.util.storable import storable

Path = tuple[Callee, Callee]
"""A declared tool or node, and one that it calls."""


@storable
class Entry:
    """An adapter's view of one call in the ledger."""

    def __init__(self, *, declared: bool) -> None:
        self.declared = declared
        """If so, the declaration speaks for all the calls inside this one."""
        self.done = False
        """The call returned without an error. Otherwise nobody knows whether it took effect."""
        self.result: Any = None
        """For an undo function."""
        self.receipt: Any = None
        """For the adapter, to answer the same call again."""

    def complete(self, result: Any, receipt: Any) -> None:
        self.result, self.receipt, self.done = result, receipt, True


@dataclass(eq=False)
class Intent:
    """It is written before the call is made, so it stands even if the call hangs."""

    group: Group
    call: ToolCall
    step_id: str
    declaration: Declaration | None
    values: Hashable = None
    """Equal for two calls exactly when they were given the same."""
    nature: Nature | None = None
    unmasked: ToolCall | None = None
    """For an undo function, where `call` hides some of the arguments."""
    withdrawn: bool = False
    """Its step was rolled back, and it waits for the re-run to ask again."""
    earlier: bool = False
    """It was made before the last rollback."""
    answerable: bool = True
    within: tuple["Intent", ...] = ()
    """For a covered call, the declared calls that were running. It is part of one of them."""

    def __post_init__(self) -> None:
        self.entry = Entry(declared=self.declaration is not None)
        self.callee: Callee = self.group, self.call.name
        self.key: Hashable = self.callee, self.values

    def declared_as(self, declaration: Declaration | None) -> "Intent":
        """A copy, which the call cannot change by finishing."""
        copied = copy.copy(self)
        copied.declaration, copied.entry = declaration, copy.copy(self.entry)
        copied.entry.declared = declaration is not None
        return copied

    @property
    def paths(self) -> set[Path]:
        return {(outer.callee, self.callee) for outer in self.within}

    @cached_property
    def digest(self) -> str:
        """Equal for calls that look alike, in any process."""
        return hashlib.sha256(f"{self.group}:{self.call.signature}".encode()).hexdigest()[:32]

    @property
    def running(self) -> bool:
        return not (self.entry.done or self.earlier)

    @property
    def undoable(self) -> bool:
        return isinstance(self.declaration, Undo)

    def effect(self, action: Action) -> Effect:
        arguments = self.call.arguments if self.group == "tools" else None  # a node's is all state
        return Effect(tool=self.call.name, action=action, arguments=arguments, step_id=self.step_id)

    def barrier(self, declarations: Declarations) -> Barrier | None:
        (group, name), fix = self.callee, None
        if not self.entry.declared:
            reason, fix = declarations.missing(group, name, self.nature)
        elif not self.entry.done:
            reason = f"{group[:-1]} {name} failed or did not finish, and may have taken effect"
        elif not (self.answerable or self.undoable):
            reason = f"{group[:-1]} {name} gave an iterator, which cannot be given again"
        else:
            return None
        return Barrier(step_id=self.step_id, name=name, reason=reason, fix=fix)
