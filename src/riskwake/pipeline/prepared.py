"""A profile made ready for scoring and locating."""

from dataclasses import dataclass

from riskwake.locate.locator import Locator
from riskwake.model.profile import Profile
from riskwake.risk.scorer import RiskModel


@dataclass(frozen=True)
class Prepared:
    model: RiskModel
    locator: Locator


def prepare(profile: Profile) -> Prepared:
    return Prepared(RiskModel(profile), Locator(profile))
