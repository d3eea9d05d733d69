"""One call of a tool, or of a declared node, under the ledger. Every adapter's calls pass here."""

import time
from collections.abc import Callable
from typing import Any

from riskwake.model.step import Step, ToolCall
from riskwake.monitor.live.recorder import Recorder
from riskwake.recover.declarations import Group, Nature
from riskwake.recover.intent import Intent
from riskwake.recover.settings import Declaration
from riskwake.replay.copies import Copy
from riskwake.replay.value_key import ValueKey
from riskwake.util.plain import plain, shown

__all__ = ["GuardedCall", "Nature", "declaration", "must_save"]


class GuardedCall:
    """Made just before the call. Raises AttemptEnded if the call must not be made.

    If it is `answered`, hand back its `receipt` and do not run the tool. Otherwise run it, in a
    scope that is covered if this `covers`, and say how it went. A call of which nothing is said
    may have taken effect.

    Args:
        arguments: As the tool gets them. They are shown, and compared by their real values.
        own: Takes the call's step id at once, so that a call that never ends is a barrier.
        covered: It is made inside a call that `covers`.
        hidden: What else the tool is given, which is compared and not shown.
        nature: What the adapter can tell of the tool, for where the app has not declared it.
        normalise: Replaces any part of these values that differs each time, such as an id.
    """

    def __init__(
        self,
        recorder: Recorder,
        name: str,
        arguments: Any,
        *,
        own: Callable[[str], object],
        covered: bool = False,
        group: Group = "tools",
        call_id: str | None = None,
        hidden: Any = None,
        nature: Nature | None = None,
        normalise: Callable[[Any], Any] | None = None,
    ) -> None:
        self._recorder, self._started_ns = recorder, time.time_ns()
        self.step_id = recorder.new_id()
        self.call = ToolCall(name=str(name))
        with recorder.observing():
            self.call = ToolCall(name=name, arguments=shown(arguments), id=call_id)
        declared, values = declaration(recorder, name, group, nature), None
        if declared not in (None, "repeat"):
            values = ValueKey((arguments, hidden), normalise)
        intent = Intent(group, self.call, self.step_id, declared, values, nature)
        if intent.undoable:
            with recorder.observing():
                intent.unmasked = self.call.replace(arguments=plain(arguments))
        own(self.step_id)
        self._entry = entry = recorder._admit(intent, covered)
        self.has_effects = entry is not None
        self.covers = covered or (entry is not None and entry.declared)
        self.answered = entry is not None and entry.done

    @property
    def receipt(self) -> Any:
        """What the earlier call left with `succeeded`: each time a fresh copy."""
        assert self._entry is not None
        receipt = self._entry.receipt
        return receipt.restore() if isinstance(receipt, Copy) else receipt

    def succeeded(self, result: Any, receipt: Any = None, *, copy: bool = True) -> None:
        """`result` is for an undo function, and answers the call again if no `receipt` does."""
        entry, ledger = self._entry, self._recorder._ledger
        if entry is None or ledger is None or entry.done:
            return
        kept = Copy(result)
        answer = kept if receipt is None else Copy(receipt) if copy else receipt
        if not kept.faithful or (isinstance(answer, Copy) and not answer.faithful):
            ledger.cannot_answer(entry)
        entry.complete(kept.restore(), answer)

    def rejected(self) -> None:
        """The framework turned it away before the tool's code ran."""
        if self._recorder._ledger is not None and not self.answered:
            self._recorder._ledger.reject(self.step_id)

    def paused(self) -> None:
        """It stopped for a person, and the framework will make it again."""
        if self._entry is not None:
            self._recorder.forget(self._entry)

    def draft(self, content: Any, error: str | None = None, **fields: Any) -> Step:
        """The step for its result, or for the text and type of its error."""
        return self._recorder.draft(
            self.call.name,
            "" if content is None else content,
            id=self.step_id,
            kind="tool",
            answers=self.call,
            error=error,
            started_ns=self._started_ns,
            **fields,
        )


def declaration(
    recorder: Recorder, name: str, group: Group = "tools", nature: Nature | None = None
) -> Declaration | None:
    ledger = recorder._ledger
    return None if ledger is None else ledger.declarations.of(group, name, nature)


def must_save(recorder: Recorder) -> bool:
    """Whether this re-run has changed the world, and must now be as durable as the bare app."""
    return recorder._ledger is not None and recorder._ledger.commit()
