"""Keeps what a late repair needs: the execution that stands, and the ledger as it left it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from riskwake.model.run import Barrier
from riskwake.model.step import Step
from riskwake.monitor.live.execution import Recordable
from riskwake.monitor.live.results import Result
from riskwake.monitor.live.run import LiveRun
from riskwake.monitor.privacy import Privacy
from riskwake.monitor.sinks.storage import StoreSink
from riskwake.recover.ledger import LedgerState
from riskwake.util.lru import LRU
from riskwake.util.sizes import approximate_size
from riskwake.util.storable import HIDES, NotStorable, dumps, loads

if TYPE_CHECKING:
    from riskwake.monitor.local import Local

_REDACTED = "its record is redacted"
# Such as a message's or a task's, whose digits a pattern could take for a phone number.
_ID = re.compile(r"([\w.-]*:)?(lc_run--)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(-\d{1,3})?")
_DIGEST_BYTES, _SMALL_NUMBER = 16, 100_000


@dataclass(frozen=True)
class InProcess:
    """What an execution's `record` gives if its state cannot leave the process."""

    value: Any


class LateRecord(NamedTuple):
    execution: Any
    ledger: LedgerState
    pauses: Sequence[Barrier]
    step_ids: Sequence[str]


_in_process: LRU[LateRecord] = LRU(100, max_bytes=32 * 2**20)


def keep_record(
    live: LiveRun, standing: Result, pauses: Sequence[Barrier], store: StoreSink
) -> None:
    """It is written off the caller's path."""
    assert live.recoverer is not None
    run, attempt, privacies = live.run, live.attempts[standing.number], live.privacies
    steps, execution = list(attempt.steps), standing.execution
    ledger = standing.ledger or live.recoverer.ledger.state()
    refusal = attempt.unsound or execution.obstacle()
    size = approximate_size((live.input, steps))

    def body() -> bytes:
        if refusal or not isinstance(execution, Recordable):
            raise NotStorable(refusal or "its framework's adapter keeps no record")
        if any(_changes(privacy, step) for privacy in privacies for step in steps):
            raise NotStorable(_REDACTED)
        record = LateRecord(execution.record(), ledger, pauses, [step.id for step in steps])
        if isinstance(record.execution, InProcess):
            _in_process.put(run.id, record._replace(execution=record.execution.value), size)
            return dumps(None)
        if any(intent.unmasked not in (None, intent.call) for intent in ledger.intents):
            raise NotStorable(HIDES)
        redactors = [privacy for privacy in privacies if not privacy.passes_all]
        return dumps(
            record, partial(_inspect, redactors, {*record.step_ids}) if redactors else None
        )

    def write(local: "Local") -> None:
        from riskwake.store.late_records import LateRow

        assert run.ended_ns is not None
        try:
            row = LateRow(run.ended_ns, body(), None)
        except NotStorable as error:
            row = LateRow(run.ended_ns, None, str(error))
        local.store.late_records.keep(run.id, row)

    store.after_writing(write, size)


def read_record(run_id: str, body: bytes) -> LateRecord:
    """Raises NotStorable."""
    if not isinstance(record := loads(body) or _in_process.get(run_id), LateRecord):
        raise NotStorable("its state was only in the process that ran it, and is not in this one")
    return record


def _changes(privacy: Privacy, step: Step) -> bool:
    cleaned = privacy.step(step)
    return not privacy.content or (cleaned.content, cleaned.input) != (step.content, step.input)


def _inspect(privacies: Sequence[Privacy], step_ids: Collection[str], value: Any) -> None:
    """A re-run needs each value as it was, so one that `redact` would change cannot be kept."""
    if isinstance(value, int) and abs(value) >= _SMALL_NUMBER:
        value = str(value)
    if isinstance(value, bytes) and len(value) > _DIGEST_BYTES:
        raise NotStorable("it holds bytes, which `redact` cannot read")
    if not isinstance(value, str) or value in step_ids or _ID.fullmatch(value):
        return
    if any(privacy.text(value) != value for privacy in privacies):
        raise NotStorable(_REDACTED)
