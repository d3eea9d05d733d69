"""Helpers for the test suites of watched apps."""

from collections.abc import Iterator
from contextlib import contextmanager

from riskwake.monitor import faults
from riskwake.monitor.background import flush_workers

__all__ = ["strict"]


@contextmanager
def strict() -> Iterator[None]:
    """When the block ends, raises the first fault that riskwake kept from the app within it."""
    caught: list[Exception] = []
    faults.collectors.append(caught)
    try:
        yield
        flush_workers()
    finally:
        faults.collectors[:] = [other for other in faults.collectors if other is not caught]
    if caught:
        raise caught[0]
