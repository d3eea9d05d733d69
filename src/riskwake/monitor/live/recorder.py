"""What an adapter reports an attempt's steps to, and asks permission of."""

import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import Any

from riskwake.formats.dialects import parts
from riskwake.model.assessment import Assessment
from riskwake.model.run import AgentSpec
from riskwake.model.step import Step, ToolCall
from riskwake.monitor.live.attempt import LiveAttempt
from riskwake.monitor.live.run import LiveRun
from riskwake.monitor.settings import Settings
from riskwake.recover.declarations import Group
from riskwake.recover.intent import Entry, Intent
from riskwake.recover.runtime import AttemptEnded
from riskwake.util.faults import contained
from riskwake.util.plain import as_name, as_text


class Recorder:
    """One for each attempt. Safe to call from the threads of parallel branches."""

    def __init__(self, attempt: LiveAttempt, run: LiveRun | None = None) -> None:
        """A replay in the background has no `run`: it leaves the record alone."""
        self._attempt, self._ledger, self._run = attempt, attempt.ledger, run
        self._observing = _Observing(attempt)

    @property
    def settings(self) -> Settings:
        return self._attempt.settings

    @property
    def number(self) -> int:
        """0 for the first execution."""
        return self._attempt.number

    @property
    def steps(self) -> Sequence[Step]:
        """Those so far. In a re-run they begin with the kept ones."""
        return self._attempt.steps

    @property
    def recovers(self) -> bool:
        """If not, no fork will be asked for, and nothing need be copied."""
        return self._ledger is not None

    @property
    def active(self) -> bool:
        """Until the call ends, a rollback may come, so the ledger must hear even of stragglers."""
        return self._attempt.active

    @property
    def ended(self) -> str | None:
        """Why the attempt was cut short, if it was. An adapter may set it."""
        return self._attempt.ended

    @ended.setter
    def ended(self, reason: str | None) -> None:
        self._attempt.ended = reason

    @property
    def unsound(self) -> str | None:
        """Why the record cannot be trusted for a rollback, if it cannot. An adapter may set it."""
        return self._attempt.unsound

    @unsound.setter
    def unsound(self, reason: str | None) -> None:
        self._attempt.unsound = reason

    @staticmethod
    def new_id() -> str:
        # A generator is quicker, but can repeat after a fork. This call also lets other threads
        # run, so a wide fan-out's tasks do not pile up in LangGraph's wait, which is quadratic.
        return os.urandom(8).hex()

    def observing(self) -> "_Observing":
        """Wraps an adapter's own code: a fault is kept from the app, and rules out a rollback."""
        return self._observing

    def draft(self, agent: str, content: Any, **fields: Any) -> Step:
        """A step that is not yet recorded. `fields` are those of `Step`; text is cut to fit."""
        now = time.time_ns()
        if fields.get("input") is not None:
            fields["input"] = as_text(fields["input"])
        if parts.are_parts(content):  # as an MCP tool returns: read as in a span or an import
            content = parts.result_text(content)
        return Step(
            **{"id": self.new_id(), "started_ns": now, **fields},
            order=0,
            agent=as_name(agent),
            content=None if content is None else as_text(content),
            attempt=self.number,
            ended_ns=now,
        )

    def record(self, draft: Step) -> Step:
        return self._attempt.record(draft)

    def describe(self, agent: str, read: Callable[[], AgentSpec]) -> None:
        """Keeps an agent's instructions and tools. `read` is called once a run for each agent."""
        if self._run is not None:
            self._run.describe(as_name(agent), read)

    def assessments(self) -> Sequence[Assessment]:
        """The scores of `steps`. Asking puts the scoring on the app's path."""
        return self._attempt.assessments()

    def correction_for(self, agent: str, prompt: Iterable[str] | None = None) -> str | None:
        """The text to add to this agent's model call. Asking counts as delivering it.

        Give the prompt's texts, so that it quotes nothing which the app has filtered out of them.
        """
        correction = self._attempt.correction_for(agent)
        if correction and prompt is not None and self._run:
            return self._run.screen(correction, agent, prompt)
        return correction

    def proceed(self, *, quiet: bool = False) -> None:
        """Call before any new work; raises AttemptEnded. `quiet`: nothing else is in flight."""
        self._attempt.proceed(quiet)

    def guards(self, node: str) -> bool:
        """Whether this node has effects of its own, and so must be admitted like a tool."""
        return self._ledger is not None and self._ledger.guards(node)

    def admit(
        self,
        group: Group,
        call: ToolCall,
        step_id: str,
        context: str = "",
        *,
        covered: bool = False,
    ) -> Entry | None:
        """Call before a tool or node runs; raises AttemptEnded if it must not.

        An entry that is already `done` answers the call, and None needs no record. `context` is
        what else the call is given, beside its arguments. `covered`: it is made inside a call
        whose entry is `declared`.
        """
        declared = self._ledger.declarations.of(group, call.name) if self._ledger else None
        values = call.signature, context
        return self._admit(Intent(group, call, step_id, declared, values), covered)

    def _admit(self, intent: Intent, covered: bool) -> Entry | None:
        self.proceed()
        if self._ledger is None:
            return None
        with self._attempt.gate:
            if self.ended is not None:
                raise AttemptEnded(self.ended)
            try:
                if covered:
                    self._ledger.admit_covered(intent, self._asker)
                    return None
                return self._ledger.admit(intent, self._asker)
            except AttemptEnded as refusal:
                self.ended = str(refusal)  # the app may swallow the exception, but not this
                raise

    def _asker(self, call: ToolCall) -> str | None:
        """The step that asked for the call, or else the latest."""
        latest_first = self.steps[::-1]
        askers = (s for s in latest_first if call.id and any(c.id == call.id for c in s.tool_calls))
        step = next(askers, None) or next(iter(latest_first), None)
        return step.id if step else None

    def witness(self, node: str, tool: str, step_id: str) -> None:
        """Notes a tool that a node ran by hand. Only the node as a whole can be guarded."""
        if self._ledger is not None:
            self._ledger.witness(node, tool, step_id)

    def forget(self, entry: Entry) -> None:
        """For a call that paused for a person: the runtime makes it again on resuming."""
        if self._ledger is not None:
            self._ledger.forget(entry)

    def changed(self, what: str) -> None:
        """Notes an effect that is no call, such as asking a person. Give no text of the app's.

        After one in a re-run, a failed recovery raises instead of returning the original result.
        """
        if self._ledger is not None:
            self._ledger.changed(what)

    def spent(self) -> str | None:
        """What a re-run may not call afresh. Save it with a paused state, for `presume`."""
        spent = self._ledger and self._ledger.spent()
        return json.dumps(spent) if spent else None

    def presume(self, spent: str) -> None:
        """After resuming in another process, forbids the calls that `spent()` listed before."""
        if self._ledger is not None:
            self._ledger.presume_spent(json.loads(spent))


class _Observing(contained):
    __slots__ = ("_attempt",)

    def __init__(self, attempt: LiveAttempt) -> None:
        super().__init__("adapter")
        self._attempt = attempt

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        self._attempt.unsound = "a fault in riskwake left the record of the run incomplete"
        return super().__exit__(kind, error, trace)
