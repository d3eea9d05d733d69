"""The run file: JSON Lines, one run a line. See docs/formats.md."""

import json
from graphlib import CycleError, TopologicalSorter
from typing import Any

from riskwake.engine.broadcast import Broadcast
from riskwake.formats.documents import TOO_DEEP, Document, too_deep
from riskwake.formats.run_schema import VERSION, LabelEntry, RunEntry, StepEntry, Versioned
from riskwake.formats.streams import errors_at
from riskwake.model.errors import InputError
from riskwake.model.label import Label
from riskwake.model.limits import MAX_STEP_BYTES, MAX_STEPS
from riskwake.model.recording import Recording
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Edge, Signals, Step

_SAME_IN_FILE = (StepEntry.model_fields.keys() & Step.model_fields.keys()) - {"id"}
_SAME_IN_RUN = (RunEntry.model_fields.keys() & Run.model_fields.keys()) - {"outcome"}


def decode_run(document: Document) -> Recording:
    with errors_at(document.place):
        _check_shape(document.value)
        _check_limits(document.value)
        return _recording(RunEntry.model_validate(document.value))


def _check_shape(run: Any) -> None:
    if isinstance(run, dict) and (version := Versioned.model_validate(run).version) > VERSION:
        raise InputError(f"run file version {version} is newer than this riskwake; upgrade it")
    if not isinstance(run, dict) or run.keys().isdisjoint(("run_id", "steps")):
        raise InputError("should be an object with `run_id` and `steps`, as the file's first is")
    if isinstance(run.get("run_id"), dict):
        raise InputError('holds a table\'s columns; have pandas write it with orient="records"')


def _check_limits(run: dict[str, Any]) -> None:
    if too_deep(run):
        raise InputError(TOO_DEEP)
    if isinstance(steps := run.get("steps"), list):
        if len(steps) > MAX_STEPS:
            raise InputError(f"has {len(steps):,} steps; the limit is {MAX_STEPS:,}")
        for index, step in enumerate(steps):
            if (size := _size(step)) > MAX_STEP_BYTES:
                raise InputError(
                    f"steps[{index}] has {size:,} bytes; the limit is {MAX_STEP_BYTES:,}"
                )


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _recording(entry: RunEntry) -> Recording:
    ids = [step.id or str(index) for index, step in enumerate(entry.steps)]
    if len(set(ids)) < len(ids):
        ids = [str(index) for index in range(len(ids))]  # another tool's ids, with another meaning
    _check_parents(entry.steps)
    broadcast = Broadcast()
    steps = []
    for index, step in enumerate(entry.steps):
        edges = broadcast.add(ids[index], step.agent, step.kind, step.tool_calls)
        if step.parents is not None:
            edges = tuple(Edge(parent=ids[parent]) for parent in dict.fromkeys(step.parents))
        steps.append(_step(step, ids[index], index, _accepting(edges, step, index, ids)))
    same = {name: getattr(entry, name) for name in _SAME_IN_RUN}
    run = Run(id=entry.run_id, status="ended", outcome=_outcome(entry), **same)
    return Recording(run, tuple(steps), _labels(entry, ids), entry.review)


def _outcome(entry: RunEntry) -> Outcome | None:
    """Whoever edits `success` overrules the details, which are then of another verdict."""
    if entry.outcome and entry.outcome.success == entry.success:
        return entry.outcome
    return None if entry.success is None else Outcome(success=entry.success, source="file")


def _labels(entry: RunEntry, ids: list[str]) -> tuple[Label, ...]:
    """Oldest first, so those that a person can edit in place have the last word."""
    origin = entry.label_origin
    given = [*entry.other_labels] + [
        LabelEntry(step=index, says="correct" if step.correct else "wrong", origin=origin)
        for index, step in enumerate(entry.steps)
        if step.correct is not None
    ]
    if (decisive := entry.decisive_step) is not None:
        if not 0 <= decisive < len(ids):
            raise InputError(f"decisive_step {decisive} is not one of the run's {len(ids)} steps")
        given.append(LabelEntry(step=decisive, says="decisive", origin=origin))
    for label in entry.other_labels:
        if not 0 <= label.step < len(ids):
            raise InputError(f"other_labels: {label.step} is not one of the run's {len(ids)} steps")
    return tuple(Label(step_id=ids[e.step], says=e.says, origin=e.origin) for e in given)


def _step(entry: StepEntry, step_id: str, index: int, edges: tuple[Edge, ...]) -> Step:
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
    edges: tuple[Edge, ...], step: StepEntry, index: int, ids: list[str]
) -> tuple[Edge, ...]:
    by_parent = {edge.parent: edge for edge in edges}
    for parent, acceptance in (step.acceptance or {}).items():
        if acceptance is None:
            continue
        if not 0 <= parent < index or (step.parents is not None and ids[parent] not in by_parent):
            raise InputError(f"steps[{index}].acceptance: step {parent} is not one of its parents")
        by_parent[ids[parent]] = Edge(parent=ids[parent], acceptance=acceptance)
    return tuple(by_parent.values())


def _check_parents(steps: tuple[StepEntry, ...]) -> None:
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
    """One line of a run file. It is ASCII, which no shell's code page can garble."""
    run = recording.run
    positions = {step.id: index for index, step in enumerate(recording.steps)}
    labels, correct = _encode_labels(recording, positions)
    entry = {
        "version": VERSION,
        "run_id": run.id,
        **run.model_dump(mode="json", include=set(_SAME_IN_RUN), exclude_defaults=True),
        "success": recording.success,
        **_encode_verdicts(recording),
        **labels,
        "steps": [_encode_step(step, positions, correct.get(step.id)) for step in recording.steps],
    }
    return json.dumps(entry, separators=(",", ":"))


def _encode_verdicts(recording: Recording) -> dict[str, Any]:
    outcome = recording.run.outcome
    if outcome and outcome == Outcome(success=outcome.success, source="file"):
        outcome = None  # `success` says it all
    verdicts = {"outcome": outcome, "review": recording.review}
    return {name: v.model_dump(exclude_defaults=True) for name, v in verdicts.items() if v}


def _encode_labels(
    recording: Recording, positions: dict[str, int]
) -> tuple[dict[str, Any], dict[str, bool]]:
    """The run's fields, and `correct` by step. The newest label's origin gets the plain fields."""
    if not (labels := recording.labels):
        return {"decisive_step": None}, {}
    origin = labels[-1].origin
    verdicts = {label.step_id: label for label in labels if label.says != "decisive"}
    correct = {key: v.says == "correct" for key, v in verdicts.items() if v.origin == origin}
    others = [
        {"step": positions[label.step_id], "says": label.says, "origin": label.origin}
        for label in labels
        if label.origin != origin or not (label.says == "decisive" or label.step_id in correct)
    ]
    fields = {"decisive_step": recording.decisive(origin), "label_origin": origin}
    return {**fields, **({"other_labels": others} if others else {})}, correct


def _encode_step(step: Step, positions: dict[str, int], correct: bool | None) -> dict[str, Any]:
    edges: dict[int, float | None] = {}
    for edge in step.edges:  # as the engine took them: earlier steps only, and the first of two
        if edge.parent in positions and positions[edge.parent] < positions[step.id]:
            edges.setdefault(positions[edge.parent], edge.acceptance)
    acceptance = {str(parent): value for parent, value in edges.items() if value is not None}
    entry = {
        "id": step.id,
        **step.model_dump(mode="json", include=set(_SAME_IN_FILE), exclude_defaults=True),
        "content": step.content,
        "parents": list(edges),
        **({"acceptance": acceptance} if acceptance else {}),
        **(step.signals.model_dump(mode="json", exclude_none=True) if step.signals else {}),
        **({} if correct is None else {"correct": correct}),
    }
    return _within_limit(entry)


def _within_limit(step: dict[str, Any]) -> dict[str, Any]:
    """A store may hold a larger step than a file may, and one would make the file unreadable."""
    while _size(step) > MAX_STEP_BYTES:
        name = max(step, key=lambda name: _size(step[name]))
        if isinstance(text := step[name], str):
            kept = len(text) // 4
            step[name] = f"{text[:kept]} … {text[-kept:]}"
        else:
            del step[name]
    return step
