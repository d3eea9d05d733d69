"""What all the work of one execution shares."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from riskwake.adapter import AttemptEnded, Barrier, Recorder
from riskwake_autogen.state import Archive


def tells_of(error: Exception, cause: Exception) -> bool:
    """A team raises a RuntimeError that holds only the text of its agent's error."""
    text = f"{type(cause).__name__}: {cause}\nTraceback:"
    return isinstance(error, RuntimeError) and text in str(error)


@dataclass(kw_only=True)
class AttemptContext:
    recorder: Recorder
    archive: Archive | None
    """None where nothing will be rolled back."""
    origins: dict[str, tuple[str, ...]]
    """For each message's id, the steps that it stands for."""
    barriers: list[Barrier]
    host: Callable[[Any], None]
    """Takes the settings of a watched app that runs inside this one."""
    clones: dict[int, Any] | None = None
    """In a background replay, the copies that run, by the ids of the app's own objects."""
    authors: dict[str, str] = field(default_factory=dict)
    """By the id of each agent step."""
    last_turns: dict[int, tuple[str, ...]] = field(default_factory=dict)
    errors: list[Exception] = field(default_factory=list)
    people_asked: int = 0
    """How many are yet to answer."""
    stopped_from_outside: bool = False

    def is_news(self, error: Exception) -> bool:
        """An error makes one step, however many frames it unwinds."""
        if news := not any(error is known or tells_of(error, known) for known in self.errors):
            self.errors.append(error)
        return news

    def end(self, reason: str) -> AttemptEnded:
        self.recorder.ended = self.recorder.ended or reason
        return AttemptEnded(reason)

    def refuse_in_background(self, deed: str) -> None:
        if self.clones is not None:
            raise self.end(f"a replay must not {deed}")

    def raise_if_ended(self) -> None:
        if self.recorder.ended is not None:
            raise AttemptEnded(self.recorder.ended)

    def ended_by(self, error: BaseException) -> bool:
        if isinstance(error, BaseExceptionGroup):
            return any(map(self.ended_by, error.exceptions))
        return isinstance(error, AttemptEnded) and self.recorder.ended is not None
