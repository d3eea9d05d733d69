"""Work at a process's end, also in the children of `multiprocessing`, which skip `atexit`."""

import atexit
import os
import sys
from collections.abc import Callable
from functools import cache

_functions: list[Callable[[], object]] = []


def at_exit(function: Callable[[], object]) -> None:
    """They are called in this order, once."""
    _functions.append(function)


def watch_for_exit() -> None:
    """Call when a process first has something to lose: a child forgets its parent's finalizers."""
    _register_finalizer(os.getpid())


def in_pool_worker() -> bool:
    """A `multiprocessing.Pool` may end its workers with SIGTERM, as its `with` block does."""
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and "PoolWorker" in multiprocessing.current_process().name


@cache
def _register_finalizer(process: int) -> None:
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        from multiprocessing.util import Finalize

        Finalize(None, _call_all, exitpriority=100)  # before queues close, which logging may use


def _call_all() -> None:
    atexit.unregister(_call_all)
    for function in _functions:
        function()


atexit.register(_call_all)
