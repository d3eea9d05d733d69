"""The record of one run while it happens: its attempts, and the events that they give rise to."""

import dataclasses
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from riskwake.locate.locator import Locator
from riskwake.model.assessment import Assessment
from riskwake.model.events import AlarmRaised, AttentionNeeded, Event, RolledBack, StepScored
from riskwake.model.report import Report
from riskwake.model.run import AgentSpec, Attempt, Effect, Outcome, Run, Status
from riskwake.model.step import Step
from riskwake.model.suspects import DEFAULT_ALPHA
from riskwake.model.usage import by_model
from riskwake.monitor.live.attempt import LiveAttempt
from riskwake.monitor.privacy import Privacy
from riskwake.monitor.profiles import Prepared
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks.fanout import Sinks
from riskwake.recover.filtered import without_filtered
from riskwake.recover.recoverer import Recoverer
from riskwake.review.step_scores import scorer_of
from riskwake.util.faults import contained, log

_MAX_DESCRIBED_AGENTS = 32


class LiveRun:
    def __init__(
        self,
        run: Run,
        input: Any,
        settings: Settings,
        sinks: Sinks | None,
        prepared: Prepared,
        earlier_steps: Sequence[Step] = (),
    ) -> None:
        """Without `sinks`, nobody hears of it."""
        self.run, self.input = run, input
        self.settings, self._sinks, self.prepared = settings, sinks, prepared
        self.recoverer = Recoverer(settings.recover, contained) if settings.recover else None
        self.alarmed = False
        self.at_stake: tuple[Effect, ...] = ()
        """What the rollback that is about to begin would undo or withdraw."""
        self.must_end: Callable[[bool], str | None] | None = None
        self._guests_privacy: frozenset[Privacy] = frozenset()
        self._described = {spec.agent for spec in run.agents}
        self._lock = threading.Lock()
        self.attempts: dict[int, LiveAttempt] = {}
        self.attempt = self._new_attempt(len(run.attempts) - 1, earlier_steps)

    @property
    def late(self) -> bool:
        """`riskwake.repair` has reopened it."""
        return self.run.reopened is not None

    def amend(self, number: int | None = None, **changes: Any) -> None:
        """Changes an attempt's record; by default the present one's."""
        number = self.attempt.number if number is None else number
        with self._lock:
            attempts = list(self.run.attempts)
            attempts[number] = attempts[number].replace(**changes)
            self.run = self.run.replace(attempts=tuple(attempts))

    def describe(self, agent: str, read: Callable[[], AgentSpec]) -> None:
        with self._lock:
            if agent not in self._described and len(self._described) < _MAX_DESCRIBED_AGENTS:
                self.run = self.run.replace(agents=(*self.run.agents, read().replace(agent=agent)))
                self._described.add(agent)

    def end_attempt(self, outcome: Outcome | None) -> None:
        attempt, before = self.attempt, self.run.attempts[-1]
        attempt.close()
        own = [step for step in attempt.steps if step.attempt == attempt.number]
        judging = attempt.tokens - sum(step.tokens_used for step in attempt.steps[attempt.kept :])
        self.amend(
            outcome=outcome,
            corrected=tuple({**dict.fromkeys(before.corrected), **+attempt.corrected}),
            undelivered=tuple({**dict.fromkeys(before.undelivered), **attempt.undelivered}),
            effects=before.effects + (attempt.ledger.take_effects() if attempt.ledger else ()),
            steps_run=len(own),
            tokens=sum(step.tokens_used for step in own) + judging,
            usage=by_model(own),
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
        if scorer := self.settings.scorer or scorer_of(self.run.attempts[-1].review):
            locator = Locator(self.prepared.model.profile, scorer=scorer)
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
        self, base: int, redo: Collection[str], correction: str | None, agents: Collection[str]
    ) -> None:
        """Begins an attempt with all the steps of the attempt `base` but these."""
        withdrawn = self.attempt
        kept = [step for step in self.attempts[base].steps if step.id not in redo]
        attempt = Attempt(
            number=withdrawn.number + 1,
            kept=tuple(step.id for step in kept),
            late=self.late,
            forked_from=None if base == withdrawn.number else base,
        )
        self.run = self.run.replace(attempts=(*self.run.attempts, attempt))
        self.attempt = self._new_attempt(attempt.number, kept, correction, agents)
        self.publish(RolledBack(self.run))

    def unseen_copy(self, settings: Settings) -> "LiveRun":
        """Of a run that has ended at its last attempt, to go on with where nobody hears of it."""
        copy = LiveRun(self.run, self.input, settings, None, self.prepared, self.attempt.steps)
        copy._guests_privacy, copy.attempt.unsound = self._guests_privacy, self.attempt.unsound
        if copy.recoverer and self.recoverer:
            copy.recoverer.ledger.declarations = self.recoverer.ledger.declarations
        return copy

    def update(self, **changes: Any) -> None:
        with self._lock:
            self.run = self.run.replace(**changes)

    def release(self) -> None:
        for attempt in self.attempts.values():
            attempt.active = False

    def host(self, guest: Settings) -> None:
        if self.recoverer and guest.recover:
            self.recoverer.ledger.declarations.add(guest.recover)
        self._guests_privacy |= {Privacy.of(guest)}

    @property
    def privacies(self) -> tuple[Privacy, ...]:
        return (*self._guests_privacy, Privacy.of(self.settings))

    def screen(self, correction: str, agent: str, prompt: Iterable[str]) -> str:
        steps = (step for attempt in list(self.attempts.values()) for step in attempt.steps)
        return without_filtered(correction, agent, prompt, self.run, steps)

    def publish(self, event: Event) -> None:
        if self._sinks:
            self._sinks.publish(self._to_send(event))

    def record(self) -> None:
        """Sends the run as it stands to the store and the server, with no event for hooks."""
        if self._sinks:
            self._sinks.record(self._to_send(Event(self.run)))

    def _to_send(self, event: Event) -> Event:
        recoverer = self.recoverer if event.run.status == "running" else None
        if pending := recoverer and (self.at_stake or recoverer.ledger.pending()):
            event = dataclasses.replace(event, run=event.run.replace(pending_effects=pending))
        for privacy in self._guests_privacy:  # reasons and effects may quote a guest, as steps do
            event = privacy.event(event)
        return event

    def repeats(self, number: int) -> bool:
        """Whether the present attempt said and asked for just what that one did."""
        now, then = (
            [(s.agent, s.content, [call.signature for call in s.tool_calls]) for s in each.steps]
            for each in (self.attempt, self.attempts[number])
        )
        return now == then

    def tokens_since(self, number: int) -> int:
        return sum(attempt.tokens for n, attempt in self.attempts.items() if n > number)

    def call_attention(self, message: str) -> None:
        """The message must hold no text of the app's, since it is logged."""
        if self._sinks:
            log.error("run %s: %s", self.run.id, message)
        self.publish(AttentionNeeded(self.run, message))

    def settle(self, status: Status, standing: int) -> None:
        self.run = self.run.replace(
            status=status,
            standing=standing,
            pause_mark=self.run.pause_mark if status == "paused" else None,
            outcome=self.run.attempts[standing].outcome,
            ended_ns=time.time_ns(),
        )

    def report(self, number: int | None = None) -> Report:
        """With the steps of this attempt; by default those of the one that stands."""
        run = self.run
        if number is not None:
            run = run.replace(standing=number, outcome=run.attempts[number].outcome)
        attempt = self.attempts[run.standing]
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
        self.attempts[number] = LiveAttempt(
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
        return self.attempts[number]

    def _scored(self, step: Step, assessment: Assessment) -> None:
        self.publish(StepScored(self.run, step, assessment))
        if assessment.alarm and not self.alarmed:
            self.alarmed = True
            self.publish(AlarmRaised(self.run.replace(risk=assessment.run_risk), assessment))
