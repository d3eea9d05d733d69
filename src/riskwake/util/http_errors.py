"""What an SDK's exception says of the HTTP response behind it, also when a framework wrapped it."""

from collections.abc import Iterator, Mapping

from riskwake.util.http import retry_after

_MAX_CAUSES = 4


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then what it was raised from."""
    for _ in range(_MAX_CAUSES):
        if error is not None:
            yield error
            error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__


def http_status(error: BaseException) -> int | None:
    for cause in causes(error):
        response = getattr(cause, "response", None)
        for status in (
            getattr(cause, "status_code", None),
            getattr(response, "status_code", None),
            getattr(cause, "code", None),  # Google
            _boto_metadata(response).get("HTTPStatusCode"),
        ):
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


def wait_asked(error: BaseException) -> float | None:
    """In seconds."""
    for cause in causes(error):
        response = getattr(cause, "response", None)
        headers = getattr(response, "headers", None) or _boto_metadata(response).get("HTTPHeaders")
        if isinstance(headers, Mapping):
            return retry_after(headers)
    return None


def _boto_metadata(response: object) -> Mapping[str, object]:
    return response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
