"""Hands events to the user's functions, in order, on a thread of their own."""

from collections.abc import Callable, Sequence
from functools import partial

from riskwake.model.events import AlarmRaised, Event
from riskwake.model.run import Outcome
from riskwake.monitor.settings import Hook, OnAlarm
from riskwake.monitor.sinks.weights import weight
from riskwake.recover.calling import Blocking, complete
from riskwake.util.background import Jobs


class HookSink:
    def __init__(self, hooks: Sequence[Hook], on_alarm: OnAlarm | None) -> None:
        self._hooks, self._on_alarm = tuple(hooks), on_alarm
        self._jobs = Jobs("hooks")

    def publish(self, event: Event) -> None:
        for hook in self._hooks:
            self._jobs.submit(partial(_call, hook, event), weight(event) // len(self._hooks))
        if isinstance(event, AlarmRaised) and callable(self._on_alarm):
            self._jobs.submit(partial(_call, self._on_alarm, event))

    def feedback(self, run_id: str, outcome: Outcome) -> None:
        """The caller who gives feedback knows of it already."""


def _call(hook: Callable[..., object], event: Event) -> None:
    complete(Blocking().call(hook, event))
