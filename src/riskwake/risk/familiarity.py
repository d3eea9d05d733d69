"""Whether a run is recorded like those that the profile was fitted on."""

from collections import Counter
from collections.abc import Sequence

from riskwake.model.risk_profile import Inputs
from riskwake.risk.features import Features

_NEARLY_ALL = 0.95
_MIN_RUNS = 3  # some apps name their agents anew in each run


def inputs_of(runs: Sequence[Sequence[Features]]) -> Inputs:
    """What the first agent's step or an agent's first reply nearly always has, it must have."""
    opening: Counter[str] = Counter()
    replied: Counter[str] = Counter()
    signalled: Counter[str] = Counter()
    for steps in runs:
        opening.update(next((step.inputs for step in steps if step.kind == "agent"), ()))
        first_replies = {step.agent: step for step in reversed(steps) if _is_reply(step)}
        replied.update(first_replies.keys())
        signalled.update(agent for agent, step in first_replies.items() if step.uncertainty)
    usual = (name for name, count in opening.items() if count >= _NEARLY_ALL * len(runs))
    signalling = (a for a, n in signalled.items() if n >= max(_MIN_RUNS, _NEARLY_ALL * replied[a]))
    return Inputs(
        seen=tuple(sorted({name for steps in runs for step in steps for name in step.inputs})),
        required=tuple(sorted(name for name in usual if not name.startswith("model:"))),
        signalling=tuple(sorted(signalling)),
    )


def _is_reply(step: Features) -> bool:
    """Providers give no logprobs for tool calls."""
    return step.kind == "agent" and not (step.calls or step.error or step.empty)


class Familiarity:
    def __init__(self, inputs: Inputs | None) -> None:
        self._seen = frozenset(inputs.seen if inputs else ())
        self._unmet = frozenset(inputs.required if inputs else ())
        self._yet_to_signal = set(inputs.signalling if inputs else ())
        self._overdue: frozenset[str] = frozenset()
        self._knows_models = any(name.startswith("model:") for name in self._seen)
        self._foreign, self._agent_spoke = inputs is None, False

    def read(self, step: Features) -> bool:
        """Whether the run would still be familiar with this step. Changes nothing."""
        if self._foreign or self._is_foreign(step) or self._overdue_after(step):
            return False
        unmet = self._unmet - step.inputs
        # Only agents give signals, so none can be missed before one has spoken.
        return not unmet if self._agent_spoke or step.kind == "agent" else "text" not in unmet

    def add(self, step: Features) -> None:
        if self._foreign:
            return
        self._foreign = self._is_foreign(step)
        self._unmet -= step.inputs
        self._agent_spoke |= step.kind == "agent"
        self._overdue = self._overdue_after(step)
        if step.uncertainty:
            self._yet_to_signal.discard(step.agent)

    def _overdue_after(self, step: Features) -> frozenset[str]:
        """The agents that have replied without the signal that they should have given by now."""
        if step.agent not in self._yet_to_signal:
            return self._overdue
        if step.uncertainty:
            return self._overdue - {step.agent}
        return self._overdue | {step.agent} if _is_reply(step) else self._overdue

    def _is_foreign(self, step: Features) -> bool:
        return any(
            self._knows_models or not name.startswith("model:") for name in step.inputs - self._seen
        )
