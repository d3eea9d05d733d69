"""What every HTTP request passes: checks on where it came from, and refusals in its own format."""

from collections.abc import Callable
from urllib.parse import urlsplit

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from riskwake.model.errors import InputError, StoreError
from riskwake.server import otlp_http
from riskwake.server.dependencies import COOKIE
from riskwake.server.receiver import fault, unavailable
from riskwake.server.refusal import Refusal
from riskwake.server.settings import ServerSettings, is_loopback

MAX_API_BODY_BYTES = 2**20
_HEADERS = {
    "content-security-policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; "
    "form-action 'self'; object-src 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    def __init__(
        self, app: ASGIApp, settings: ServerSettings, refuse: Callable[[Request, Refusal], Response]
    ) -> None:
        self._app, self._refuse = app, refuse
        self._public = urlsplit(settings.public_url or "").netloc.lower()
        self._loopback_only = is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            self._check_source(request)
            if scope["path"] not in (otlp_http.PATH, otlp_http.LOGS_PATH):  # with their own limits
                receive = await _buffered(receive)
            return await self._app(scope, receive, send_with_headers)
        except Refusal as error:
            refusal = error
        except InputError as error:
            refusal = Refusal(422, str(error))
        except StoreError as error:
            refusal = unavailable(error)
        except Exception as error:
            refusal = fault(error)
        return await self._refuse(request, refusal)(scope, receive, send_with_headers)

    def _check_source(self, request: Request) -> None:
        """A page elsewhere can make a browser call us, and by DNS can even pose as our host."""
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        named = host.rpartition(":")[0] if host.rfind(":") > host.rfind("]") else host
        ours = {host, self._public} - {""}
        if self._loopback_only and not (
            is_loopback(named.strip("[]")) or host == self._public != ""
        ):
            raise Refusal(
                403, "this server answers to localhost only; behind a proxy, set --public-url"
            )
        if origin is not None and origin.lower().partition("://")[2] not in ours:
            raise Refusal(403, "requests from other sites are refused")
        if request.method not in ("GET", "HEAD") and origin is None:
            site = request.headers.get("sec-fetch-site", "same-origin")
            by_cookie = COOKIE in request.cookies and "authorization" not in request.headers
            if by_cookie or site not in ("same-origin", "none"):
                raise Refusal(403, "a write from a browser must say which site it is from")


async def _buffered(receive: Receive) -> Receive:
    """Reads the body ahead, to refuse it before it is parsed if it is too large."""
    messages: list[Message] = []
    size = 0
    while not messages or messages[-1].get("more_body"):
        messages.append(await receive())
        size += len(messages[-1].get("body", b""))
        if size > MAX_API_BODY_BYTES:
            raise Refusal(413, f"a request's body may hold at most {MAX_API_BODY_BYTES:,} bytes")
    messages.reverse()

    async def replay() -> Message:
        return messages.pop() if messages else await receive()

    return replay
