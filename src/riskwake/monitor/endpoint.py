"""Requests to a riskwake server."""

import os
from functools import cache
from typing import TYPE_CHECKING, Any

from riskwake.model.errors import InputError, RiskwakeError

if TYPE_CHECKING:
    import httpx

TIMEOUT_SECONDS = 10
_PASSING = (408, 429, 502, 503, 504)


class Refused(RiskwakeError):
    """The server did not take a request."""


class Unavailable(Refused):
    """It may take the same request later."""


class Endpoint:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/").removesuffix("/v1/traces")
        token = os.environ.get("RISKWAKE_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError("RISKWAKE_TOKEN must be printable ASCII")
        self._headers = {"authorization": f"Bearer {token}"} if token else {}

    def get(self, path: str) -> "httpx.Response":
        return self._request("GET", path, {})

    def post_spans(self, body: bytes) -> "httpx.Response":
        protobuf = {"content-type": "application/x-protobuf"}
        return self._request("POST", "/v1/traces", protobuf, content=body)

    def _request(
        self, method: str, path: str, headers: dict[str, str], **options: Any
    ) -> "httpx.Response":
        import httpx

        client, headers = _client(os.getpid()), self._headers | headers
        try:
            response = client.request(method, self.url + path, headers=headers, **options)
        except httpx.HTTPError as error:
            cause = type(error).__name__
            raise Unavailable(f"the riskwake server cannot be reached ({cause})") from None
        if not response.is_success:
            status = response.status_code
            hint = "; set RISKWAKE_TOKEN to its ingest token" if status in (401, 403) else ""
            kind = Unavailable if status in _PASSING else Refused
            raise kind(f"the riskwake server answered {status}{hint}")
        return response


@cache
def _client(process: int) -> "httpx.Client":
    import logging

    import httpx

    # httpx logs each request, and an app that logs at INFO should not see ours every second.
    logging.getLogger("httpx").addFilter(lambda r: not (r.threadName or "").startswith("riskwake-"))
    return httpx.Client(timeout=TIMEOUT_SECONDS)
