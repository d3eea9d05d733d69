"""A patient, frugal client for an OpenAI-compatible chat endpoint."""

import hashlib
import json
import random
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import httpx

from riskwake.locate.chat_replies import Completion, completion_in, refusal_in
from riskwake.locate.reply_cache import ReplyCache
from riskwake.locate.scoring import NoScore
from riskwake.model.base import encodable
from riskwake.model.errors import InputError
from riskwake.util.arguments import require

CHARACTERS_PER_TOKEN = 3  # on the careful side, for JSON and code
REPLY_TOKENS = 300
DEFAULTS = {"temperature": 0, "max_tokens": REPLY_TOKENS}
# OpenAI's reasoning models refuse both defaults, and count their reasoning against the limit.
_INSTEAD: dict[str, dict[str, int]] = {
    "temperature": {},
    "max_tokens": {"max_completion_tokens": 4_000},
}
_LONGEST_WAIT = 60.0
_MAX_REPLY_BYTES = 2**20
_MAX_QUOTED = 300


class _BadRequest(NoScore):
    """The endpoint will not take this body."""


class Chat:
    def __init__(
        self,
        url: str,
        request: Mapping[str, Any],
        *,
        api_key: str | None,
        timeout: float,
        retries: int,
        token_budget: int,
        cache: ReplyCache,
    ) -> None:
        """`request` is what every request's body has beside its messages."""
        if api_key and not (api_key.isascii() and api_key.isprintable() and " " not in api_key):
            raise InputError("the judge's API key has a space or a character that no key has")
        self._url, self._api_key = _completions_url(url), api_key
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._client = httpx.Client(headers=headers, timeout=timeout)
        self._request, self._timeout, self._retries = request, timeout, retries
        self._accepted = dict(request)
        """The request, less what the endpoint has refused."""
        if "max_completion_tokens" in request:
            self._accepted.pop("max_tokens", None)
        self._budget, self._cache = token_budget, cache
        self._lock = threading.Lock()
        self._resume_at = 0.0
        self.tokens_used = 0

    def close(self) -> None:
        self._client.close()

    def ask(self, instruction: str, data: str, usable: Callable[[str], object] = bool) -> str:
        """Only a usable reply is cached, so that a bad one is asked for again next time."""
        messages = [{"role": "system", "content": instruction}, {"role": "user", "content": data}]
        asked = [self._url, {**self._request, "messages": messages}]
        key = hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()
        if (known := self._cache.get(key)) is not None:
            return known
        reply = self._complete(messages)
        if usable(reply.text):
            self._cache.put(key, reply.text)
        elif reply.cut_off:
            limit = _reply_limit(self._accepted)
            at = f" at {limit:,} tokens" if limit else ""
            raise NoScore(f"its reply was cut off{at}; allow more with Judge(parameters=)")
        return reply.text

    def _complete(self, messages: list[dict[str, str]]) -> Completion:
        """Gives up a default that the endpoint refuses by name, and remembers that."""
        prompt = sum(len(message["content"]) for message in messages) // CHARACTERS_PER_TOKEN
        request = self._accepted
        while True:
            estimate = prompt + (_reply_limit(request) or REPLY_TOKENS)
            try:
                reply = self._post_patiently({**request, "messages": messages}, estimate)
            except _BadRequest as error:
                if not (refused := _unsupported_default(request, str(error))):
                    raise
                kept = {name: value for name, value in request.items() if name != refused}
                request = kept | _INSTEAD[refused]
            else:
                self._accepted = request
                return reply

    def _post_patiently(self, body: Mapping[str, Any], estimate: int) -> Completion:
        for attempt in range(self._retries + 1):
            time.sleep(max(0.0, self._resume_at - time.monotonic()))
            self._spend(estimate, check=True)
            asked_wait = None
            try:
                response, content = self._post(body)
            except httpx.HTTPError as error:
                problem = f"{type(error).__name__} from the endpoint"
                if not isinstance(error, httpx.ReadTimeout):  # a time-out may still be billed
                    self._spend(-estimate)
            else:
                if response.is_success:
                    reply = completion_in(content)
                    self._spend((reply.tokens or estimate) - estimate)
                    return reply
                self._spend(-estimate)
                message, may_pass, asked_wait = refusal_in(response, content)
                problem = self._problem(response, message)
                if not may_pass:
                    raise (_BadRequest if response.status_code == 400 else NoScore)(problem)
                if asked_wait is not None and asked_wait > _LONGEST_WAIT:
                    raise NoScore(f"{problem}; it asks to wait {asked_wait:.0f} s")
            if asked_wait is not None:  # it speaks to all our threads
                self._resume_at = max(self._resume_at, time.monotonic() + asked_wait)
            elif attempt < self._retries:
                time.sleep(min(_LONGEST_WAIT, 0.25 * 2**attempt * random.uniform(1, 2)))
        raise NoScore(problem)

    def _problem(self, response: httpx.Response, message: str) -> str:
        """It is stored with the run, and some endpoints quote the key that they refuse."""
        status = f"the endpoint answered {response.status_code} {response.reason_phrase}".strip()
        if self._api_key:
            message = message.replace(self._api_key, "…")
        quoted = " ".join(encodable(message[:_MAX_QUOTED]).split()).rstrip(".")
        return f"{status}: {quoted}" if quoted else status

    def _post(self, body: Mapping[str, Any]) -> tuple[httpx.Response, bytes]:
        # httpx times each read, so a reply that trickles needs a deadline of its own.
        deadline, content = time.monotonic() + self._timeout, b""
        with self._client.stream("POST", self._url, json=body) as response:
            for chunk in response.iter_bytes():
                content += chunk
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("too slow")
                if len(content) > _MAX_REPLY_BYTES:
                    raise NoScore("the endpoint's reply is larger than 1 MiB")
        return response, content

    def _spend(self, tokens: int, *, check: bool = False) -> None:
        with self._lock:
            if check and self.tokens_used + tokens > self._budget:
                raise NoScore(f"its budget of {self._budget:,} tokens is spent")
            self.tokens_used += tokens


def _completions_url(base: str) -> str:
    wanted = "the judge's URL should be like https://host/v1 or http://host:port/v1"
    try:
        url = httpx.URL(base)
    except httpx.InvalidURL:
        raise InputError(wanted) from None
    require(url.scheme in ("http", "https") and bool(url.host), wanted)
    path = url.path.rstrip("/").removesuffix("/chat/completions")
    return str(url.copy_with(path=f"{path}/chat/completions"))


def _unsupported_default(request: Mapping[str, Any], problem: str) -> str | None:
    """By the message, since proxies pass that on and often drop the error's `param`."""
    named = (name for name in DEFAULTS if name in problem and request.get(name) == DEFAULTS[name])
    return next(named, None) if "support" in problem else None


def _reply_limit(request: Mapping[str, Any]) -> int | None:
    limit = request.get("max_completion_tokens", request.get("max_tokens"))
    return limit if isinstance(limit, int) else None
