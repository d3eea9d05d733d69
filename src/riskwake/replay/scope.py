"""Lets an agent's own code fetch its correction, for model calls that no adapter can see."""

from contextvars import ContextVar
from typing import Protocol

from riskwake.monitor.live.recorder import Recorder
from riskwake.monitor.live.spending import Spending, spending

__all__ = ["Speaker", "Spending", "correction", "speaker", "spending"]


class Speaker(Protocol):
    @property
    def recorder(self) -> Recorder: ...

    @property
    def agent(self) -> str: ...


speaker: ContextVar[Speaker | None] = ContextVar("riskwake_speaker", default=None)
"""An adapter sets this while an agent takes its turn."""


def correction() -> str | None:
    """In a re-run, the text that the running agent should add to its prompt; else None."""
    current = speaker.get()
    return None if current is None else current.recorder.correction_for(current.agent)
