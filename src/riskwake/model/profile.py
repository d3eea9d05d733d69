"""All that is fitted for one app."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from riskwake.model.base import Record
from riskwake.model.locate_profile import LocateProfile
from riskwake.model.risk_profile import RiskProfile


class Profile(Record):
    id: str | None = None
    """A digest of all the rest. The empty profile, which stands for none, has no id."""
    risk: RiskProfile = Field(default_factory=RiskProfile)
    locate: LocateProfile = Field(default_factory=LocateProfile)
    weights: dict[str, bytes] = Field(default_factory=dict, exclude=True, repr=False)
    """Safetensors documents by name, for what is too large for JSON."""

    def stored_as(self, version: object) -> "Profile":
        """A profile of version 1 does not name its version."""
        return self.replace(risk=self.risk.replace(version=1)) if version == 1 else self

    def sealed(self) -> "Profile":
        """This profile with its id."""
        return self.replace(id=digest(self.model_dump(mode="json", exclude={"id"}), self.weights))


def digest(body: Mapping[str, Any], weights: Mapping[str, bytes]) -> str:
    hasher = hashlib.sha256(json.dumps(body, sort_keys=True).encode())
    for name in sorted(weights):
        hasher.update(name.encode() + hashlib.sha256(weights[name]).digest())
    return hasher.hexdigest()[:16]
