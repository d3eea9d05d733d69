"""Many runs at once, in bounded memory. The host owns the clock and the store."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from riskwake.engine.graph import RunGraph
from riskwake.model.assessment import Assessment
from riskwake.risk.features import Features
from riskwake.risk.scorer import RunScorer


class Expiry(NamedTuple):
    run_id: str
    assessments: list[Assessment]
    """Of the steps that had waited for a parent."""
    evicted: bool


@dataclass
class _OpenRun:
    graph: RunGraph
    touched: float


class Engine:
    """A run that is not `in` the engine is opened again with the steps that the host stored."""

    def __init__(self, *, patience: float = 10, idle: float = 600, max_runs: int = 10_000) -> None:
        self._patience, self._idle, self._max_runs = patience, idle, max_runs
        self._runs: OrderedDict[str, _OpenRun] = OrderedDict()  # least recently touched first
        self._waiting_since: dict[str, float] = {}  # oldest first

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._runs

    def __len__(self) -> int:
        return len(self._runs)

    def open(self, run_id: str, scorer: RunScorer, now: float) -> None:
        self._runs[run_id] = _OpenRun(RunGraph(scorer), now)

    def add(self, run_id: str, steps: Sequence[Features], now: float) -> list[Assessment]:
        """Returns the run's assessments that are new or have changed."""
        run = self._runs[run_id]
        run.touched = now
        self._runs.move_to_end(run_id)
        changed = run.graph.add(steps)
        if run.graph.waiting:
            self._waiting_since.setdefault(run_id, now)
        else:
            self._waiting_since.pop(run_id, None)
        return changed

    def close(self, run_id: str) -> list[Assessment]:
        """Evicts a run, and returns the assessments of the steps that still waited."""
        self._waiting_since.pop(run_id, None)
        return self._runs.pop(run_id).graph.release()

    def expire(self, now: float) -> list[Expiry]:
        """Evicts idle and surplus runs, and stops waiting for overdue parents."""
        expired = []
        while self._runs:
            run_id, run = next(iter(self._runs.items()))
            if len(self._runs) <= self._max_runs and now - run.touched < self._idle:
                break
            expired.append(Expiry(run_id, self.close(run_id), evicted=True))
        for run_id, since in list(self._waiting_since.items()):
            if now - since < self._patience:
                break
            del self._waiting_since[run_id]
            expired.append(Expiry(run_id, self._runs[run_id].graph.release(), evicted=False))
        return expired
