"""The ways in which a delivery fails."""

from riskwake.model.errors import RiskwakeError

TIMEOUT_SECONDS = 15
_TEMPORARY = (408, 409, 425, 429)


class Undelivered(RiskwakeError):
    """This try failed."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Refused(Undelivered):
    """Another try would fail too."""


class Gone(Refused):
    """The receiver wants no more alerts."""


def refusal(status: int, retry_after: float = 0) -> Undelivered:
    """Slack's API refuses with a 200, and says why in the body."""
    temporary = status in _TEMPORARY or status >= 500 or 300 <= status < 400
    kind = Undelivered if temporary else Gone if status == 410 else Refused
    return kind(f"it answered {status}", retry_after)
