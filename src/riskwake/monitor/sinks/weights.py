"""How much memory an event keeps alive while it waits in a queue."""

import sys

from riskwake.model.events import Event, RunEnded, RunStarted, StepScored
from riskwake.util.sizes import approximate_size

_BYTES_A_TOKEN = 250  # its text, its logprob and a few alternatives


def weight(event: Event) -> int:
    """A run's text counts once at each end: the events in between share it."""
    if isinstance(event, RunStarted | RunEnded):
        return sys.getsizeof(event.run.task)
    if not isinstance(event, StepScored):
        return 0
    step = event.step
    calls = filter(None, (*step.tool_calls, step.answers))
    return (
        sys.getsizeof(step.content)
        + sys.getsizeof(step.input)
        + sum(approximate_size(call.arguments, visits=256) for call in calls)
        + _BYTES_A_TOKEN * len((step.signals and step.signals.token_logprobs) or ())
    )
