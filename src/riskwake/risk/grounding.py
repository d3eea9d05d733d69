"""Where a step's values came from, and whether its actions had the user's consent."""

from typing import NamedTuple

from riskwake.risk.features import Features, Passage

_SHORT_RESULT = 3


class Grounds(NamedTuple):
    """Counts."""

    writes: int = 0
    repeated_calls: int = 0
    invented_arguments: int = 0
    """Values in calls that appear nowhere earlier."""
    invented_values: int = 0
    dropped_values: int = 0
    """Values that the step was given, and did not mention."""
    unconfirmed_writes: int = 0
    unannounced_arguments: int = 0
    """Values in writes that the conversation never mentioned."""
    unverified_arguments: int = 0
    """Values in writes that no tool returned."""
    unfulfilled_values: int = 0
    """Values that the user agreed to, and that the write leaves out."""
    rewrites: int = 0
    """Values in writes that an earlier write had too."""
    failed_writes: int = 0
    unused_results: int = 0
    """Short results that no step has used so far."""
    unused_requests: int = 0
    """Values from the user that no call has used so far."""
    open_consent: int = 0
    """The user agreed to something, and nothing has been written since."""


class Grounding:
    def __init__(self, goal: Passage | None) -> None:
        self._seen = set(goal.text.values if goal else ())
        self._spoken = set(self._seen)
        self._returned: set[int] = set()
        self._written: set[int] = set()
        self._called: set[int] = set()
        self._unused_results: set[int] = set()
        self._unused_requests: set[int] = set()
        self._signatures: set[bytes] = set()
        self._writers: set[str] = set()
        self._proposal: tuple[int, ...] = ()
        self._consent = self._open_consent = False

    def read(self, step: Features) -> Grounds:
        values = set(step.text.values)
        if step.kind != "agent":
            return Grounds(
                failed_writes=step.error and step.agent in self._writers,
                unused_results=len(self._unused_results),
                unused_requests=len(self._unused_requests),
                open_consent=self._open_consent,
            )
        writes = [call for call in step.calls if call.writes]
        arguments = {value for call in step.calls for value in call.values}
        written = {value for call in writes for value in call.values}
        invented = (values - self._seen).difference(step.given)
        return Grounds(
            writes=len(writes),
            repeated_calls=len(step.signatures & self._signatures),
            invented_arguments=len(invented & arguments),
            invented_values=len(invented - arguments),
            dropped_values=len(set(step.given) - values),
            unconfirmed_writes=0 if self._consent else len(writes),
            unannounced_arguments=len(written - self._spoken),
            unverified_arguments=len(written - self._returned),
            unfulfilled_values=len(set(self._proposal) - written) if writes else 0,
            rewrites=len(written & self._written),
            unused_results=len(self._unused_results) - len(self._unused_results & values),
            unused_requests=len(self._unused_requests) - len(self._unused_requests & arguments),
            open_consent=self._open_consent and not writes,
        )

    def add(self, step: Features) -> None:
        values = step.text.values
        self._seen.update(values, step.given)
        if step.kind == "tool":
            self._returned.update(values)
            if len(values) <= _SHORT_RESULT and not step.error:
                self._unused_results.update(values)
        elif step.kind == "user":
            if not step.calls:
                self._spoken.update(values)
                self._unused_requests |= set(values) - self._called
                self._consent = "consent" in step.text.cues
                self._open_consent |= self._consent
        else:
            self._unused_results.difference_update(values)
            self._signatures |= step.signatures
            if not step.calls:
                self._spoken.update(values)
                self._proposal = values
        for call in step.calls:
            self._called.update(call.values)
            self._unused_requests.difference_update(call.values)
            if call.writes:
                self._written.update(call.values)
                self._writers.add(call.name)
                self._open_consent = False
