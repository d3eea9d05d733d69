"""Puts runs from files into the store. They are past, so nobody is alerted."""

from collections import Counter
from collections.abc import Iterable, Iterator

from riskwake.engine.graph import assess
from riskwake.model.assessment import Assessment
from riskwake.model.recording import Recording, StoredRun
from riskwake.model.run import Attempt, Outcome, Run
from riskwake.model.step import Step
from riskwake.pipeline.intake.profile_cache import ProfileCache
from riskwake.store.store import Store

_STEPS_PER_TRANSACTION = 2000


def _gist(recording: Recording) -> object:
    """An export may hold more or fewer of a run's steps than the store, but they begin alike."""
    return recording.run.task, [(step.id, step.content) for step in recording.steps[:1]]


class History:
    def __init__(self, store: Store) -> None:
        self._store, self._profiles = store, ProfileCache(store.profiles)
        self._active = self._profiles.active()
        self.counts: Counter[str] = Counter()
        """Of runs that were `added`, `known`, `different` from the stored one, or `judged`."""

    def add(self, recordings: Iterable[Recording]) -> Iterator[Recording]:
        """Passes them on. A run that is stored stays as it is, but may gain its outcome."""
        waiting: dict[str, StoredRun] = {}
        steps = 0
        for recording in recordings:
            if stored := waiting.get(recording.run.id) or self._store.load(recording.run.id):
                self._compare(recording, stored)
            else:
                waiting[recording.run.id] = self._scored(recording)
                steps += len(recording.steps) + 1
            if steps >= _STEPS_PER_TRANSACTION:
                self._write(list(waiting.values()))
                waiting, steps = {}, 0
            yield recording
        self._write(list(waiting.values()))

    def judge(self, run: Run, outcome: Outcome) -> None:
        """A person's word stands."""
        known = run.outcome
        if known is None or (known.source != "feedback" and known != outcome):
            self._store.give_feedback(run.id, outcome)
            self.counts["judged"] += 1

    def _compare(self, recording: Recording, stored: StoredRun) -> None:
        outcome = recording.run.outcome
        same = _gist(stored.recording()) == _gist(recording)
        self.counts["known" if same else "different"] += 1
        if same and outcome and outcome.source == "file":
            self.judge(stored.run, outcome)

    def _scored(self, recording: Recording) -> StoredRun:
        run, steps = recording.run, recording.steps
        model = self._profiles.get(self._active.get(run.app)).model
        pairs: tuple[tuple[Step, Assessment], ...]
        pairs = tuple(zip(steps, assess(model, run.task, steps), strict=True))
        tokens = sum(step.tokens_used for step in steps)
        attempt = Attempt(
            outcome=run.outcome, review=recording.review, steps_run=len(steps), tokens=tokens
        )
        run = run.replace(
            profile_id=model.profile.id,
            status="ended",
            attempts=(attempt,),
            standing=0,
            risk=pairs[-1][1].run_risk if pairs else None,
        )
        if recording.success is False and steps:
            suspects = self._profiles.locate(StoredRun(run, pairs), 0)
            run = run.replace(attempts=(attempt.replace(suspects=suspects),))
        return StoredRun(run, pairs, recording.labels)

    def _write(self, added: list[StoredRun]) -> None:
        self._store.write(
            [each.run for each in added],
            [(each.run.id, *pair) for each in added for pair in each.steps],
            [(each.run.id, label) for each in added for label in each.labels],
        )
        self.counts["added"] += len(added)
