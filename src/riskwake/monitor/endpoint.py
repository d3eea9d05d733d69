"""Requests to a riskwake server."""

from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from riskwake.model.errors import InputError, RiskwakeError
from riskwake.util.environment import setting, tidied
from riskwake.util.http import client, is_web_address, retry_after

if TYPE_CHECKING:
    import httpx

TIMEOUT_SECONDS = 10
_PASSING = (408, 429, 502, 503, 504)
_PROTOBUF = {"content-type": "application/x-protobuf"}


class Refused(RiskwakeError):
    """The server did not take a request."""


class Unavailable(Refused):
    """It may take the same request later."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


def endpoint_url(given: object = None) -> str | None:
    """The address of the server that was given, else of RISKWAKE_ENDPOINT's, if there is one."""
    url = tidied(str(given or "")) or setting("RISKWAKE_ENDPOINT")
    if url and not is_web_address(url):
        raise InputError(
            f"{'endpoint' if given else 'RISKWAKE_ENDPOINT'} must be the http:// or https:// "
            "address of a riskwake server, like http://127.0.0.1:4318"
        )
    return url and url.rstrip("/").removesuffix("/v1/traces").rstrip("/")


class Endpoint:
    def __init__(self, url: str) -> None:
        self._url = endpoint_url(url)
        token = (setting("RISKWAKE_TOKEN") or "").removeprefix("Bearer ")
        if not (token.isascii() and token.isprintable()):
            raise InputError("RISKWAKE_TOKEN must be printable ASCII")
        self._headers = {"authorization": f"Bearer {token}"} if token else {}

    def get(self, path: str) -> "httpx.Response":
        return self._request("GET", path, headers=self._headers)

    def post_spans(self, body: bytes) -> "httpx.Response":
        return self._request("POST", "/v1/traces", headers=self._headers | _PROTOBUF, content=body)

    def _request(self, method: str, path: str, **options: Any) -> "httpx.Response":
        import httpx

        url = f"{self._url}{path}"
        try:
            response = client().request(method, url, timeout=TIMEOUT_SECONDS, **options)
        except httpx.HTTPError as error:
            where = urlsplit(url).netloc.rpartition("@")[2]
            grpc = where.endswith(":4317")
            hint = "that is gRPC's port, and HTTP's is 4318" if grpc else "is `riskwake serve` up?"
            raise Unavailable(
                f"the riskwake server at {where} cannot be reached ({type(error).__name__}); {hint}"
            ) from None
        if not response.is_success:
            cause = f"the riskwake server answered {response.status_code}{_cause(response)}"
            if response.status_code in _PASSING:
                raise Unavailable(cause, retry_after(response.headers) or 0)
            raise Refused(cause)
        return response


def _cause(response: "httpx.Response") -> str:
    from google.protobuf.message import DecodeError
    from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

    try:
        said: str = Status.FromString(response.content).message[:200]
    except DecodeError:  # a proxy's page, perhaps
        said = ""
    if response.status_code in (401, 403) and "token" in (said or "token"):
        return "; set RISKWAKE_TOKEN to its ingest token"
    return said and f": {said}"
