"""What a caller says about the runs inside a `with` block."""

import itertools
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TypeVar

from riskwake.model.report import Report
from riskwake.util.arguments import is_name, require
from riskwake.util.threads import loop_is_running

T = TypeVar("T")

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
    if in_script := _in_script():
        _script_captures = (*_script_captures, reports)
    try:
        with _holding(_captures, (*_captures.get(), reports)):
            yield reports
    finally:
        if in_script:
            _script_captures = tuple(other for other in _script_captures if other is not reports)


def open_captures() -> tuple[list[Report], ...]:
    return _captures.get() or _script_captures


def _in_script() -> bool:
    return threading.current_thread() is threading.main_thread() and not loop_is_running()


@dataclass(frozen=True)
class Identity:
    run_id: str | None = None
    task_id: str | None = None
    conversation_id: str | None = None
    metadata: Mapping[str, object] = field(default_factory=dict)
    _uses: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def claim_run_id(self) -> str | None:
        use = next(self._uses)
        return self.run_id if use == 1 or self.run_id is None else f"{self.run_id[:500]}-{use}"


_NOBODY = Identity()
identity: ContextVar[Identity] = ContextVar("riskwake_identity", default=_NOBODY)


@contextmanager
def identify(
    *,
    run_id: str | None = None,
    task_id: str | None = None,
    conversation_id: str | None = None,
    metadata: Mapping[str, object] | None = None,
) -> Iterator[None]:
    """Names the runs that start inside the block. After the first, ids get `-2`, `-3` and so on.

    `metadata` is kept with them, and adds to that of an enclosing block.
    """
    ids = run_id, task_id, conversation_id
    for value in ids:
        require(value is None or is_name(value), f"an id must be a short string, not {value!r}")
    require(
        metadata is None or (isinstance(metadata, Mapping) and all(map(is_name, metadata))),
        "metadata must be a dict whose keys are short strings",
    )
    outer = identity.get()
    names = Identity(*ids) if metadata is None or any(ids) else outer
    with _holding(identity, replace(names, metadata={**outer.metadata, **(metadata or {})})):
        yield


@contextmanager
def _holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    before = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        variable.set(before)  # `reset` raises in a generator that a web server steps from threads
