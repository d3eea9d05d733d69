"""All that the engine needs of a step. Text is digested here, before the engine sees it."""

from dataclasses import dataclass

from riskwake.model.risk_profile import RiskProfile, Signal
from riskwake.model.step import Edge, Kind, Step
from riskwake.risk import cues, signals


@dataclass(frozen=True, slots=True)
class Features:
    id: str
    order: int
    agent: str
    kind: Kind
    edges: tuple[Edge, ...]
    carried: float
    uncertainty: tuple[Signal, float] | None
    error: bool
    empty: bool
    calls: frozenset[str]


def extract(step: Step, profile: RiskProfile) -> Features:
    return Features(
        id=step.id,
        order=step.order,
        agent=step.agent,
        kind=step.kind,
        edges=step.edges,
        carried=step.carried,
        uncertainty=signals.uncertainty(step.signals, profile.signal),
        error=cues.is_error(step),
        empty=cues.is_empty(step),
        # Arguments that are unknown cannot show that a call is a repeat.
        calls=frozenset(c.signature for c in step.tool_calls if c.arguments is not None),
    )
