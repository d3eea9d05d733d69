"""The record of one run while it happens: its attempts, and the events that they give rise to."""

import dataclasses
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from riskwake.locate.locator import Locator
from riskwake.model.assessment import Assessment
from riskwake.model.events import AlarmRaised, AttentionNeeded, Event, RolledBack, StepScored
from riskwake.model.report import Report
from riskwake.model.run import AgentSpec, Attempt, Outcome, Run, Status
from riskwake.model.step import Step
from riskwake.model.suspects import DEFAULT_ALPHA
from riskwake.monitor.live.attempt import LiveAttempt
from riskwake.monitor.privacy import Privacy
from riskwake.monitor.profiles import Prepared
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks.fanout import Sinks
from riskwake.recover.recoverer import Recoverer
from riskwake.util.faults import contained, log

_MAX_DESCRIBED_AGENTS = 32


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
        self.settings, self._sinks, self.prepared = settings, sinks, prepared
        self.recoverer = Recoverer(settings.recover, contained) if settings.recover else None
        self.alarmed = False
        self.must_end: Callable[[bool], str | None] | None = None
        self._guests_privacy: frozenset[Privacy] = frozenset()
        self._lock = threading.Lock()
        self._attempts: dict[int, LiveAttempt] = {}
        self.attempt = self._new_attempt(len(run.attempts) - 1, earlier_steps)

    def amend(self, number: int | None = None, **changes: Any) -> None:
        """Changes an attempt's record; by default the present one's."""
        number = self.attempt.number if number is None else number
        with self._lock:
            attempts = list(self.run.attempts)
            attempts[number] = attempts[number].replace(**changes)
            self.run = self.run.replace(attempts=tuple(attempts))

    def describe(self, agent: str, read: Callable[[], AgentSpec]) -> None:
        with self._lock:
            known = self.run.agents
            if len(known) < _MAX_DESCRIBED_AGENTS and all(spec.agent != agent for spec in known):
                self.run = self.run.replace(agents=(*known, read().replace(agent=agent)))

    def end_attempt(self, outcome: Outcome | None) -> None:
        attempt, before = self.attempt, self.run.attempts[-1]
        attempt.close()
        own = [step for step in attempt.steps if step.attempt == attempt.number]
        self.amend(
            outcome=outcome,
            corrected=tuple({**dict.fromkeys(before.corrected), **attempt.corrected}),
            effects=before.effects + (attempt.ledger.take_effects() if attempt.ledger else ()),
            steps_run=len(own),
            tokens=sum(step.tokens_used for step in own),
        )

    @property
    def unlocated(self) -> bool:
        last = self.run.attempts[-1]
        return last.outcome is not None and not last.outcome.success and last.suspects is None

    def locate(self) -> None:
        """Finds the present attempt's suspects. With a judge as the scorer, this takes seconds."""
        attempt, recovery = self.attempt, self.settings.recover
        outcome = self.run.attempts[-1].outcome
        midway = outcome is None or outcome.source in ("alarm", "ledger")
        locator = self.prepared.locator
        if self.settings.scorer is not None:
            locator = Locator(self.prepared.model.profile, scorer=self.settings.scorer)
        suspects = locator.locate(
            self.run.replace(status="running" if midway else "ended"),
            attempt.steps,
            attempt.assessments(),
            recovery.alpha if recovery else DEFAULT_ALPHA,
        )
        if midway:
            suspects = suspects.replace(reason="the attempt was cut short")
        self.amend(suspects=suspects)

    def roll_back(
        self, redo: Collection[str], correction: str | None, agents: Collection[str]
    ) -> None:
        withdrawn = self.attempt
        kept = [step for step in withdrawn.steps if step.id not in redo]
        attempt = Attempt(number=withdrawn.number + 1, kept=tuple(step.id for step in kept))
        self.run = self.run.replace(attempts=(*self.run.attempts, attempt))
        self.attempt = self._new_attempt(attempt.number, kept, correction, agents)
        self.attempt.carried = withdrawn.carried
        self.publish(RolledBack(self.run))

    def release(self) -> None:
        for attempt in self._attempts.values():
            attempt.active = False

    def host(self, guest: Settings) -> None:
        if self.recoverer and guest.recover:
            self.recoverer.ledger.declare(guest.recover)
        self._guests_privacy |= {Privacy.of(guest)}

    def publish(self, event: Event) -> None:
        """Reasons, corrections and refused calls may quote a guest, as its steps do."""
        for privacy in self._guests_privacy:
            event = dataclasses.replace(event, run=privacy.run(event.run))
        self._sinks.publish(event)

    def tokens_since(self, number: int) -> int:
        return sum(attempt.tokens for n, attempt in self._attempts.items() if n > number)

    def call_attention(self, message: str) -> None:
        """The message must hold no text of the app's, since it is logged."""
        log.error("run %s: %s", self.run.id, message)
        self.publish(AttentionNeeded(self.run, message))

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
        attempt = self._attempts[run.standing]
        scores: tuple[Assessment, ...] = ()
        with contained("scoring"):
            self.attempt.assessments()  # so that no step is published after its run has ended
            scores = tuple(attempt.assessments())
        run = run.replace(risk=scores[-1].run_risk if scores else None)
        return Report(run, scores, tuple(attempt.steps[: len(scores)]))

    def _new_attempt(
        self,
        number: int,
        kept: Sequence[Step],
        correction: str | None = None,
        agents: Collection[str] = (),
    ) -> LiveAttempt:
        self._attempts[number] = LiveAttempt(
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
        return self._attempts[number]

    def _scored(self, step: Step, assessment: Assessment) -> None:
        for privacy in self._guests_privacy:
            step = privacy.step(step)
        self.publish(StepScored(self.run, step, assessment))
        if assessment.alarm and not self.alarmed:
            self.alarmed = True
            self.publish(AlarmRaised(self.run.replace(risk=assessment.run_risk), assessment))
