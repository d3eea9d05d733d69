"""What an adapter implements: one execution of the app, and how to start another from it."""

from collections.abc import AsyncGenerator, Collection, Iterable
from typing import Any, Protocol, Self, runtime_checkable

from riskwake.monitor.live.recorder import Recorder
from riskwake.recover.runtime import Rewindable


class Execution(Rewindable, Protocol):
    """For a sync app the coroutines simply block, and must not await anything that suspends."""

    output: Any
    """What the app's own call would return, once `stream` has finished."""
    paused: bool
    """The app stopped to wait for a person. Set this before `stream` ends, even if it raises."""
    replayable: bool
    """Whether forks can run in the background without touching the app's state."""

    def stream(self, recorder: Recorder) -> AsyncGenerator[Any, None]:
        """Runs the app, yields what it streams, and raises what it raises."""
        ...

    def fork(self, redo: Collection[str], *, background: bool = False) -> Self:
        """An execution, not yet started, that keeps all but these steps. They come from `reach`."""
        ...

    def withdrawal(self) -> Iterable[Any]:
        """Chunks that tell a stream's consumer that this execution no longer counts."""
        ...

    async def adopt(self) -> Iterable[Any]:
        """Makes this execution's state the app's, and returns the stream's last chunks.

        Called once, on the execution whose result the caller gets.
        """
        ...


@runtime_checkable
class Recordable(Protocol):
    """An execution that can be repaired late."""

    def record(self) -> Any:
        """All that a fork will need. Called off the app's path; may raise NotStorable."""
        ...


@runtime_checkable
class Shared(Protocol):
    """An execution whose state is stored where other calls can write to it."""

    async def interference(self) -> str | None:
        """As `obstacle`, for what only a look at that store can tell."""
        ...
