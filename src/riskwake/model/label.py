"""What is known about a run's errors, and who says so."""

from typing import Literal

from riskwake.model.base import Name, Record

Origin = Literal["person", "computed", "replay", "injected", "model"]


class Label(Record):
    step_id: Name
    says: Literal["decisive", "correct", "wrong"]
    origin: Origin = "person"
