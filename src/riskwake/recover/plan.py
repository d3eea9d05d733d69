"""A rollback as proposed to the policy hook."""

import dataclasses
from typing import Any

from riskwake.model.run import Barrier


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    attempt: int
    """The number of the re-run that would follow."""
    steps: tuple[int, ...]
    """Indices into `report.steps` to run again, with all that came of them."""
    agents: tuple[str, ...]
    """Whose model calls get the correction."""
    correction: str | None
    barriers: tuple[Barrier, ...] = ()
    """What kept the plan from going further back."""
    wait: float | None = None
    """After a rate limit or an outage: the seconds until the run resumes at the failed call."""

    def replace(self, **changes: Any) -> "Plan":
        return dataclasses.replace(self, **changes)
