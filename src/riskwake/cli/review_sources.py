"""The runs that `riskwake review` reads, and where their reviews go."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from riskwake.cli.options import other_apps, recordings_in
from riskwake.model.errors import InputError
from riskwake.model.recording import Recording
from riskwake.model.review import Review
from riskwake.model.run import Run
from riskwake.model.step import Step
from riskwake.review.selection import drawn

if TYPE_CHECKING:
    from riskwake.store.store import Store


class Item(NamedTuple):
    key: str
    """Its `custom_id` in a batch: the run's id, with a number if several runs have that id."""
    run: Run
    steps: tuple[Step, ...]


class FileRuns:
    def __init__(self, files: list[Path], share: float) -> None:
        self.recordings = list(recordings_in(files, "Reading"))
        self.reviewed = False
        self._places: dict[str, int] = {}
        copies: Counter[str] = Counter()
        for place, recording in enumerate(self.recordings):
            key = run_id = recording.run.id
            while key in self._places:
                copies[run_id] += 1
                key = f"{run_id}#{copies[run_id] + 1}"
            if drawn(run_id, share):
                self._places[key] = place

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Item]:
        for key, place in self._places.items():
            yield Item(key, self.recordings[place].run, self.recordings[place].steps)

    def keep(self, item: Item, review: Review) -> None:
        before = self.recordings[self._places[item.key]]
        run = before.run
        if run.outcome and run.outcome.source == "review":  # an earlier review's
            run = run.replace(outcome=None)
        self.recordings[self._places[item.key]] = Recording(run, item.steps, before.labels, review)
        self.reviewed = True

    def finish(self) -> None:
        pass


class StoredRuns:
    """Those that have ended and have no review, newest first. So a second command resumes."""

    def __init__(self, store: "Store", app: str, share: float) -> None:
        from riskwake.pipeline.intake.profile_cache import ProfileCache

        self._store, self._profiles = store, ProfileCache(store.profiles)
        if not (ended := [run for run in store.runs(app=app) if run.status == "ended"]):
            raise InputError(f"the store has no run of {app} that ended{other_apps(store, app)}")
        sample = {run.id: run for run in ended if drawn(run.id, share)}
        known = store.reviews.of(sample)
        self._ids = [run_id for run_id in sample if run_id not in known]
        self._by_risk = [(sample[i], each) for i, each in known.items() if each.selection == "risk"]

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[Item]:
        for stored in filter(None, map(self._store.load, self._ids)):
            steps = tuple(step for step, _ in stored.attempt(stored.run.standing))
            yield Item(stored.run.id, stored.run, steps)

    def keep(self, item: Item, review: Review) -> None:
        self._keep(item.run, review)

    def finish(self) -> None:
        """The sample would lack its riskiest runs, unless their reviews now count as drawn."""
        for run, review in self._by_risk:
            self._keep(run, review.replace(selection="uniform"))

    def _keep(self, run: Run, review: Review) -> None:
        from riskwake.pipeline.reviews import store_without_alert

        store_without_alert(self._store, self._profiles, run, review)
