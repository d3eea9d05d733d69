"""The run file: JSON Lines, one run a line. See docs/formats.md."""

import json
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, ValidationError, field_validator, model_validator

from riskwake.formats.documents import Document, too_deep
from riskwake.model.base import Name, Probability, Record, Text, explain
from riskwake.model.broadcast import Broadcast
from riskwake.model.errors import InputError
from riskwake.model.label import Label, Origin
from riskwake.model.limits import MAX_NESTING, MAX_STEP_BYTES, MAX_STEPS
from riskwake.model.recording import Recording
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Count, Edge, Kind, Signals, Step, ToolCall

VERSION = 1


def _as_text(value: Any) -> Any:
    return value if value is None or isinstance(value, str) else json.dumps(value)


LooseText = Annotated[Text | None, BeforeValidator(_as_text)]


class _Entry(Record):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {k: v for k, v in fields.items() if k == "content" or v not in (None, "")}


class _StepEntry(_Entry, Signals):
    id: Name | None = None
    agent: Name
    kind: Kind = "agent"
    content: LooseText
    input: LooseText = None
    tool_calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None
    error: Text | None = None
    parents: tuple[int, ...] | None = None
    acceptance: dict[int, Probability | None] | None = None
    carried: Probability = 0.0
    model: Text | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    correct: bool | None = None

    @field_validator("kind", mode="before")
    @classmethod
    def _any_case(cls, kind: Any) -> Any:
        return kind.strip().lower() if isinstance(kind, str) else kind

    @field_validator("error", mode="before")
    @classmethod
    def _flag_or_type(cls, error: Any) -> Any:
        return ("error" if error else None) if isinstance(error, bool) else _as_text(error)


class _RunEntry(_Entry):
    version: Literal[1] = 1
    run_id: Name
    app: Name = "default"
    task: LooseText = None
    task_id: Name | None = None
    system: Text | None = None
    success: bool | None = None
    decisive_step: int | None = None
    label_origin: Origin = "person"
    steps: tuple[_StepEntry, ...]


def decode_run(document: Document) -> Recording:
    try:
        _check_limits(document.value)
        return _recording(_RunEntry.model_validate(document.value))
    except ValidationError as error:
        raise InputError(f"{document.place}: {explain(error)}") from None
    except InputError as error:
        raise InputError(f"{document.place}: {error}") from None


def _check_limits(run: Any) -> None:
    if not isinstance(run, dict):
        raise InputError("a run should be an object with `run_id` and `steps`")
    if isinstance(version := run.get("version"), int) and version > VERSION:
        raise InputError(f"run file version {version} is newer than this riskwake; upgrade it")
    if too_deep(run):
        raise InputError(f"nested deeper than {MAX_NESTING} levels")
    if isinstance(steps := run.get("steps"), list):
        if len(steps) > MAX_STEPS:
            raise InputError(f"has {len(steps):,} steps; the limit is {MAX_STEPS:,}")
        for index, step in enumerate(steps):
            size = len(json.dumps(step, ensure_ascii=False).encode(errors="replace"))
            if size > MAX_STEP_BYTES:
                raise InputError(
                    f"steps[{index}] has {size:,} bytes; the limit is {MAX_STEP_BYTES:,}"
                )


def _recording(entry: _RunEntry) -> Recording:
    ids = [step.id or str(index) for index, step in enumerate(entry.steps)]
    if len(set(ids)) < len(ids):
        ids = [str(index) for index in range(len(ids))]  # another tool's ids, with another meaning
    _check_parents(entry.steps)
    broadcast = Broadcast()
    steps, labels = [], []
    for index, step in enumerate(entry.steps):
        edges = broadcast.add(ids[index], step.agent, step.kind, step.tool_calls)
        if step.parents is not None:
            edges = tuple(Edge(parent=ids[parent]) for parent in dict.fromkeys(step.parents))
        steps.append(_step(step, ids[index], index, _accepting(edges, step, index, ids)))
        if step.correct is not None:
            says: Literal["correct", "wrong"] = "correct" if step.correct else "wrong"
            labels.append(Label(step_id=ids[index], says=says, origin=entry.label_origin))
    if (decisive := entry.decisive_step) is not None:
        if not 0 <= decisive < len(ids):
            raise InputError(f"decisive_step {decisive} is not one of the run's {len(ids)} steps")
        labels.append(Label(step_id=ids[decisive], says="decisive", origin=entry.label_origin))
    run = Run(
        id=entry.run_id,
        app=entry.app,
        task=entry.task,
        task_id=entry.task_id,
        system=entry.system,
        status="ended",
        outcome=None if entry.success is None else Outcome(success=entry.success, source="file"),
    )
    return Recording(run, tuple(steps), tuple(labels))


_SAME_IN_FILE = (_StepEntry.model_fields.keys() & Step.model_fields.keys()) - {"id"}


def _step(entry: _StepEntry, step_id: str, index: int, edges: tuple[Edge, ...]) -> Step:
    fields = vars(entry)
    signals = {name: fields[name] for name in entry.model_fields_set & Signals.model_fields.keys()}
    return Step(
        id=step_id,
        order=index,
        edges=edges,
        signals=Signals(**signals) if signals else None,
        **{name: fields[name] for name in _SAME_IN_FILE},
    )


def _accepting(
    edges: tuple[Edge, ...], step: _StepEntry, index: int, ids: list[str]
) -> tuple[Edge, ...]:
    by_parent = {edge.parent: edge for edge in edges}
    for parent, acceptance in (step.acceptance or {}).items():
        if not 0 <= parent < index or (step.parents is not None and ids[parent] not in by_parent):
            raise InputError(f"steps[{index}].acceptance: step {parent} is not one of its parents")
        by_parent[ids[parent]] = Edge(parent=ids[parent], acceptance=acceptance)
    return tuple(by_parent.values())


def _check_parents(steps: tuple[_StepEntry, ...]) -> None:
    parents = {index: step.parents or () for index, step in enumerate(steps)}
    for index, listed in parents.items():
        for parent in listed:
            if parent not in parents:
                raise InputError(f"steps[{index}].parents: unknown parent {parent}")
            if parent >= index:
                try:
                    TopologicalSorter(parents).prepare()
                except CycleError as error:
                    cycle = " → ".join(map(str, error.args[1][:12]))
                    raise InputError(f"the steps' parents form a cycle: {cycle}") from None
                raise InputError(
                    f"steps[{index}].parents: parent {parent} comes later; list parents first"
                )


def encode_run(recording: Recording) -> str:
    """One line of a run file. It holds the labels of one origin: that of the newest."""
    run = recording.run
    origin = recording.labels[-1].origin if recording.labels else None
    correct = {
        label.step_id: label.says == "correct"
        for label in recording.labels
        if label.origin == origin and label.says != "decisive"
    }
    positions = {step.id: index for index, step in enumerate(recording.steps)}
    entry = {
        "version": VERSION,
        "run_id": run.id,
        **run.model_dump(include={"app", "task", "task_id", "system"}, exclude_defaults=True),
        "success": recording.success,
        "decisive_step": origin and recording.decisive(origin),
        **({"label_origin": origin} if origin else {}),
        "steps": [_encode_step(step, positions, correct.get(step.id)) for step in recording.steps],
    }
    return json.dumps(entry, ensure_ascii=False, separators=(",", ":"))


def _encode_step(step: Step, positions: dict[str, int], correct: bool | None) -> dict[str, Any]:
    edges = {positions[e.parent]: e.acceptance for e in step.edges if e.parent in positions}
    acceptance = {str(parent): value for parent, value in edges.items() if value is not None}
    return {
        "id": step.id,
        **step.model_dump(mode="json", include=set(_SAME_IN_FILE), exclude_defaults=True),
        "content": step.content,
        "parents": list(edges),
        **({"acceptance": acceptance} if acceptance else {}),
        **(step.signals.model_dump(mode="json", exclude_none=True) if step.signals else {}),
        **({} if correct is None else {"correct": correct}),
    }
