"""What the engine says about one step."""

from typing import Any

from riskwake.model.base import Record
from riskwake.model.finding import Finding
from riskwake.model.step import Kind


class Assessment(Record):
    id: str
    index: int
    agent: str
    kind: Kind
    parents: tuple[int, ...]
    local: float
    """The step errs by itself."""
    risk: float
    """Its output is wrong, by its own fault or an inherited one."""
    run_risk: float
    """The run will fail, given the steps so far."""
    propuq: float
    ieprop: float | None = None
    rupa: float | None = None
    """Of an agent's step. Not a probability, and may exceed 1."""
    rupa_prefix: float | None = None
    """The mean `rupa` so far; at the last step, the trajectory's score."""
    relations: tuple[str, ...] = ()
    """The RUPA relations that tie this step to earlier ones."""
    signal: str
    """What `local` came from: a signal of the model, a behavioural cue, `finding` or `fitted`."""
    calibrated: bool = False
    """Whether `run_risk` is a fitted probability, and not just a score."""
    alarm: bool = False
    """Whether `run_risk` is past the profile's alarm threshold."""
    unusual: bool = False
    """Whether that alarm says only that the run is among the app's most unusual."""
    findings: tuple[Finding, ...] = ()


def summarise(run_id: str, steps: list[Assessment]) -> dict[str, Any]:
    """A run as `riskwake score --json` and the API give it."""
    return {
        "run_id": run_id,
        "risk": steps[-1].run_risk if steps else None,
        "calibrated": bool(steps) and steps[-1].calibrated,
        "alarm_step": next((step.index for step in steps if step.alarm), None),
        "steps": [step.model_dump(mode="json") for step in steps],
    }
