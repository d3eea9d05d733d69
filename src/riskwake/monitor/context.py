"""What a caller says about the runs inside a `with` block."""

import asyncio
import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from riskwake.model.report import Report
from riskwake.util.arguments import is_name, require

_captures: ContextVar[tuple[list[Report], ...]] = ContextVar("riskwake_captures", default=())
_script_captures: tuple[list[Report], ...] = ()


@contextmanager
def capture() -> Iterator[list[Report]]:
    """Gathers the report of each call of a watched app that starts inside the block.

    Captures in different threads or tasks do not mix. One that a script opens on its main
    thread also gathers from plain threads, which inherit no context.
    """
    global _script_captures
    reports: list[Report] = []
    token = _captures.set((*_captures.get(), reports))
    if in_script := _in_script():
        _script_captures = (*_script_captures, reports)
    try:
        yield reports
    finally:
        _captures.reset(token)
        if in_script:
            _script_captures = tuple(other for other in _script_captures if other is not reports)


def open_captures() -> tuple[list[Report], ...]:
    return _captures.get() or _script_captures


def _in_script() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return threading.current_thread() is threading.main_thread()
    return False


@dataclass(frozen=True)
class Identity:
    run_id: str | None = None
    task_id: str | None = None
    conversation_id: str | None = None
    _uses: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def claim_run_id(self) -> str | None:
        use = next(self._uses)
        return self.run_id if use == 1 or self.run_id is None else f"{self.run_id[:500]}-{use}"


_NOBODY = Identity()
identity: ContextVar[Identity] = ContextVar("riskwake_identity", default=_NOBODY)


@contextmanager
def identify(
    *, run_id: str | None = None, task_id: str | None = None, conversation_id: str | None = None
) -> Iterator[None]:
    """Names the runs that start inside the block. After the first, ids get `-2`, `-3` and so on."""
    for value in (run_id, task_id, conversation_id):
        require(value is None or is_name(value), f"an id must be a short string, not {value!r}")
    token = identity.set(Identity(run_id, task_id, conversation_id))
    try:
        yield
    finally:
        identity.reset(token)
