"""Takes in foreign spans: finds their runs, assembles each, and scores what has changed."""

import math
import secrets
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from riskwake.engine.engine import Engine
from riskwake.formats.dialects.observation import Observation
from riskwake.formats.foreign import assembly
from riskwake.model.assessment import Assessment
from riskwake.model.events import AlarmRaised
from riskwake.model.run import AgentSpec, Attempt, Run
from riskwake.model.step import Step
from riskwake.pipeline.intake.batch import Batch, first_time
from riskwake.pipeline.intake.profile_cache import ProfileCache
from riskwake.store.arrivals import Progress, RunState

MAX_SPANS_PER_RUN = 100_000
_MAX_CACHED_SPANS = 50_000
LONG_RUN_SPANS = 200
_TRICKLE = 0.05


@dataclass
class _Group:
    """Spans of one batch that are of one run."""

    spans: list[Observation] = field(default_factory=list)
    traces: set[str] = field(default_factory=set)
    runs: set[str] = field(default_factory=set)
    """Those that are stored. If there are several, the spans have tied them together."""


@dataclass
class _Open:
    """A run's spans in memory, so that its next ones need no reading of the rest."""

    spans: dict[str, Observation]
    revision: int = 0
    assembler: assembly.Assembler = field(default_factory=assembly.Assembler)
    specs: dict[AgentSpec, str] = field(init=False)
    """The key of the span that holds each."""
    asked_ns: float = math.inf
    """When the earliest span that is known to have a task began."""

    def __post_init__(self) -> None:
        self.specs = {span.spec: key for key, span in self.spans.items() if span.spec}

    def add(self, span: Observation) -> Observation:
        """Every model call repeats its agent's instructions and its task, which are kept once."""
        if span.task and span.role == "model" and span.parent_id:
            if span.started_ns > self.asked_ns:
                span.task = None
            self.asked_ns = min(self.asked_ns, span.started_ns)
        if span.spec and (holder := self.specs.setdefault(span.spec, span.key)) != span.key:
            span = span.replace(spec=None, spec_from=holder)
        self.spans[span.key] = span
        return span


@dataclass
class _Writes:
    spans: list[tuple[str, str, str | None]] = field(default_factory=list)
    traces: dict[str, str] = field(default_factory=dict)
    rescored: list[str] = field(default_factory=list)
    steps: list[tuple[str, Step, Assessment]] = field(default_factory=list)


class ForeignRuns:
    def __init__(self, profiles: ProfileCache) -> None:
        self._profiles = profiles
        self._open: OrderedDict[str, _Open] = OrderedDict()
        self._cached_spans = 0
        self._engine = Engine()
        self.behind: set[str] = set()
        """The runs that want `catch_up`."""

    def take(self, batch: Batch, spans: Sequence[Observation]) -> None:
        groups = _groups(spans, batch.owners)
        states = batch.store.run_states({name for g in groups for name in g.traces | g.runs})
        opened = self._opened(batch, {run_id: states[run_id] for g in groups for run_id in g.runs})
        writes, due = _Writes(), []
        for group in groups:
            members = [states[name] for name in sorted(group.traces | group.runs)]
            if any(each.run and not each.progress.spans for each in members):
                continue  # a watching process reports a run of this id itself
            held = _joined([opened[run_id] for run_id in group.runs])
            fresh = _add_fresh(batch, held, group.spans)
            if not fresh:
                continue
            state = _merge(batch, states[assembly.run_id_of(held.spans.values())], members)
            if group.runs != {state.run_id}:
                for run_id in (state.run_id, *group.runs):
                    self._engine.evict(run_id)
            writes.traces |= dict.fromkeys(group.traces, state.run_id)
            writes.spans += [(state.run_id, span.key, span.to_json()) for span in fresh]
            if state.waiting and group.runs == {state.run_id} and _is_trickle(fresh, held):
                _revise(batch, state, held, behind=True)
                self.behind.add(state.run_id)
                self._keep(state.run_id, held)
            else:
                due.append((state, held))
        self._update(batch, due, writes)

    def catch_up(self, batch: Batch, states: Collection[RunState]) -> None:
        behind = {each.run_id: each for each in states if each.progress.behind}
        due = [(behind[run_id], held) for run_id, held in self._opened(batch, behind).items()]
        self._update(batch, due, _Writes())

    def _update(self, batch: Batch, due: list[tuple[RunState, _Open]], writes: _Writes) -> None:
        # One stage at a time for all the runs is quicker, as its code stays in the CPU's caches.
        assembled = [
            held.assembler.assemble(state.run_id, held.spans.values()) for state, held in due
        ]
        active = {} if all(state.run for state, _ in due) else batch.store.active_profiles()
        for (state, held), (run, steps) in zip(due, assembled, strict=True):
            if "ended" in state.progress.announced:
                run = run.replace(status="ended")
            _revise(batch, state, held, behind=False)
            state.waiting = run.status == "running"
            if steps or state.run:
                for_new_runs = active.get(run.app, self._profiles.default_id)
                profile_id = state.run.profile_id if state.run else for_new_runs
                state.run = self._scored(batch, run, steps, profile_id, writes)
                alarm = next((scores for _, scores in batch.steps[run.id] if scores.alarm), None)
                if alarm and first_time(state, "alarm"):
                    batch.events.append(AlarmRaised(state.run, alarm))
            if state.waiting:
                self._keep(run.id, held)
            else:
                self._engine.evict(run.id)
        self._write(batch, writes)

    def _write(self, batch: Batch, writes: _Writes) -> None:
        batch.store.add_spans(writes.spans)
        batch.store.assign_traces({t: r for t, r in writes.traces.items() if t not in batch.owners})
        batch.store.delete_steps(writes.rescored)
        batch.store.write_steps(writes.steps)
        batch.owners |= writes.traces
        batch.stored += len(writes.spans)

    def _opened(self, batch: Batch, states: dict[str, RunState]) -> dict[str, _Open]:
        """Takes the runs out of the cache, so that a failed transaction leaves no trace in it."""
        opened = {}
        for run_id, state in states.items():
            if held := self._open.pop(run_id, None):
                self._cached_spans -= len(held.spans)
                if held.revision == state.progress.revision:
                    opened[run_id] = held
        missing = states.keys() - opened.keys()
        bodies = batch.store.span_bodies(missing)
        for run_id in missing:
            self._engine.evict(run_id)  # the store's scores may not be those that it gave
            spans = map(Observation.from_json, bodies.get(run_id, ()))
            opened[run_id] = _Open({span.key: span for span in spans})
        return opened

    def _scored(
        self, batch: Batch, run: Run, steps: list[Step], profile_id: str | None, writes: _Writes
    ) -> Run:
        model = self._profiles.get(profile_id).model
        scores = self._engine.score(run.id, model, run.task, steps)
        if scores.afresh:  # a late span can rename, complete or replace a step
            writes.rescored.append(run.id)
        by_id = {step.id: step for step in steps}
        writes.steps += [(run.id, by_id[each.id], each) for each in scores.changed]
        batch.steps[run.id] = tuple((by_id[each.id], each) for each in scores.assessments)
        tokens = sum(step.tokens_used for step in steps)
        return run.replace(
            profile_id=model.profile.id,
            attempts=(Attempt(outcome=run.outcome, steps_run=len(steps), tokens=tokens),),
            risk=scores.assessments[-1].run_risk if steps else None,
            ended_ns=run.ended_ns if run.status == "ended" else None,
        )

    def _keep(self, run_id: str, held: _Open) -> None:
        self._open[run_id] = held
        self._cached_spans += len(held.spans)
        while self._cached_spans > _MAX_CACHED_SPANS and len(self._open) > 1:
            self._cached_spans -= len(self._open.popitem(last=False)[1].spans)


def _groups(spans: Sequence[Observation], owners: dict[str, str]) -> list[_Group]:
    ties = {tuple(assembly.ties(span)) for span in spans if span.links}
    # A run's id is one of its traces'.
    leader = assembly.groups([*ties, *{(span.trace_id,) for span in spans}, *owners.items()])
    groups: defaultdict[str, _Group] = defaultdict(_Group)
    for span in spans:
        group = groups[leader[span.trace_id]]
        group.spans.append(span)
        group.traces.add(span.trace_id)
    for traces in ties:
        groups[leader[traces[0]]].traces.update(traces)
    for group in groups.values():
        group.runs = {owners[trace] for trace in group.traces if trace in owners}
    return list(groups.values())


def _joined(parts: list[_Open]) -> _Open:
    if len(parts) == 1:
        return parts[0]
    return _Open({key: span for part in parts for key, span in part.spans.items()})


def _add_fresh(batch: Batch, held: _Open, spans: list[Observation]) -> list[Observation]:
    fresh = []
    for span in spans:
        if span.key in held.spans:
            continue
        if len(held.spans) >= MAX_SPANS_PER_RUN:
            batch.refused += 1
        else:
            fresh.append(held.add(span))
    return fresh


def _revise(batch: Batch, state: RunState, held: _Open, *, behind: bool) -> None:
    held.revision = secrets.randbits(62)
    state.progress = state.progress.replace(
        spans=len(held.spans), revision=held.revision, behind=behind
    )
    batch.changed[state.run_id] = state


def _is_trickle(fresh: list[Observation], held: _Open) -> bool:
    """Assembling reads the whole run, so doing it for each span of a long one is quadratic."""
    few = len(held.spans) > LONG_RUN_SPANS and len(fresh) < _TRICKLE * len(held.spans)
    return few and not any(s.fatal or not (s.parent_id or s.role == "runtime") for s in fresh)


def _merge(batch: Batch, target: RunState, members: list[RunState]) -> RunState:
    """Gives the target what was known under the ids of the run's other traces."""
    others = [each for each in members if each is not target and (each.tracked or each.feedback)]
    if not others:
        return target
    batch.store.absorb(target.run_id, [each.run_id for each in others])
    everyone = (target, *others)
    target.run = next((each.run for each in everyone if each.run), None)
    target.progress = Progress(
        announced=frozenset().union(*(each.progress.announced for each in everyone)),
        steps_announced=sum(each.progress.steps_announced for each in everyone),
    )
    given = next((each.feedback for each in everyone if each.feedback), None)
    if given and target.feedback is None:
        target.feedback = given
        batch.store.write_feedback(target.run_id, given)
    return target
