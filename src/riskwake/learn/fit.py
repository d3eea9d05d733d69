"""Fits whatever the labels allow."""

from collections.abc import Sequence

from riskwake.learn.calibrate import calibrate
from riskwake.learn.fitting import FitLog
from riskwake.model.locate_profile import LocateProfile
from riskwake.model.profile import Profile
from riskwake.model.recording import Recording
from riskwake.model.risk_profile import RiskProfile
from riskwake.risk.scorer import RiskModel


def fit(recordings: Sequence[Recording], risk: RiskProfile, seed: int, log: FitLog) -> Profile:
    profile = Profile(risk=risk)
    calibration = calibrate(recordings, RiskModel(profile), seed, log)
    return profile.replace(locate=LocateProfile(calibration=calibration)).sealed()
