"""A model behind an OpenAI-compatible endpoint, by way of the `openai` package and its retries."""

import json
import math
import os
import time
from collections.abc import Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from riskwake.review.chat_replies import (
    Completion,
    Messages,
    NoReply,
    Wasted,
    completion_in,
    quoting,
    words_in,
)
from riskwake.util.arguments import require
from riskwake.util.environment import setting
from riskwake.util.http import is_web_address, retry_after

if TYPE_CHECKING:
    from openai import APIStatusError, OpenAI

# A reasoning model refuses `max_tokens`, and counts its reasoning against the limit.
_REASONING_TOKENS = 4_000
REASONING_LIMIT = {"max_completion_tokens": _REASONING_TOKENS}
_LONGEST_WAIT = 60.0
_MAX_REPLY_BYTES = 2**20
_PLAIN_HEADERS = {
    "host",
    "accept",
    "accept-encoding",
    "content-type",
    "content-length",
    "user-agent",
}

deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
"""By `time.monotonic`. After it nobody waits for the reply, so no further request is sent."""


class _BadRequest(NoReply):
    """The endpoint will not take this body."""


class Endpoint:
    def __init__(
        self,
        url: str,
        model: str,
        defaults: Mapping[str, Any],
        parameters: Mapping[str, Any] | None,
        *,
        api_key: str | None,
        timeout: float,
        retries: int,
    ) -> None:
        """Any of the `defaults` that the endpoint refuses is given up. The `parameters` are not."""
        require(
            isinstance(url, str) and is_web_address(url),
            "the model's URL should be like https://host/v1 or http://host:port/v1",
        )
        parts = urlsplit(url)
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self._url = parts._replace(path=path, fragment="")
        self._is_openai = parts.scheme == "https" and parts.hostname == "api.openai.com"
        key = api_key or setting("RISKWAKE_JUDGE_API_KEY")
        self._key = key or (setting("OPENAI_API_KEY") if self._is_openai else None)
        require(
            not self._key or all("!" <= character <= "~" for character in self._key),
            "the model's API key has a space or a character that no key has",
        )
        given = {"model": model, **defaults, **(parameters or {})}
        self.request = {name: value for name, value in given.items() if value is not None}
        """What each request's body has beside its messages, if the endpoint takes it all."""
        self._optional = {*defaults, *REASONING_LIMIT} - {*(parameters or {})}
        self._accepted = dict(self.request)
        if "max_completion_tokens" in self.request:
            self._accepted.pop("max_tokens", None)
        self._proven = False
        self._timeout, self._retries = timeout, retries
        self._clients: dict[int, OpenAI] = {}  # by process: a connection must not cross a fork

    @property
    def reply_limit(self) -> int:
        limit = self._accepted.get("max_completion_tokens", self._accepted.get("max_tokens"))
        return limit if isinstance(limit, int) else _REASONING_TOKENS

    def identify(self, messages: Messages) -> object:
        url = self._url._replace(path=f"{self._url.path}/chat/completions").geturl()
        return [url, {**self.request, "messages": messages}]

    def close(self) -> None:
        if client := self._clients.pop(os.getpid(), None):
            client.close()

    def complete(self, messages: Messages) -> Completion:
        request = first = self._accepted
        proven, unexplained = self._proven, None
        while True:
            try:
                reply = self._post(request, messages)
            except _BadRequest as refusal:
                named = [key for key in request if key != "model" and key in str(refusal).lower()]
                unexplained = unexplained or (None if named else refusal)
                # Once a request has passed, a refusal is about the run and not the defaults.
                if proven or (plainer := self._plainer(request, named)) is None:
                    raise unexplained or refusal from None
                request = plainer
            else:
                if request is not first:  # or it would undo what another thread has learnt
                    self._accepted = request
                self._proven = True
                return reply

    def allow_longer_replies(self) -> None:
        """Unless the limit is the user's own."""
        if "max_tokens" in self._optional and "max_tokens" in self._accepted:
            self._accepted = self._accepted | {"max_tokens": _REASONING_TOKENS}

    def _plainer(self, request: dict[str, Any], named: list[str]) -> dict[str, Any] | None:
        """Without a default that the refusal names, or if it names nothing, without the next."""
        order = ("response_format", "temperature", "max_tokens", "max_completion_tokens")
        left = (name for name in order if name in request and name in self._optional)
        if (refused := next((name for name in left if name in named or not named), None)) is None:
            return None
        plainer = {name: value for name, value in request.items() if name != refused}
        renamed = refused == "max_tokens" and "max_completion_tokens" in self._optional
        return plainer | REASONING_LIMIT if renamed else plainer

    def _post(self, request: Mapping[str, Any], messages: Messages) -> Completion:
        import openai

        create = self._client().chat.completions.with_streaming_response.create
        try:
            with create(
                model=request["model"], messages=[], extra_body={**request, "messages": messages}
            ) as response:
                return completion_in(json.loads(self._read(response.iter_bytes())))
        except openai.APIStatusError as error:
            refusal = _BadRequest if error.status_code in (400, 422) else NoReply
            raise refusal(self._problem(error)) from None
        except NoReply:
            raise
        except (ValueError, RecursionError):
            raise NoReply("the endpoint's reply is not a chat completion") from None
        except Exception as error:  # the package lets its HTTP library's errors out of a stream
            name = type(error.__cause__ or error).__name__
            late = name in ("ReadTimeout", "TimeoutError")
            raise (Wasted if late else NoReply)(f"{name} from the endpoint") from None

    def _read(self, chunks: Any) -> bytes:
        # The package times each read, so a reply that trickles needs a deadline of its own.
        until, content = time.monotonic() + self._timeout, b""
        for chunk in chunks:
            if len(content := content + chunk) > _MAX_REPLY_BYTES:
                raise NoReply("the endpoint's reply is larger than 1 MiB")
            if time.monotonic() > until:
                raise Wasted("ReadTimeout from the endpoint")
        return content

    def _problem(self, error: "APIStatusError") -> str:
        """It is logged and stored, and some endpoints quote the key that they refuse."""
        response, words = error.response, words_in(error.body)
        status = f"the endpoint answered {response.status_code} {response.reason_phrase}".strip()
        problem = quoting(status, words.replace(self._key, "…") if self._key else words)
        wait = retry_after(response.headers) or 0
        return f"{problem}; it asks to wait {wait:.0f} s" if wait > _LONGEST_WAIT else problem

    def _client(self) -> "OpenAI":
        import openai

        if (client := self._clients.get(os.getpid())) is None:
            hooks: Any = {"request": [_stop_if_late, self._authorise], "response": [_mark_hopeless]}
            client = openai.OpenAI(
                base_url=self._url._replace(query="").geturl(),
                default_query=dict(parse_qsl(self._url.query)),
                api_key=self._key or "none",
                # A host that is down must show as such before the whole time has passed.
                timeout=openai.Timeout(self._timeout, connect=self._timeout / 6),
                max_retries=self._retries,
                http_client=openai.DefaultHttpxClient(event_hooks=hooks, follow_redirects=False),
            )
        return self._clients.setdefault(os.getpid(), client)

    def _authorise(self, request: Any) -> None:
        """The package adds headers from OPENAI_* settings, which are meant for no other host."""
        if self._is_openai:
            return
        basic = request.headers.get("Authorization") if self._url.username else None
        for name in set(request.headers) - _PLAIN_HEADERS:
            if not name.startswith("x-stainless-"):  # which the package reads back
                del request.headers[name]
        if authorization := basic or (self._key and f"Bearer {self._key}"):
            request.headers["Authorization"] = authorization


def _stop_if_late(request: Any) -> None:
    if time.monotonic() > deadline.get():
        raise TimeoutError


def _mark_hopeless(response: Any) -> None:
    """The package would retry an account that has no credit, and wait for minutes."""
    broke = response.status_code == 429 and b"insufficient_quota" in response.read()
    patience = min(_LONGEST_WAIT, deadline.get() - time.monotonic())
    if broke or (retry_after(response.headers) or 0) > patience:
        response.headers["X-Should-Retry"] = "false"
