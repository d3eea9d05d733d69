"""One attempt in progress: its steps, their scores, and whether it may go on."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from riskwake.engine.graph import RunGraph
from riskwake.model.assessment import Assessment
from riskwake.model.limits import MAX_STEPS
from riskwake.model.step import Step
from riskwake.monitor.settings import Settings
from riskwake.recover.calling import Caller
from riskwake.recover.ledger import Ledger
from riskwake.recover.runtime import AttemptEnded
from riskwake.risk.scorer import RiskModel
from riskwake.util.background import Jobs
from riskwake.util.faults import contained, warn_once

deferred = Jobs("scoring", linger=0.2)
_FEW_STEPS, _LITTLE_TEXT = 16, 20_000  # scoring them takes a few milliseconds


class LiveAttempt:
    """Safe to call from the threads of parallel branches. An adapter sees it as a `Recorder`."""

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
        self.corrected: Counter[str] = Counter()
        """How many of each agent's model calls received the correction."""
        self.undelivered: dict[str, None] = {}
        self.ended: str | None = None
        self.unsound: str | None = None
        self.active = True
        self.gate = threading.RLock()
        """Held while a rollback becomes final, so that no call slips past the decision."""
        self._model, self._task = model, task
        self._correction, self._to_correct = correction, to_correct
        self._on_scored, self._must_end = on_scored, must_end
        self._graph: RunGraph | None = None
        self._closed = self._scheduled = False
        self._scored = 0
        self._lock, self._scoring = threading.Lock(), threading.RLock()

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
            self._scored = len(graph)
            return graph.assessments

    async def catch_up(self, caller: Caller, *, reported: bool) -> None:
        """Scores off the event loop what would hold it for long once the attempt is over."""
        waiting = self.steps[self._scored :]
        text = sum(len(step.content or "") for step in waiting)
        text += 0 if self._graph else len(self._task or "")
        is_much = len(waiting) > _FEW_STEPS or text > _LITTLE_TEXT
        # A slow model that nobody waits for is left to finish in the background.
        if (reported and waiting) if self._model.slow else is_much:
            with contained("scoring"):
                await caller.offload(self.assessments)

    def preview(self, draft: Step) -> tuple[float, float]:
        """The `local` risk that the step would get, and its RUPA score, which breaks ties."""
        with self._scoring:
            self.assessments()
            assert self._graph is not None
            (features,) = self._model.features([draft])
            return self._graph.preview(features, "local"), self._graph.preview(features, "rupa")

    def correction_for(self, agent: str) -> str | None:
        if self._correction is None or agent not in self._to_correct:
            return None
        self.corrected[agent] += 1
        return self._correction

    def not_delivered(self, agent: str, what: str, reason: str) -> None:
        """A model call went without the correction, or gave no such signal."""
        if what == "correction":
            self.corrected[agent] -= 1
        self.undelivered[f"{agent}: no {what}, since {reason}"] = None

    def redoes(self, agent: str) -> bool:
        """Whether the agent's earlier reply was rejected. A replay suspects every agent."""
        return self.number > 0 and (agent in self._to_correct or not self._to_correct)

    def proceed(self, quiet: bool) -> None:
        if self.ended is None and self._must_end and not self._closed:
            with contained("recovery"):
                if reason := self._must_end(quiet):
                    self.ended = reason
        if self.ended is not None:
            raise AttemptEnded(self.ended)

    def withdraw(self) -> None:
        """Work that it left running can no longer touch the world, even after the call."""
        with self.gate:
            self.ended = self.ended or "the attempt was withdrawn"

    def close(self) -> None:
        """Steps that stragglers report after this are dropped."""
        with self._lock:
            self._closed = True

    def detach(self) -> None:
        """From its run, which is over. The two are then freed at once, and not by the collector."""
        self._must_end = None
        if self._scored == len(self.steps):
            self._on_scored = None

    def reopen(self) -> None:
        self._closed, self.active = False, True
