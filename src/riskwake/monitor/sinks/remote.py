"""Sends events to a riskwake server as spans, and holds them for it while it is down.

They bypass the SDK, whose sampling and attribute limits would cut a run short.
"""

import hashlib
import os
import random
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from riskwake.formats import spans
from riskwake.formats.otlp.span import Span
from riskwake.model.events import (
    AlarmRaised,
    AttentionNeeded,
    Event,
    Labelled,
    Reviewed,
    StepScored,
)
from riskwake.model.run import Outcome
from riskwake.monitor.endpoint import Endpoint, Refused, Unavailable
from riskwake.monitor.privacy import Privacy
from riskwake.monitor.sinks.weights import weight
from riskwake.util.background import Worker
from riskwake.util.faults import FAULTS, count_loss, losing, losses, warn_once

MAX_HELD_BYTES = 32 * 2**20
_REQUEST_BYTES = 2**20  # the most that nginx takes by default, and the least that a server does
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 5.0
_QUEUE = "server"


class _Feedback(NamedTuple):
    run_id: str
    outcome: Outcome


class _Item(NamedTuple):
    news: Event | _Feedback
    privacy: Privacy
    at_ns: int


class RemoteSink:
    def __init__(self, url: str, privacy: Privacy) -> None:
        self._sender, self._privacy = _sender(url), privacy

    def publish(self, event: Event) -> None:
        if not isinstance(event, AlarmRaised):  # the step's own span says so
            self._sender.submit(_Item(event, self._privacy, time.time_ns()), weight(event))

    def confirm(self, timeout: float) -> bool:
        lost = losses[_QUEUE]
        return self._sender.flush(timeout) and losses[_QUEUE] == lost

    def feedback(self, run_id: str, outcome: Outcome) -> None:
        self._sender.submit(_Item(_Feedback(run_id, outcome), self._privacy, time.time_ns()))


class _Sender(Worker[_Item | None]):
    """None asks for another try."""

    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint(url)
        super().__init__(_QUEUE, self._send, linger=0.1)

    def _reset(self) -> None:
        super()._reset()
        self._held: deque[bytes] = deque()  # requests of one span; joined, they are a request too
        self._held_bytes, self._backoff = 0, _FIRST_WAIT_SECONDS
        self._retry: threading.Timer | None = None

    @property
    def backlog(self) -> int:
        return super().backlog + len(self._held)

    def flush(self, timeout: float) -> bool:
        """Tries once. It does not wait for a server that is down to come back."""
        if self._held:
            self.submit(None)
        return super().flush(timeout) and not self._held

    def _send(self, batch: list[_Item | None]) -> None:
        from riskwake.formats.otlp.protobuf import encode

        for item in filter(None, batch):
            with losing(_QUEUE):
                for span in _spans(item):
                    self._hold(encode([span]))
        if self._retry is not None and None in batch:
            self._retry.cancel()
            self._retry = None
        while self._held and self._retry is None:
            self._post_oldest()

    def _hold(self, request: bytes) -> None:
        self._held.append(request)
        self._held_bytes += len(request)
        while self._held_bytes > MAX_HELD_BYTES:
            self._release(1)
            count_loss(_QUEUE)
            warn_once("too much waits for the riskwake server, so the oldest is being dropped")

    def _release(self, count: int) -> None:
        self._held_bytes -= sum(len(self._held.popleft()) for _ in range(count))

    def _post_oldest(self) -> None:
        body, count = bytearray(), 0
        for request in self._held:
            if body and len(body) + len(request) > _REQUEST_BYTES:
                break
            body += request
            count += 1
        try:
            lost = _rejected(self._endpoint.post_spans(bytes(body)).content)
        except Refused as error:
            FAULTS.labels(_QUEUE).inc()
            warn_once(str(error))
            if isinstance(error, Unavailable):
                self._wait(error.retry_after)
                return
            lost = count
        count_loss(_QUEUE, lost)
        self._release(count)
        self._backoff = _FIRST_WAIT_SECONDS

    def _wait(self, asked: float) -> None:
        seconds = max(asked, self._backoff * (1 + _jitter.random()))
        self._backoff = min(_LONGEST_WAIT_SECONDS, 2 * self._backoff)
        self._retry = threading.Timer(seconds, self.submit, [None])
        self._retry.daemon = True
        with suppress(RuntimeError):  # at exit
            self._retry.start()


_sender = cache(_Sender)
_jitter = random.SystemRandom()  # the app may have seeded the shared one


def _rejected(answer: bytes) -> int:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    try:
        partial = ExportTraceServiceResponse.FromString(answer).partial_success
    except DecodeError:
        raise Refused("what answers at the endpoint is not a riskwake server") from None
    if partial.rejected_spans:
        warn_once(f"the riskwake server rejected spans: {partial.error_message}")
    return max(0, partial.rejected_spans)


def _spans(item: _Item) -> Iterator[Span]:
    news, privacy, at_ns = item
    run_id = news.run_id if isinstance(news, _Feedback) else news.run.id
    trace_id = hashlib.blake2b(run_id.encode(), digest_size=16).hexdigest()

    def span(name: str, attributes: dict[str, Any], began: int = at_ns, ended: int = at_ns) -> Span:
        identified = {**attributes, spans.RUN_ID: run_id}
        if not isinstance(news, _Feedback) and news.run.started_ns:
            identified[spans.RUN_STARTED] = str(news.run.started_ns)
        return Span(trace_id, os.urandom(8).hex(), "", name, began, ended, identified)

    if isinstance(news, _Feedback):
        yield span("feedback", {spans.FEEDBACK: privacy.outcome(news.outcome).model_dump_json()})
    elif isinstance(news, StepScored):
        step, assessment = privacy.scored(news.step, news.assessment)
        attributes = spans.step_attributes(news.run, step, assessment)
        yield span(spans.step_span_name(step), attributes, step.started_ns or 0, step.ended_ns or 0)
    elif isinstance(news, Reviewed):
        yield span("review", {spans.REVIEW: privacy.review(news.review).model_dump_json()})
    else:
        yield span(f"invoke_workflow {news.run.app}", spans.run_attributes(privacy.run(news.run)))
    if isinstance(news, Labelled):
        yield span("label", {spans.LABEL: news.label.model_dump_json()})
    elif isinstance(news, AttentionNeeded):
        yield span("attention", {spans.ATTENTION: news.message})
