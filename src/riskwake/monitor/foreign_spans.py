"""Scores an instrumented app's own spans inside its process, as the server would."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.trace import SpanContext, StatusCode

from riskwake.formats import spans
from riskwake.formats.dialects.observation import Message, Observation
from riskwake.formats.dialects.observe import observe
from riskwake.formats.otlp.span import Span, scoped
from riskwake.formats.profile_file import load_profile
from riskwake.model.events import Event
from riskwake.model.run import Run
from riskwake.model.step import Step
from riskwake.monitor.local import Local, open_local
from riskwake.monitor.privacy import Privacy
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks.announcing import deliver_soon
from riskwake.monitor.sinks.hooks import HookSink
from riskwake.pipeline.alerts.destinations import destinations_from_environment
from riskwake.pipeline.intake.intake import Intake
from riskwake.pipeline.intake.profile_cache import ProfileCache
from riskwake.pipeline.notices import FeedbackGiven, RunFailed
from riskwake.store.location import is_postgresql, max_bytes
from riskwake.util.background import Worker
from riskwake.util.faults import contained
from riskwake.util.periodic import Periodic
from riskwake.util.sizes import approximate_size

_TEXT_FIELDS = ("content", "input", "tool_calls", "answers", "signals")


class ScoringProcessor(SpanProcessor):
    def __init__(self, settings: Settings, app: str | None) -> None:
        self._settings, self._app, self._max_bytes = settings, app, max_bytes()
        self._profile = load_profile(Path(settings.profile)) if settings.profile else None
        self._hooks = HookSink(settings)
        self._has_webhooks = bool(destinations_from_environment())
        self._queue: Worker[ReadableSpan] = Worker("foreign-spans", self._take, linger=0.2)
        self._chores = Periodic("silence", 5, self._attend)
        self._made: tuple[Local, Intake] | None = None

    def on_end(self, span: ReadableSpan) -> None:
        with contained("foreign-spans"):
            if spans.RUN_ID not in (span.attributes or ()):  # `watch` stores its own
                self._queue.submit(span, approximate_size(dict(span.attributes or {})))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._queue.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        self.force_flush(10_000)
        self._chores.stop()

    def _intake(self) -> Intake:
        local = open_local(self._settings.store)
        if self._made is None or self._made[0] is not local:
            profiles = ProfileCache(local.store.profiles, self._profile)
            self._made = local, Intake(local.store, profiles, local.dispatcher)
        return self._made[1]

    def _take(self, ended: Sequence[ReadableSpan]) -> None:
        observed, privacy = [], Privacy.of(self._settings)
        for span in ended:
            with contained("foreign-spans"):
                seen = _private(observe(_span(span)), privacy)
                observed.append(seen.replace(app=self._app or seen.app))
        self._tell(self._intake().take(observed).events)
        self._chores.start()

    def _attend(self) -> None:
        self._tell(self._intake().end_silent_runs())
        if not is_postgresql(self._settings.store):
            store = open_local(self._settings.store).store
            store.tidy()
            store.prune(self._max_bytes)

    def _tell(self, events: Sequence[Event]) -> None:
        for event in events:
            if not isinstance(event, RunFailed | FeedbackGiven):
                self._hooks.publish(event)
        if self._has_webhooks and events:
            deliver_soon(open_local(self._settings.store))


def _span(span: ReadableSpan) -> Span:
    assert span.context is not None
    failed = span.status.status_code is StatusCode.ERROR
    return Span(
        *_ids(span.context),
        _ids(span.parent)[1] if span.parent else "",
        span.name,
        span.start_time or 0,
        span.end_time or 0,
        _plain(span.attributes or {}),
        scoped(
            span.resource.attributes, scope.name if (scope := span.instrumentation_scope) else ""
        ),
        (span.status.description or "") if failed else None,
        [_ids(link.context) for link in span.links],
        [(event.name, _plain(event.attributes or {})) for event in span.events],
    )


def _ids(context: SpanContext) -> tuple[str, str]:
    return f"{context.trace_id:032x}", f"{context.span_id:016x}"


def _plain(value: Any) -> Any:
    """The SDK freezes lists and objects, which the wire would have thawed."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


def _private(span: Observation, privacy: Privacy) -> Observation:
    if privacy == Privacy():
        return span

    def cleaned(message: Message) -> Message:
        texts = {name: getattr(message, name) for name in _TEXT_FIELDS}
        step = privacy.step(Step(id="any", order=0, agent="any", **texts))
        # A short text could be found again from its fingerprint.
        return message.replace(prompt=None, **{name: getattr(step, name) for name in _TEXT_FIELDS})

    run = privacy.run(
        Run(id="any", metadata=span.metadata, agents=[span.spec] if span.spec else ())
    )
    return span.replace(
        metadata=run.metadata,
        spec=run.agents[0] if run.agents else None,
        task=privacy.text(span.task),
        error_message=privacy.text(span.error_message),
        message=span.message and cleaned(span.message),
        relayed=tuple(map(cleaned, span.relayed)),
    )
