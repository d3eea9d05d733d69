"""Which profile a new run begins with. A run keeps that one to its end."""

from dataclasses import dataclass
from pathlib import Path

from riskwake.formats.profile_file import load_profile
from riskwake.locate.locator import Locator
from riskwake.model.profile import Profile
from riskwake.monitor.settings import Settings
from riskwake.risk.scorer import RiskModel


@dataclass(frozen=True)
class Prepared:
    model: RiskModel
    locator: Locator


class Profiles:
    def __init__(self, settings: Settings) -> None:
        profile = load_profile(Path(settings.profile)) if settings.profile else Profile()
        self._current = Prepared(RiskModel(profile), Locator(profile))

    def current(self) -> Prepared:
        """Called on the app's path, so it must not wait."""
        return self._current
