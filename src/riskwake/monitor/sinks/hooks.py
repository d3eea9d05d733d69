"""Hands events to the user's functions, in order, on a thread of their own."""

from collections.abc import Callable
from functools import lru_cache, partial

from riskwake.model.events import AlarmRaised, Event
from riskwake.model.run import Outcome
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks.weights import weight
from riskwake.recover.calling import Blocking, complete
from riskwake.util.background import Jobs


class HookSink:
    def __init__(self, settings: Settings) -> None:
        self._hooks, self._on_alarm = tuple(settings.hooks), settings.on_alarm
        self._jobs = _queue_of(settings.app)

    def publish(self, event: Event) -> None:
        for hook in self._hooks:
            self._jobs.submit(partial(_call, hook, event), weight(event) // len(self._hooks))
        if isinstance(event, AlarmRaised) and callable(self._on_alarm):
            self._jobs.submit(partial(_call, self._on_alarm, event))

    def feedback(self, run_id: str, outcome: Outcome) -> None:
        """The caller who gives feedback knows of it already."""


@lru_cache(256)
def _queue_of(app: str) -> Jobs:
    """By name, since an app may call `watch` for every request."""
    return Jobs("hooks")


def _call(hook: Callable[..., object], event: Event) -> None:
    complete(Blocking().call(hook, event))
