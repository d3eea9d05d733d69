"""Waiting for all that is on its way out of the process."""

import time

from riskwake.util.background import FLUSH_SECONDS, catch_up, flush_workers
from riskwake.util.exiting import in_pool_worker
from riskwake.util.exporters import flush_spans
from riskwake.util.faults import contained

__all__ = ["flush", "flush_for_pool", "in_pool_worker"]

_BRIEFLY = 0.05
_gave_up = False


def flush(timeout: float = FLUSH_SECONDS) -> bool:
    """Waits for the store, hooks and exporters to catch up.

    False if they did not in time, or if any event was lost since the last flush.
    """
    deadline = time.monotonic() + timeout
    done = flush_workers(timeout)
    with contained("spans"):
        return flush_spans(deadline - time.monotonic()) and done
    return False


def flush_for_pool() -> None:
    """As a call ends in a pool's worker. A store that is stuck costs one wait, not one a call."""
    global _gave_up
    _gave_up = not catch_up(_BRIEFLY if _gave_up else FLUSH_SECONDS)
