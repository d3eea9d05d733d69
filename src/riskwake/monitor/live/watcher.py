"""One watched app: opens its runs, and remembers what must outlast a call."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

from riskwake.model.events import RunEnded
from riskwake.model.recording import StoredRun
from riskwake.model.report import Report
from riskwake.model.run import Attempt, Barrier, Outcome, Run
from riskwake.model.step import Step
from riskwake.monitor.context import identity, open_captures
from riskwake.monitor.live.attempt import deferred
from riskwake.monitor.live.call import Call
from riskwake.monitor.live.follow_ups import FollowUps
from riskwake.monitor.live.late_record import LateRecord
from riskwake.monitor.live.leases import lease_keeper
from riskwake.monitor.live.reopened_call import ReopenedCall
from riskwake.monitor.live.rollbacks import Rollbacks, pauses_of
from riskwake.monitor.live.run import LiveRun
from riskwake.monitor.naming import with_names
from riskwake.monitor.profiles import Profiles
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks.fanout import Sinks
from riskwake.recover.declarations import Callee
from riskwake.risk.blend import AT_END
from riskwake.util.faults import contained, warn_once
from riskwake.util.lru import LRU
from riskwake.util.plain import as_name, as_text
from riskwake.util.sizes import approximate_size

if TYPE_CHECKING:
    from riskwake.monitor.local import Local

_RESUME_SECONDS, _POLL_SECONDS = 2.0, 0.05


class Watcher:
    def __init__(self, settings: Settings, sinks: Sinks) -> None:
        self.settings, self._sinks = settings, sinks
        self._profiles = Profiles(settings)
        self._follow_ups = FollowUps(settings.recover, sinks.store) if settings.recover else None
        self._leases = lease_keeper(settings, sinks) if settings.recover else None
        self._paused: LRU[LiveRun] = LRU(1000, max_bytes=16 * 2**20)

    @staticmethod
    def contained() -> AbstractContextManager[None]:
        """Wraps an adapter's own code outside a run: a fault in it is kept from the app."""
        return contained("adapter")

    @staticmethod
    def conversation(fallback: str) -> str:
        """The one that `riskwake.identify` names: a thread's id where the framework has none."""
        return identity.get().conversation_id or fallback

    async def ready(self) -> None:
        """Await it before `open` in async code: a process's first call waits for its profile."""
        await self._profiles.ready()

    def open(
        self,
        input: Any,
        *,
        task: Any,
        thread_id: object = None,
        resumes: Collection[str] | None = None,
        conversation_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        external_ids: Iterable[object] = (),
        wait: bool = True,
    ) -> Call:
        """Begins a call.

        With `resumes` it goes on with the thread's run that paused at one of these marks, which
        may mean waiting up to two seconds for another process to store it, if told to `wait`.
        `input` is for the user's check, and `task` is what the app was asked, in words.
        `conversation_id` is for a runtime without threads; `riskwake.identify` overrules it.
        `metadata` and `external_ids` are the framework's, to filter and to find the run by.
        """
        thread = None if thread_id is None else as_name(thread_id)
        live = self._paused.pop(thread) if thread else None
        if live is not None and live.run.pause_mark not in (resumes or ()):
            live = None  # the thread has moved on, perhaps in another process
        if live is None and resumes and thread:
            with contained("store"):
                if stored := self._paused_elsewhere(thread, resumes, wait=wait):
                    live = self._taken_over(stored, input)
        if live is None:
            live = self._new(input, task, thread, conversation_id)
            if resumes is not None:
                live.attempt.unsound = "the run began elsewhere, and its tool calls are unknown"
        live.run = with_names(live.run, metadata, external_ids)
        return self._call(Call, live, thread, pauses_of(live))

    def _reopen(
        self, run: Run, steps: Sequence[Step], input: Any, record: LateRecord, failure: Outcome
    ) -> tuple[LiveRun, Call]:
        live = LiveRun(run, input, self.settings, self._sinks, self._profiles.current(), steps)
        assert live.recoverer is not None
        assert self._leases is not None
        live.alarmed = True
        live.recoverer.ledger.take_over(record.ledger)
        own = (step.tokens_used for step in steps if step.attempt == live.attempt.number)
        live.attempt.tokens = run.attempts[-1].tokens - sum(own)  # which its check used
        self._leases.hold(run.id)
        reopened = partial(ReopenedCall, failure=failure)
        return live, self._call(reopened, live, run.conversation_id, record.pauses)

    def _call(
        self,
        kind: Callable[..., Call],
        live: LiveRun,
        thread: str | None,
        pauses: Sequence[Barrier],
    ) -> Call:
        live.run = live.run.replace(status="running", ended_ns=None, pause_mark=None)
        live.attempt.reopen()
        captures = open_captures()
        on_end = partial(self._ended, thread, captures)
        if not (self._leases and self._follow_ups):
            return kind(live, None, on_end, reported=bool(captures))
        self._leases.start()
        rollbacks = Rollbacks(live, self._leases, pauses)
        follow_up = partial(self._follow_ups.after, live, pauses)
        return kind(live, rollbacks, on_end, follow_up, reported=bool(captures))

    def _paused_elsewhere(
        self, thread: str, marks: Collection[str], *, wait: bool
    ) -> StoredRun | None:
        def look(local: "Local") -> StoredRun | None:
            runs = local.store.runs(app=self.settings.app, paused_in=thread, limit=1)
            return local.store.load(runs[0].id) if runs and runs[0].pause_mark in marks else None

        deadline = time.monotonic() + _RESUME_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            if (stored := self._sinks.store.ask(look, left)) or not wait:
                return stored
            time.sleep(_POLL_SECONDS)
        return None

    def _new(self, input: Any, task: Any, thread: str | None, fallback: str | None) -> LiveRun:
        named, prepared = identity.get(), self._profiles.current()
        if self.settings.on_alarm and not prepared.model.profile.risk.serves(
            self.settings.on_alarm
        ):
            warn_once(
                f"on_alarm does nothing until {self.settings.app} has a profile with an alarm"
            )
        conversation = thread or named.conversation_id or fallback
        run = Run(
            id=named.claim_run_id() or os.urandom(16).hex(),
            app=self.settings.app,
            task=None if task is None else as_text(task, max_items=100),
            task_id=named.task_id,
            conversation_id=conversation,
            profile_id=prepared.model.profile.id,
            profile_pinned=bool(self.settings.profile),
            attempts=(Attempt(),),
            started_ns=time.time_ns(),
        )
        return LiveRun(run, input, self.settings, self._sinks, prepared)

    def _taken_over(self, stored: StoredRun, input: Any) -> LiveRun:
        number = len(stored.run.attempts) - 1
        steps = [step for step, _ in stored.attempt(number)]
        live = LiveRun(
            stored.run, input, self.settings, self._sinks, self._profiles.current(), steps
        )
        live.alarmed = any(assessment.alarm for _, assessment in stored.steps)
        if live.recoverer:
            names = {(step.kind, step.agent) for step, _ in stored.steps}
            spellings = {name for _, agent in names for name in (agent, agent.rpartition("/")[2])}
            nodes = filter(live.recoverer.ledger.guards, spellings)
            used: list[Callee] = [("tools", agent) for kind, agent in names if kind == "tool"]
            used += [("nodes", node) for node in nodes]
            live.recoverer.ledger.presume(used, rolled_back=number > 0)
        return live

    def _ended(self, thread: str | None, captures: tuple[list[Report], ...], live: LiveRun) -> None:
        paused = live.run.status == "paused"
        if (live.prepared.model.slow or live.unlocated) and not captures and not paused:
            deferred.submit(partial(self._publish, live), _size(live))
            return
        report = self._publish(live)
        if paused and thread:
            if self.settings.check is None:
                live.input = None  # only a check would read it, and it may be large
            self._paused.put(thread, live, _size(live))
        for reports in captures:
            reports.append(report)

    def _publish(self, live: LiveRun) -> Report:
        if live.unlocated:
            with contained("locate"):
                live.locate()
        report = live.report()
        live.publish(RunEnded(report.run))
        for attempt in live.attempts.values() if report.run.status != "paused" else ():
            attempt.detach()
        if self._leases:
            self._leases.release(report.run_id)
        if (
            AT_END in live.prepared.model.profile.risk.predictors
            and not report.calibrated
            and any(step.kind == "agent" for step in report.steps)
        ):
            warn_once(
                f"a run of {report.run.app} is unlike its profile's in text, signals or model, "
                "so its risk is no probability and it cannot raise the alarm"
            )
        return report


def _size(live: LiveRun) -> int:
    return approximate_size((live.input, live.run, live.attempt.steps))
