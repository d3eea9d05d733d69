"""An `Execution` for a framework that can simply be called again."""

import copy
from collections.abc import AsyncGenerator, Collection, Iterable, Sequence
from contextlib import aclosing
from typing import Any, Self

from riskwake.model.run import Barrier
from riskwake.monitor.live.recorder import Recorder
from riskwake.replay.frames import Frame
from riskwake.replay.journal import Journal


class JournalExecution:
    """A re-run makes the same call, and the journal answers the model and tool calls that it keeps.

    A subclass has `run`. If a call changes the app's state, it does so in `adopt`.
    """

    output: Any = None
    paused = False
    replayable = False

    def __init__(self) -> None:
        self._root = Frame("call", resumable=True)

    def run(self, journal: Journal) -> AsyncGenerator[Any, None]:
        """Calls the app, yields what it streams, and sets `output`."""
        raise NotImplementedError

    async def stream(self, recorder: Recorder) -> AsyncGenerator[Any, None]:
        journal = Journal(recorder, self._root)
        async with aclosing(self.run(journal)) as chunks:
            async for chunk in chunks:
                yield chunk
        journal.require_kept_calls()

    def reach(self, step_ids: Collection[str]) -> set[str]:
        return self._root.reach(set(step_ids))

    def barriers(self) -> Sequence[Barrier]:
        return ()

    def obstacle(self) -> str | None:
        return None

    def fork(self, redo: Collection[str], *, background: bool = False) -> Self:
        forked = copy.copy(self)
        forked._root, forked.output, forked.paused = self._root.reopened(set(redo)), None, False
        return forked

    def withdrawal(self) -> Iterable[Any]:
        return ()

    async def adopt(self) -> Iterable[Any]:
        return ()
