"""Every error that riskwake raises on purpose.

RiskwakeError
├── InputError        a file or an argument cannot be used; the message names the cause
├── StoreError        the store cannot be opened, read or written
├── RecoveryFailed    no attempt passed, and the original result is no longer true
├── NotRepaired       `repair` refused, or no re-run passed; the original result stands
└── RunStopped        the alarm stopped the run, as `on_alarm="stop"` asked
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from riskwake.model.report import Report


class RiskwakeError(Exception):
    """The base of all of riskwake's errors."""


class InputError(RiskwakeError, ValueError):
    """A file or an argument cannot be used."""


class StoreError(RiskwakeError):
    """The store cannot be opened, read or written."""


class NotRepaired(RiskwakeError):
    """`repair` changed nothing, and the message says why."""


class _ReportedError(RiskwakeError):
    def __init__(self, message: str, report: Report) -> None:
        # Both go into `args`, so that the error survives pickling by a task queue.
        super().__init__(message, report)
        self.report = report

    def __str__(self) -> str:
        return str(self.args[0])


class RecoveryFailed(_ReportedError):
    """Recovery changed the world and then failed, so the original result would be a lie."""


class RunStopped(_ReportedError):
    """The alarm stopped the run."""
