"""The store's profiles, made ready for use."""

from functools import lru_cache

from riskwake.locate.locator import Locator
from riskwake.locate.scoring import StepScorer
from riskwake.model.errors import InputError
from riskwake.model.profile import Profile
from riskwake.model.recording import StoredRun
from riskwake.model.suspects import DEFAULT_ALPHA, Suspects, unguaranteed
from riskwake.pipeline.prepared import Prepared, prepare
from riskwake.review.step_scores import scorer_of
from riskwake.store.profiles import Profiles
from riskwake.util.faults import warn_once

_KEPT = 64


class ProfileCache:
    def __init__(self, profiles: Profiles, default: Profile | None = None) -> None:
        """`default` is for apps that have no active profile."""
        self._profiles = profiles
        self._empty = prepare(Profile())
        self.load = lru_cache(_KEPT)(self._load)
        self.default_id = default.id if default else None
        if default is not None and default.id is not None:
            profiles.save(default)
            self.load(default.id)

    def active(self) -> dict[str, str]:
        return self._profiles.active()

    def get(self, profile_id: str | None) -> Prepared:
        """The empty profile stands in for one that is missing or cannot be used here."""
        try:
            return self._empty if profile_id is None else self.load(profile_id)
        except InputError as error:
            warn_once(str(error))
            return self._empty

    def locate(
        self,
        stored: StoredRun,
        attempt: int,
        alpha: float = DEFAULT_ALPHA,
        scorer: StepScorer | None = None,
    ) -> Suspects:
        """With the profile that the run began with."""
        prepared, pairs = self.get(stored.run.profile_id), stored.attempt(attempt)
        steps, scores = [step for step, _ in pairs], [scores for _, scores in pairs]
        if [each.index for each in scores] != list(range(len(scores))):
            return Suspects(steps=(), top=None, reason="some of the run's steps have not arrived")
        scorer = scorer or scorer_of(stored.review_of(attempt))
        locator = Locator(prepared.model.profile, scorer=scorer) if scorer else prepared.locator
        suspects = locator.locate(stored.run, steps, scores, alpha)
        if prepared.model.profile.id != stored.run.profile_id:
            return suspects.replace(reason="the profile that scored the run is not in this store")
        outcome = stored.run.attempts[attempt].outcome if stored.run.attempts else None
        if outcome and outcome.source in ("alarm", "ledger"):
            return unguaranteed(suspects, "the attempt was cut short")
        return suspects

    def _load(self, profile_id: str) -> Prepared:
        if (profile := self._profiles.load(profile_id)) is None:
            raise InputError(f"the store has no profile {profile_id!r}")
        return prepare(profile)
