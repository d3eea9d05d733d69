"""The runs in a file of spans."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from riskwake.engine.ordering import canonical_order
from riskwake.formats import reports
from riskwake.formats.dialects.observation import Observation
from riskwake.formats.foreign import assembly
from riskwake.formats.otlp import protobuf
from riskwake.formats.otlp.span import Span
from riskwake.model.errors import InputError
from riskwake.model.label import Label
from riskwake.model.limits import MAX_RUN_BYTES
from riskwake.model.recording import Recording, StoredRun
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Step
from riskwake.risk.features import Features


def protobuf_spans(stream: io.BufferedReader) -> Iterator[Span]:
    """One request or several joined, or the Collector's file of requests behind their lengths."""
    framed = stream.peek(1)[:1] != b"\n"
    while head := stream.read(4 if framed else MAX_RUN_BYTES + 1):
        size = int.from_bytes(head) if framed else len(head)
        if size > MAX_RUN_BYTES:
            raise InputError(f"is larger than the limit of {MAX_RUN_BYTES // 2**20} MiB")
        body = stream.read(size) if framed else head
        if len(body) < size:
            raise InputError("is cut short")
        yield from protobuf.decode(body)


def recordings_of(spans: Iterable[Span]) -> list[Recording]:
    """Oldest first. A span may belong to any run, so all are read before the first is whole."""
    observed: dict[str, Observation] = {}
    reported: defaultdict[str, dict[str, reports.Report]] = defaultdict(dict)
    count = 0
    for count, span in enumerate(spans, 1):
        try:
            reading = reports.read(span)
        except InputError as error:
            raise InputError(f"span {count}: {error}") from None
        if isinstance(reading, Observation):
            observed.setdefault(reading.key, reading)
        else:
            reported[reading.run_id].setdefault(reading.key, reading)
    watched = (_watched(run_id, list(each.values())) for run_id, each in reported.items())
    found = [each for each in (*watched, *_foreign(list(observed.values()))) if each.steps]
    if not found:
        raise InputError(f"nothing to score: of its {count} spans, {assembly.NOTHING_TO_SCORE}")
    return sorted(found, key=lambda each: (each.run.started_ns or 0, each.run.id))


def _foreign(spans: Sequence[Observation]) -> Iterator[Recording]:
    leader = assembly.groups(map(assembly.ties, spans))
    by_run = defaultdict(list)
    for span in spans:
        by_run[leader[span.trace_id]].append(span)
    for members in by_run.values():
        run, steps = assembly.assemble(assembly.run_id_of(members), members)
        # The order needs only ids, order keys and edges, which steps have as features do.
        ordered = canonical_order({step.id: cast(Features, step) for step in steps})
        yield Recording(run.replace(status="ended"), tuple(cast(list[Step], ordered)))


def _watched(run_id: str, told: list[reports.Report]) -> Recording:
    said = [report.says for report in sorted(told, key=lambda report: report.sent_ns)]
    scored = [each for each in said if isinstance(each, reports.Scored)]
    records = [each for each in said if isinstance(each, Run)]
    run = records[-1] if records else scored[0].run if scored else Run(id=run_id)
    for outcome in said:
        if isinstance(outcome, Outcome):
            run = run.replace(outcome=outcome)
    steps = tuple((each.step, each.assessment) for each in scored)
    return StoredRun(run, steps, tuple(e for e in said if isinstance(e, Label))).recording()
