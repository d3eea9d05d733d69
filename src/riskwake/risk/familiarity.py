"""Whether a run is recorded like those that the profile was fitted on."""

from riskwake.model.risk_profile import Inputs
from riskwake.risk.features import Features


class Familiarity:
    def __init__(self, inputs: Inputs | None) -> None:
        self._seen = frozenset(inputs.seen if inputs else ())
        self._unmet = frozenset(inputs.required if inputs else ())
        self._knows_models = any(name.startswith("model:") for name in self._seen)
        self._foreign, self._agent_spoke = inputs is None, False

    def read(self, step: Features) -> bool:
        """Whether the run would still be familiar with this step. Changes nothing."""
        if self._foreign or self._is_foreign(step):
            return False
        unmet = self._unmet - step.inputs
        # Only agents give signals, so none can be missed before one has spoken.
        return not unmet if self._agent_spoke or step.kind == "agent" else "text" not in unmet

    def add(self, step: Features) -> None:
        self._foreign |= self._is_foreign(step)
        self._unmet -= step.inputs
        self._agent_spoke |= step.kind == "agent"

    def _is_foreign(self, step: Features) -> bool:
        return any(
            self._knows_models or not name.startswith("model:") for name in step.inputs - self._seen
        )
