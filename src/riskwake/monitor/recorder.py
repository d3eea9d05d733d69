"""One attempt in progress: what an adapter reports to, and asks permission of."""

import os
import threading
import time
from collections.abc import Callable, Collection, Sequence
from types import TracebackType
from typing import Any

from riskwake.engine.graph import RunGraph
from riskwake.model.assessment import Assessment
from riskwake.model.limits import MAX_STEPS
from riskwake.model.step import Step, ToolCall
from riskwake.monitor.background import Jobs
from riskwake.monitor.faults import contained, warn_once
from riskwake.monitor.plain import as_name, as_text
from riskwake.monitor.settings import Settings
from riskwake.recover.ledger import Entry, Group, Ledger
from riskwake.recover.runtime import AttemptEnded
from riskwake.risk.scorer import RiskModel

deferred = Jobs("scoring", linger=0.05)


class Recorder:
    """Safe to call from the threads of parallel branches."""

    def __init__(
        self,
        settings: Settings,
        model: RiskModel,
        task: str | None,
        *,
        ledger: Ledger | None,
        number: int = 0,
        kept: Sequence[Step] = (),
        correction: str | None = None,
        to_correct: Collection[str] = (),
        on_scored: Callable[[Step, Assessment], None] | None = None,
        must_end: Callable[[bool], str | None] | None = None,
    ) -> None:
        self.settings, self.ledger, self.number = settings, ledger, number
        self.steps = list(kept)
        self.kept = len(kept)
        self.tokens = 0
        self.carried = 0.0
        """The conversation's risk so far, which the steps without parents inherit."""
        self.corrected: dict[str, None] = {}
        self.ended: str | None = None
        """Why riskwake cut the attempt short, if it did."""
        self.unsound: str | None = None
        """Why the record cannot be trusted for a rollback, if it cannot."""
        self.active = True
        """Until the call ends, a rollback may come, so the ledger must hear even of stragglers."""
        self.gate = threading.Lock()
        """Held while a rollback becomes final, so that no call slips past the decision."""
        self._model, self._task = model, task
        self._correction, self._to_correct = correction, to_correct
        self._on_scored, self._must_end = on_scored, must_end
        self._graph: RunGraph | None = None
        self._closed = self._scheduled = False
        self._lock, self._scoring = threading.Lock(), threading.RLock()

    @staticmethod
    def new_id() -> str:
        return os.urandom(8).hex()

    def observing(self) -> "_Observing":
        """Wraps an adapter's own code: a fault is kept from the app, and rules out a rollback."""
        return _Observing(self)

    def draft(self, agent: str, content: Any, **fields: Any) -> Step:
        """A step that is not yet recorded. `fields` are those of `Step`; text is cut to fit."""
        now = time.time_ns()
        if fields.get("input") is not None:
            fields["input"] = as_text(fields["input"])
        return Step(
            **{"id": self.new_id(), "started_ns": now, **fields},
            order=0,
            agent=as_name(agent),
            content=None if content is None else as_text(content),
            carried=0.0 if fields.get("edges") else self.carried,
            attempt=self.number,
            ended_ns=now,
        )

    def record(self, draft: Step) -> Step:
        with self._lock:
            if self._closed:
                return draft
            if len(self.steps) >= MAX_STEPS:
                self.unsound = f"the run has more than {MAX_STEPS:,} steps"
                warn_once(f"{self.unsound}; the rest are not recorded")
                return draft
            step = draft.replace(order=self.steps[-1].order + 1 if self.steps else 0)
            self.steps.append(step)
            self.tokens += step.tokens_used
        # Off the app's path, and far cheaper in batches, unless the next step must wait for it.
        if isinstance(self.settings.on_alarm, str) and not self._model.slow:
            self.assessments()
        elif not self._scheduled:
            self._scheduled = True
            deferred.submit(self.assessments)
        return step

    def assessments(self) -> list[Assessment]:
        """Scores whatever is not yet scored. The list is the engine's own: do not change it."""
        with self._scoring:
            if self._graph is None:
                self._graph = RunGraph(self._model.begin(self._task))
            graph = self._graph
            start, self._scheduled = len(graph), False
            if fresh := self.steps[start:]:
                graph.add(self._model.features(fresh))
                graph.release()  # a parent that is not here yet was discarded, or is unknown
            if self._on_scored:
                for index in range(max(start, self.kept), start + len(fresh)):
                    self._on_scored(self.steps[index], graph.assessments[index])
            return graph.assessments

    def preview(self, draft: Step) -> tuple[float, float]:
        """The `local` risk that the step would get, and its RUPA score, which breaks ties."""
        with self._scoring:
            self.assessments()
            assert self._graph is not None
            (features,) = self._model.features([draft])
            return self._graph.preview(features, "local"), self._graph.preview(features, "rupa")

    def correction_for(self, agent: str) -> str | None:
        """The text to add to this agent's model call. Asking counts as delivering it."""
        if self._correction is None or agent not in self._to_correct:
            return None
        self.corrected[agent] = None
        return self._correction

    def proceed(self, *, quiet: bool = False) -> None:
        """Call before any new work; raises AttemptEnded. `quiet`: nothing else is in flight."""
        if self.ended is None and self._must_end and not self._closed:
            with contained("recovery"):
                if reason := self._must_end(quiet):
                    self.ended = reason
        if self.ended is not None:
            raise AttemptEnded(self.ended)

    def admit(self, group: Group, call: ToolCall, step_id: str, context: str = "") -> Entry | None:
        """Call before a tool or node runs; raises AttemptEnded. See `Ledger.admit`."""
        self.proceed()
        if self.ledger is None:
            return None
        with self.gate:
            if self.ended is not None:
                raise AttemptEnded(self.ended)
            try:
                return self.ledger.admit(group, call, step_id, context)
            except AttemptEnded as refusal:
                self.ended = str(refusal)  # the app may swallow the exception, but not this
                raise

    def close(self) -> None:
        """Steps that stragglers report after this are dropped."""
        with self._lock:
            self._closed = True

    def reopen(self) -> None:
        self._closed, self.active = False, True


class _Observing(contained):
    __slots__ = ("_recorder",)

    def __init__(self, recorder: Recorder) -> None:
        super().__init__("adapter")
        self._recorder = recorder

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if isinstance(error, Exception):
            self._recorder.unsound = "a fault in riskwake left the record of the run incomplete"
        return super().__exit__(kind, error, trace)
