"""Which errors a re-run can mend, and how."""

import re
from collections.abc import Mapping
from typing import Literal

from riskwake.util.http_errors import causes, http_status

ErrorClass = Literal["correct", "wait", "stop"]

_NO_MONEY = re.compile(r"insufficient_quota|billing_hard_limit|credit balance is too low")
_FILTERED = re.compile(r"content.?(filter|policy|management)", re.IGNORECASE)
# By the names of classes, since the packages that define them may not be installed.
_OUTAGE = re.compile(
    r"RateLimit|Throttl|Overloaded|ServiceUnavailable|ConnectionError|ConnectError"
    r"|Timeout(Error|Exception)|RemoteProtocolError"
)
_DELIBERATE = re.compile(
    r"LimitExceeded|MaxTurns|GraphRecursion|Guardrail|Tripwire|PIIDetection|Moderation"
    r"|Content(Filter|Policy)|Authentication|NoCredentials|MiddlewareFailure|WorkflowConvergence"
)


def class_of(
    error: Exception, overrides: Mapping[type[Exception], ErrorClass], *, from_model: bool
) -> ErrorClass:
    """`from_model`: a model call raised it. A tool's 403 or 404 may come of a wrong argument."""
    kinds = [kind for cause in causes(error) for kind in type(cause).__mro__]
    if kind := next((kind for kind in kinds if kind in overrides), None):
        return overrides[kind]
    status, names = http_status(error), " ".join(kind.__name__ for kind in kinds)
    if status in (401, 402) or (status and _NO_MONEY.search(str(error))):
        return "stop"
    if from_model and (status in (403, 404) or (status == 400 and _FILTERED.search(str(error)))):
        return "stop"
    if status in (408, 429) or (status or 0) >= 500 or _OUTAGE.search(names):
        return "wait"
    return "stop" if _DELIBERATE.search(names) else "correct"
