"""What recovery does once a call has returned: replays, a shadow trial, and a late record."""

from collections.abc import Sequence

from riskwake.model.run import Barrier
from riskwake.monitor.live.labelling import label_by_replay, replay_obstacle
from riskwake.monitor.live.late_record import keep_record
from riskwake.monitor.live.results import Result
from riskwake.monitor.live.run import LiveRun
from riskwake.monitor.live.shadow import try_recovery
from riskwake.monitor.sinks.storage import StoreSink
from riskwake.recover.calling import Caller
from riskwake.recover.replay import Sampler
from riskwake.recover.settings import Recovery, Replay
from riskwake.util.faults import warn_once


class FollowUps:
    def __init__(self, recovery: Recovery, store: StoreSink) -> None:
        self._late, self._store = recovery.late, store
        self._replays = Sampler(recovery.replay) if recovery.replay else None
        self._trials = Sampler(Replay(share=recovery.shadow)) if recovery.shadow else None

    def after(
        self,
        live: LiveRun,
        pauses: Sequence[Barrier],
        results: Sequence[Result],
        standing: Result,
        caller: Caller,
    ) -> None:
        first = results[0]
        if self._late and live.run.status == "ended":
            keep_record(live, standing, pauses, self._store)
        if live.late or not (first.failed and first.whole):
            return
        if self._replays:
            if obstacle := replay_obstacle(live, first.execution, resumed=bool(pauses)):
                warn_once(f"a failed run of {live.run.app} cannot be replayed: {obstacle}")
            elif self._replays.admit():
                caller.spawn(label_by_replay(live, first.execution, self._replays, caller))
        planned = live.run.attempts[-1].rollback
        if self._trials and planned and planned.decision == "dry_run":
            if not first.execution.replayable:
                warn_once(f"{live.run.app} has no shadow recovery: its state cannot be copied")
            elif self._trials.admit():
                caller.spawn(try_recovery(live, first, pauses, self._trials, caller))
