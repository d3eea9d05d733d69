"""What taking spans in reads and writes, all in one transaction."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from riskwake.model.assessment import Assessment
from riskwake.model.base import Record
from riskwake.model.label import Label
from riskwake.model.review import Review, Selection
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Step
from riskwake.store import lookup, profiles, reused_ids, review_rows, rows
from riskwake.store.database import among, delete_among, execute_each, lock, select_among, upsert
from riskwake.store.outbox import Posting
from riskwake.store.schema import arrivals, feedback, labels, runs, spans, steps, traces

_WRITE_PROGRESS = upsert(arrivals, "waiting", "watched", "touched_ns", "body")
_WRITE_TRACE = upsert(traces, "run_id")
_WRITE_SPAN = upsert(spans)


class Progress(Record):
    """How far a run that comes as spans has got."""

    spans: int = 0
    """Foreign ones. A watched run has none."""
    behind: bool = False
    """Whether some of them are stored, and not yet in its steps."""
    steps_announced: int = 0
    announced: frozenset[str] = frozenset()
    """What metrics and alerts have been told of, so that they hear of nothing twice."""
    located: bool = False
    """Whether its suspects were found here, and so must follow its steps."""
    revision: int = 0
    """Changes with the run's spans, so that a copy in memory can be known to be current."""
    latest_step: tuple[int, int] = (0, 0)
    """The attempt and index of the step that a watched run's risk is from."""
    reported_ns: int = 0
    """When a watching process sent the record of the run that is stored."""
    began_ns: int | None = None
    """When a watched run began, for as long as only its steps have said so."""


@dataclass
class RunState:
    """All that is known of one run, but for its steps. Changed in place, then saved."""

    run_id: str
    run: Run | None = None
    """Without the feedback applied. None until it has a step or a record."""
    feedback: Outcome | None = None
    review: Review | None = None
    progress: Progress = field(default_factory=Progress)
    waiting: bool = False
    """Whether more spans are expected, so that silence ends it."""
    touched_ns: int = 0

    @property
    def tracked(self) -> bool:
        """Whether anything has been taken in for it before."""
        return self.touched_ns > 0


class Arrivals:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self.outbox = Posting(connection)

    def claim(self, run_ids: Collection[str], trace_ids: Collection[str]) -> dict[str, str]:
        """Locks these runs, and these traces' runs. Returns the run of each trace that has one."""
        owners = self._owners(trace_ids)
        while True:
            lock(self._connection, {*run_ids, *trace_ids, *owners.values()})
            # Whoever held a lock may have joined two runs meanwhile.
            before, owners = owners, self._owners(trace_ids)
            if owners == before:
                return owners

    def resolve(self, names: Collection[str]) -> dict[str, str]:
        """The run that each trace, external id or thread means, where there is one."""
        return lookup.judged(self._connection, names)

    def adopt_feedback(self, states: Mapping[str, RunState]) -> None:
        """Gives these runs any feedback that came before them, and takes what a repair answered."""
        stated = [state.run for state in states.values() if state.run]
        for run_id, outcome in rows.adopt_feedback(self._connection, stated).items():
            states[run_id].feedback = outcome
        for run_id in rows.drop_answered_feedback(self._connection, stated):
            states[run_id].feedback = None

    def active_profiles(self) -> dict[str, str]:
        return profiles.active(self._connection)

    def run_states(self, run_ids: Collection[str]) -> dict[str, RunState]:
        found = {run_id: RunState(run_id) for run_id in run_ids}
        connection = self._connection
        for run_id, body in select_among(connection, runs.c.id, found, runs.c.body):
            found[run_id].run = rows.read_run(body)
        for run_id, body in select_among(connection, feedback.c.run_id, found, feedback.c.body):
            found[run_id].feedback = Outcome.model_validate_json(body)
        for run_id, review in rows.read_reviews(connection, found).items():
            found[run_id].review = review
        columns = arrivals.c.waiting, arrivals.c.touched_ns, arrivals.c.body
        for run_id, waiting, touched_ns, body in select_among(
            connection, arrivals.c.run_id, found, *columns
        ):
            found[run_id].waiting, found[run_id].touched_ns = bool(waiting), touched_ns
            found[run_id].progress = Progress.model_validate_json(body)
        return found

    def save(self, states: Collection[RunState]) -> None:
        rows.write_runs(self._connection, [each.run for each in states if each.run])
        progress = [
            {
                "run_id": each.run_id,
                "waiting": each.waiting,
                "watched": not each.progress.spans,
                "touched_ns": time.time_ns(),
                "body": each.progress.model_dump_json(exclude_defaults=True),
            }
            for each in states
        ]
        execute_each(self._connection, _WRITE_PROGRESS, progress)

    def known_spans(self, run_id: str, span_ids: Collection[str]) -> set[str]:
        query = sa.select(spans.c.id).where(spans.c.run_id == run_id)
        parts = among(spans.c.id, span_ids)
        return {known for part in parts for known in self._connection.scalars(query.where(part))}

    def span_bodies(self, run_ids: Collection[str]) -> dict[str, list[str]]:
        found = defaultdict(list)
        for run_id, body in select_among(self._connection, spans.c.run_id, run_ids, spans.c.body):
            if body is not None:
                found[run_id].append(body)
        return found

    def add_spans(self, added: Iterable[tuple[str, str, str | None]]) -> None:
        """Each is a run's id, the span's, and its body."""
        listed = [{"run_id": run_id, "id": key, "body": body} for run_id, key, body in added]
        execute_each(self._connection, _WRITE_SPAN, listed)

    def assign_traces(self, owners: Mapping[str, str]) -> None:
        listed = [{"id": trace_id, "run_id": run_id} for trace_id, run_id in owners.items()]
        execute_each(self._connection, _WRITE_TRACE, listed)

    def absorb(self, run_id: str, others: Collection[str]) -> None:
        """Moves the other runs' spans, traces and labels to this one, and deletes the rest."""
        for part in among(spans.c.run_id, others):  # reports are not foreign spans
            self._connection.execute(spans.delete().where(part, spans.c.body.is_(None)))
        for table in (spans, traces, labels):
            for part in among(table.c.run_id, others):
                self._connection.execute(table.update().where(part).values(run_id=run_id))
        rows.delete_runs(self._connection, others)

    def set_aside(self, state: RunState) -> RunState:
        """Frees the state for a later run of its id, and returns that of the earlier."""
        assert state.run is not None
        moved = reused_ids.set_aside(self._connection, state.run)
        earlier = replace(state, run_id=moved.id, run=moved)
        state.run = state.feedback = state.review = None
        state.progress = Progress()
        return earlier

    def steps(self, run_id: str) -> tuple[tuple[Step, Assessment], ...]:
        return rows.read_steps(self._connection, run_id)

    def write_steps(self, scored: Sequence[tuple[str, Step, Assessment]]) -> None:
        rows.write_steps(self._connection, scored)

    def delete_steps(self, run_ids: Collection[str]) -> None:
        delete_among(self._connection, steps.c.run_id, run_ids)

    def write_label(self, run_id: str, label: Label) -> None:
        rows.write_labels(self._connection, [(run_id, label)])

    def write_feedback(self, run_id: str, outcome: Outcome, given_ns: int = 0) -> None:
        rows.write_feedback(self._connection, run_id, outcome, given_ns)

    def write_review(self, state: RunState, review: Review) -> None:
        review_rows.write(self._connection, state.run or Run(id=state.run_id), review)
        state.review = review

    def enqueue_review(self, run: Run, selection: Selection, due_ns: int) -> None:
        review_rows.enqueue(self._connection, run, selection, due_ns)

    def _owners(self, trace_ids: Collection[str]) -> dict[str, str]:
        return dict(select_among(self._connection, traces.c.id, trace_ids, traces.c.run_id))
