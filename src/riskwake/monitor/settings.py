"""The arguments of `watch`, checked."""

import os
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from riskwake.model.events import AlarmRaised, Event
from riskwake.model.limits import MAX_NAME_LENGTH
from riskwake.model.run import Failed
from riskwake.recover.settings import Recovery
from riskwake.review.reviewer import Reviewer
from riskwake.util.arguments import is_between, is_count, is_name, require, require_function

if TYPE_CHECKING:
    from riskwake.locate.scoring import StepScorer

Verdict = bool | Failed | Reviewer | None
Check = Callable[[Any, Any], Verdict | Awaitable[Verdict]]
Hook = Callable[[Event], object]
OnAlarm = Literal["stop", "rollback"] | Callable[[AlarmRaised], object]
Requested = Literal["logprobs", "confidence"]
Place = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """For a reply whose `local` is `above` this, samples `count` in all and keeps the best."""

    count: int = 3
    above: float = 0.3

    def __post_init__(self) -> None:
        require(is_count(self.count), "count must be a whole number above 0")
        require(self.above == 0 or is_between(0, self.above, 1), "above must be in [0, 1)")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `watch`, with their defaults filled in."""

    store: str
    """A URL."""
    app: str = "default"
    check: Check | None = None
    review: Reviewer | None = None
    recover: Recovery | None = None
    profile: Place | None = None
    scorer: "StepScorer | None" = None
    endpoint: str | None = None
    signals: Collection[Requested] = ()
    hooks: Sequence[Hook] = ()
    on_alarm: OnAlarm | None = None
    candidates: Candidates | None = None
    content: bool = True
    redact: Callable[[str], str] | None = None

    @property
    def holds(self) -> bool:
        """Whether a stream waits until it is known which attempt stands."""
        return self.recover is not None and self.recover.stream == "hold" and self.recover._acts

    def __post_init__(self) -> None:
        require(is_name(self.app), f"app must be a name of 1 to {MAX_NAME_LENGTH} characters")
        if self.check is not None:
            require_function("check", self.check, "input", "output")
        if self.redact is not None:
            require_function("redact", self.redact, "text")
        require(isinstance(self.content, bool), "content must be True or False")
        require(isinstance(self.recover, Recovery | None), "recover must be a riskwake.Recovery")
        require(isinstance(self.review, Reviewer | None), "review must be a riskwake.Reviewer")
        reviews_all = isinstance(self.check, Reviewer)
        require(
            self.content or not (self.review or reviews_all),
            "a reviewer reads the run's text, which content=False keeps in the process",
        )
        require(
            not (reviews_all and self.recover and self.recover.replay),
            "replay= makes trusted labels, so it needs a check of your own and not a reviewer",
        )
        require(isinstance(self.profile, str | os.PathLike | None), "profile must be a path")
        require(
            self.scorer is None or all(hasattr(self.scorer, part) for part in ("name", "score")),
            "scorer must have a `name` and a `score` method",
        )
        require(
            isinstance(self.candidates, Candidates | None),
            "candidates must be a riskwake.Candidates",
        )
        require(
            isinstance(self.signals, Collection)
            and set(self.signals) <= {"logprobs", "confidence"},
            'signals must be a list of "logprobs" and "confidence"',
        )
        require(isinstance(self.hooks, Sequence), "hooks must be a list of functions")
        for hook in self.hooks:
            require_function("each of the hooks", hook, "event")
        if self.on_alarm not in (None, "stop", "rollback"):
            require_function('on_alarm, unless "stop" or "rollback",', self.on_alarm, "event")
        require(
            self.on_alarm != "rollback" or self.recover is not None,
            'on_alarm="rollback" needs recover=riskwake.Recovery(...)',
        )
