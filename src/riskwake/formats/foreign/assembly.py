"""A run and its steps, from the spans of all its traces."""

import math
from collections.abc import Collection, Iterable, Sequence

from riskwake.formats.dialects.observation import Observation
from riskwake.formats.foreign import tree
from riskwake.formats.foreign.agents import agents_of
from riskwake.formats.foreign.drafts import Drafter
from riskwake.formats.foreign.edges import Connector
from riskwake.formats.metadata import bounded
from riskwake.model.limits import MAX_STEPS
from riskwake.model.run import AgentSpec, Outcome, Run
from riskwake.model.step import Step

NOTHING_TO_SCORE = (
    "none is a model call, a tool call or an agent's turn in a dialect that riskwake knows "
    "(GenAI, OpenInference, OpenLLMetry, LangSmith, Langfuse, MLflow, Vercel, AutoGen)"
)
_MAX_EXTERNAL_IDS = 32
_TRACE_ID_LENGTH = 32


def ties(span: Observation) -> list[str]:
    """The traces that belong together because of this span."""
    return [span.trace_id, *[key[:_TRACE_ID_LENGTH] for key in span.links]]


def groups(tied: Iterable[Sequence[str]]) -> dict[str, str]:
    """For each name, one representative of all that it is tied to, directly or not."""
    leader: dict[str, str] = {}

    def find(name: str) -> str:
        while (above := leader.setdefault(name, name)) != name:
            leader[name] = name = leader[above]
        return name

    for names in tied:
        top = find(names[0])
        for name in names[1:]:
            leader[find(name)] = top
    return {name: find(name) for name in leader}


def run_id_of(spans: Iterable[Observation]) -> str:
    """The id of the trace that began first."""
    return min((span.started_ns, span.trace_id) for span in spans)[1]


class Assembler:
    """Of one run. It remembers what it made of earlier spans, and goes on from there."""

    def __init__(self) -> None:
        self._drafter, self._connector = Drafter(), Connector()

    def assemble(self, run_id: str, observed: Collection[Observation]) -> tuple[Run, list[Step]]:
        """`observed` is all that the run has so far."""
        everything = sorted(observed, key=lambda span: (span.started_ns, -span.ended_ns, span.key))
        if not (spans := tree.with_logs(everything)):
            return Run(id=run_id, app=everything[0].app), []
        task = _task(spans)
        steps = self._connector.connect(self._drafter.drafts(spans)[:MAX_STEPS], task)
        speakers = {step.agent for step in steps}
        agents = agents_of(self._drafter.placed.values(), everything, speakers)
        return _run(run_id, spans, task, agents), steps


def _run(
    run_id: str, spans: Sequence[Observation], task: str | None, agents: tuple[AgentSpec, ...]
) -> Run:
    roots = [span for span in spans if not span.parent_id]
    # AutoGen starts a trace for each delivery, so the end of one says nothing of the run's.
    whole = {span.trace_id for span in roots if span.role != "runtime"}
    ended = all(span.trace_id in whole for span in spans)
    # In an export a trace may have many roots, and then only the last one's error stood.
    last = {span.trace_id: span for span in sorted(roots, key=lambda span: span.ended_ns)}
    failures = [s for s in spans if s.fatal or (s.error and last.get(s.trace_id) is s)]
    first = next((span for span in spans if span.role in ("model", "tool")), spans[0])
    return Run(
        id=run_id,
        app=first.app,
        task=task,
        conversation_id=next((s.conversation_id for s in spans if s.conversation_id), None),
        external_ids=_external_ids(run_id, spans),
        metadata=_metadata([*roots, *spans]),
        agents=agents,
        status="ended" if ended or any(span.fatal for span in failures) else "running",
        outcome=_failure(failures[0]) if failures else None,
        started_ns=spans[0].started_ns or None,
        ended_ns=max(span.ended_ns for span in spans) or None,
    )


def _task(spans: Sequence[Observation]) -> str | None:
    """What the first span to say anything was asked. A later prompt may hold agents' words."""
    # By the clock, a child may begin before its root.
    first = [s for s in spans if not s.parent_id and s.trace_id == spans[0].trace_id][:1]
    answered_ns = next((s.ended_ns for s in spans if s.role == "model"), math.inf)
    return next((s.task for s in (*first, *spans) if s.task and s.started_ns <= answered_ns), None)


def _external_ids(run_id: str, spans: Sequence[Observation]) -> tuple[str, ...]:
    given = [span.external_id for span in spans if span.external_id]
    names = dict.fromkeys([run_id, *given, *(span.trace_id for span in spans)])
    return tuple(names)[1 : _MAX_EXTERNAL_IDS + 1]


def _metadata(spans: Sequence[Observation]) -> dict[str, str]:
    found: dict[str, str] = {}
    for span in spans:
        for key, value in span.metadata.items():
            found.setdefault(key, value)
    return bounded(found)


def _failure(span: Observation) -> Outcome:
    kind = None if span.error == "error" else span.error  # which stands for an unknown type
    reason = ": ".join(filter(None, (kind, span.error_message))) or None
    return Outcome(success=False, source="exception", reason=reason)
