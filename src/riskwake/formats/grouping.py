"""Sorts the spans of files into runs, of which only one at a time is in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, cast

from riskwake.engine.ordering import canonical_order
from riskwake.formats import reports
from riskwake.formats.dialects.calls import fingerprint
from riskwake.formats.dialects.observation import Observation
from riskwake.formats.foreign import assembly
from riskwake.formats.foreign.duplicates import is_same_call
from riskwake.formats.reports import Reading, Report
from riskwake.formats.spool import Spool
from riskwake.model.label import Label
from riskwake.model.recording import Recording, StoredRun
from riskwake.model.review import Review
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Step

_SECOND = 10**9
_MAX_ALIKE = 32


class RunGrouper:
    def __init__(self) -> None:
        self._spool = Spool()
        self._began: dict[str, int] = {}
        """Of each trace."""
        self._ties: set[tuple[str, ...]] = set()
        self._watched: defaultdict[str, set[int]] = defaultdict(set)
        """When each of the runs of an id began."""
        self.spans = self.children = self.stepless = 0

    def add(self, reading: Reading) -> None:
        self.spans += 1
        if isinstance(reading, Report):
            if not isinstance(reading.says, Outcome):
                self._watched[reading.run_id].add(reading.began_ns or 0)
            self._spool.add(_reports_key(reading.run_id, reading.began_ns), reading)
            return
        if not reading.is_part_of_run:
            return
        trace = reading.trace_id
        self._began[trace] = min(self._began.get(trace, reading.started_ns), reading.started_ns)
        self._spool.add(trace, reading)
        self.children += bool(reading.parent_id)
        if reading.links:
            self._ties.add(tuple(dict.fromkeys(assembly.ties(reading))))
        if reading.role == "model" and reading.parent_id:
            self._spool.add(_calls_key(reading), reading)

    def recordings(self) -> Iterator[Recording]:
        """Oldest first."""
        leader = assembly.groups(self._ties)
        traces = defaultdict(list)
        for trace in self._began:
            traces[leader.get(trace, trace)].append(trace)
        runs: list[tuple[int, str, Sequence[str]]] = [
            (*min((self._began[trace], trace) for trace in tied), tied) for tied in traces.values()
        ]
        for run_id, starts in self._watched.items():
            runs += [(began_ns, run_id, ()) for began_ns in starts - {0} or starts]
        for began_ns, run_id, tied in sorted(runs, key=lambda run: run[:2]):
            recording = self._foreign(run_id, tied) if tied else self._reported(run_id, began_ns)
            if recording and recording.steps:
                yield recording
            elif recording:
                self.stepless += 1

    def close(self) -> None:
        self._spool.close()

    def _foreign(self, run_id: str, traces: Sequence[str]) -> Recording | None:
        spans = list({span.key: span for span in reversed(self._spool.get(traces))}.values())
        if len(spans) == 1 and not spans[0].parent_id and self._is_told_elsewhere(spans[0]):
            return None
        run, steps = assembly.Assembler().assemble(run_id, spans)
        # The order needs only ids, order keys and edges, which steps have as features do.
        ordered = canonical_order({step.id: cast(Any, step) for step in steps})
        run = self._judged(run.replace(status="ended"), traces)
        return Recording(run, tuple(cast(list[Step], ordered)))

    def _is_told_elsewhere(self, call: Observation) -> bool:
        """With no span open, a second tracer's record of a model call is a trace of its own."""
        keys = [_calls_key(call), _calls_key(call, later=1)] if call.role == "model" else []
        return any(is_same_call(each, call) for each in self._spool.get(keys, _MAX_ALIKE))

    def _reported(self, run_id: str, began_ns: int) -> Recording:
        is_newest = began_ns == max(self._watched[run_id])
        keys = {_reports_key(run_id, began_ns), *([_reports_key(run_id, None)] * is_newest)}
        told = {report.key: report for report in reversed(self._spool.get(sorted(keys)))}
        ordered = sorted(told.values(), key=lambda report: report.sent_ns)
        said = [(report if is_newest else report.superseded()).says for report in ordered]
        scored = [each for each in said if isinstance(each, reports.Scored)]
        records = [each for each in said if isinstance(each, Run)]
        run = records[-1] if records else scored[0].run if scored else Run(id=run_id)
        run = self._judged(run, [run_id, *run.external_ids] if is_newest else [])
        steps = tuple((each.step, each.assessment) for each in scored)
        labels = tuple(each for each in said if isinstance(each, Label))
        review = next((each for each in said if isinstance(each, Review)), None)
        return StoredRun(run, steps, labels, review).recording()

    def _judged(self, run: Run, names: Sequence[str]) -> Run:
        given = self._spool.get(_reports_key(name, None) for name in names)
        for report in sorted(given, key=lambda report: report.sent_ns):
            if isinstance(report.says, Outcome) and reports.prevails(report.says, run.outcome):
                run = run.replace(outcome=report.says)
        return run


def _reports_key(run_id: str, began_ns: int | None) -> str:
    return f"reports {began_ns or 0} {run_id}"


def _calls_key(call: Observation, later: int = 0) -> str:
    """Shared by the calls that ended in one second with one reply."""
    said = (call.message.content or "") if call.message else ""
    return f"calls {call.ended_ns // _SECOND + later} {fingerprint(said)}"
