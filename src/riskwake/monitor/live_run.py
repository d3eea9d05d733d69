"""The record of one run while it happens: its attempts, and the events that they give rise to."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from riskwake.locate.locator import DEFAULT_ALPHA, Locator
from riskwake.model.assessment import Assessment
from riskwake.model.events import AlarmRaised, AttentionNeeded, RolledBack, StepScored
from riskwake.model.report import Report
from riskwake.model.run import Attempt, Outcome, Run, Status
from riskwake.model.step import Step
from riskwake.monitor.faults import contained, log
from riskwake.monitor.privacy import Privacy
from riskwake.monitor.profiles import Prepared
from riskwake.monitor.recorder import Recorder
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks import Sinks
from riskwake.recover.recoverer import Recoverer


class LiveRun:
    def __init__(
        self,
        run: Run,
        input: Any,
        settings: Settings,
        sinks: Sinks,
        prepared: Prepared,
        earlier_steps: Sequence[Step] = (),
    ) -> None:
        self.run, self.input = run, input
        self.settings, self.sinks, self.prepared = settings, sinks, prepared
        self.recoverer = Recoverer(settings.recover, contained) if settings.recover else None
        self.alarmed = False
        self.must_end: Callable[[bool], str | None] | None = None
        self._guests_privacy: frozenset[Privacy] = frozenset()
        self._lock = threading.Lock()
        self._recorders: dict[int, Recorder] = {}
        self.recorder = self._new_recorder(len(run.attempts) - 1, earlier_steps)

    def amend(self, number: int | None = None, **changes: Any) -> None:
        """Changes an attempt's record; by default the present one's."""
        number = self.recorder.number if number is None else number
        with self._lock:
            attempts = list(self.run.attempts)
            attempts[number] = attempts[number].replace(**changes)
            self.run = self.run.replace(attempts=tuple(attempts))

    def end_attempt(self, outcome: Outcome | None) -> None:
        recorder, attempt = self.recorder, self.run.attempts[-1]
        recorder.close()
        own = [step for step in recorder.steps if step.attempt == recorder.number]
        self.amend(
            outcome=outcome,
            corrected=tuple({**dict.fromkeys(attempt.corrected), **recorder.corrected}),
            effects=attempt.effects + (recorder.ledger.take_effects() if recorder.ledger else ()),
            steps_run=len(own),
            tokens=sum(step.tokens_used for step in own),
        )

    @property
    def unlocated(self) -> bool:
        last = self.run.attempts[-1]
        return last.outcome is not None and not last.outcome.success and last.suspects is None

    def locate(self) -> None:
        """Finds the present attempt's suspects. With a judge as the scorer, this takes seconds."""
        recorder, recovery = self.recorder, self.settings.recover
        outcome = self.run.attempts[-1].outcome
        midway = outcome is None or outcome.source in ("alarm", "ledger")
        locator = self.prepared.locator
        if self.settings.scorer is not None:
            locator = Locator(self.prepared.model.profile, scorer=self.settings.scorer)
        suspects = locator.locate(
            self.run.replace(status="running" if midway else "ended"),
            recorder.steps,
            recorder.assessments(),
            recovery.alpha if recovery else DEFAULT_ALPHA,
        )
        self.amend(suspects=suspects)

    def roll_back(
        self, redo: Collection[str], correction: str | None, agents: Collection[str]
    ) -> None:
        withdrawn = self.recorder
        kept = [step for step in withdrawn.steps if step.id not in redo]
        attempt = Attempt(number=withdrawn.number + 1, kept=tuple(step.id for step in kept))
        self.run = self.run.replace(attempts=(*self.run.attempts, attempt))
        self.recorder = self._new_recorder(attempt.number, kept, correction, agents)
        self.recorder.carried = withdrawn.carried
        self.sinks.publish(RolledBack(self.run))

    def release(self) -> None:
        for recorder in self._recorders.values():
            recorder.active = False

    def mark_pause(self, mark: str) -> None:
        """Names the state that the app stopped in, so that only a call from there resumes it."""
        self.run = self.run.replace(pause_mark=mark)

    def host(self, guest: Settings) -> None:
        """A watched app runs inside this one. Its declarations and its privacy hold too."""
        if self.recoverer and guest.recover:
            self.recoverer.ledger.declare(guest.recover)
        self._guests_privacy |= {guest.privacy}

    def tokens_since(self, number: int) -> int:
        return sum(recorder.tokens for n, recorder in self._recorders.items() if n > number)

    def call_attention(self, message: str) -> None:
        """The message must hold no text of the app's, since it is logged."""
        log.error("run %s: %s", self.run.id, message)
        self.sinks.publish(AttentionNeeded(self.run, message))

    def settle(self, status: Status, standing: int) -> None:
        self.run = self.run.replace(
            status=status,
            standing=standing,
            outcome=self.run.attempts[standing].outcome,
            ended_ns=time.time_ns(),
        )

    def report(self, number: int | None = None) -> Report:
        """With the steps of this attempt; by default those of the one that stands."""
        run = self.run if number is None else self.run.replace(standing=number)
        recorder = self._recorders[run.standing]
        scores: tuple[Assessment, ...] = ()
        with contained("scoring"):
            self.recorder.assessments()  # so that no step is published after its run has ended
            scores = tuple(recorder.assessments())
        run = run.replace(risk=scores[-1].run_risk if scores else None)
        return Report(run, scores, tuple(recorder.steps[: len(scores)]))

    def _new_recorder(
        self,
        number: int,
        kept: Sequence[Step],
        correction: str | None = None,
        agents: Collection[str] = (),
    ) -> Recorder:
        self._recorders[number] = Recorder(
            self.settings,
            self.prepared.model,
            self.run.task,
            ledger=self.recoverer.ledger if self.recoverer else None,
            number=number,
            kept=kept,
            correction=correction,
            to_correct=agents,
            on_scored=self._scored,
            must_end=lambda quiet: self.must_end(quiet) if self.must_end else None,
        )
        return self._recorders[number]

    def _scored(self, step: Step, assessment: Assessment) -> None:
        for privacy in self._guests_privacy:
            step = privacy.step(step)
        self.sinks.publish(StepScored(self.run, step, assessment))
        if assessment.alarm and not self.alarmed:
            self.alarmed = True
            self.sinks.publish(AlarmRaised(self.run.replace(risk=assessment.run_risk), assessment))
