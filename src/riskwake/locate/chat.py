"""A patient, frugal client for an OpenAI-compatible chat endpoint."""

import hashlib
import json
import random
import tempfile
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import httpx

from riskwake.locate.scoring import NoScore
from riskwake.model.errors import InputError

CHARACTERS_PER_TOKEN = 3  # on the careful side, for JSON and code
REPLY_TOKENS = 300
_RETRIED = frozenset({408, 409, 429, 500, 502, 503, 504})
_LONGEST_WAIT = 60.0
_MAX_REPLY_BYTES = 2**20
_REMEMBERED = 10_000


class ReplyCache:
    """The latest replies in memory, and all of them in a folder if there is one."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._recent: OrderedDict[str, str] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str) -> str | None:
        if (reply := self._recent.get(key)) is None and self._folder:
            with suppress(OSError, UnicodeError):
                return (self._folder / key).read_text("utf-8")
        return reply

    def put(self, key: str, reply: str) -> None:
        with self._lock:
            self._recent[key] = reply
            if len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)
        if self._folder:
            with suppress(OSError):  # a reply that cannot be kept is still a reply
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                    file.write(reply.encode(errors="replace"))
                Path(file.name).replace(self._folder / key)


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
        if not url.startswith(("http://", "https://")):
            raise InputError("the judge's URL should start with http:// or https://")
        if api_key and not (api_key.isascii() and api_key.isprintable() and " " not in api_key):
            raise InputError("the judge's API key has a space or a character that no key has")
        self._url = url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._client = httpx.Client(headers=headers, timeout=timeout)
        self._request, self._timeout, self._retries = request, timeout, retries
        self._budget, self._cache = token_budget, cache
        self._lock = threading.Lock()
        self._resume_at = 0.0
        self.tokens_used = 0

    def close(self) -> None:
        self._client.close()

    def ask(self, instruction: str, data: str, usable: Callable[[str], object] = bool) -> str:
        """Only a usable reply is cached, so that a bad one is asked for again next time."""
        messages = [{"role": "system", "content": instruction}, {"role": "user", "content": data}]
        body = {**self._request, "messages": messages}
        key = hashlib.sha256(json.dumps([self._url, body], sort_keys=True).encode()).hexdigest()
        if (reply := self._cache.get(key)) is None:
            estimate = (len(instruction) + len(data)) // CHARACTERS_PER_TOKEN + REPLY_TOKENS
            reply = self._post_patiently(body, estimate)
            if usable(reply):
                self._cache.put(key, reply)
        return reply

    def _post_patiently(self, body: Mapping[str, Any], estimate: int) -> str:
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
                    reply, tokens = _reply(content)
                    self._spend((tokens or estimate) - estimate)
                    return reply
                self._spend(-estimate)
                problem = f"the endpoint answered {response.status_code} {response.reason_phrase}"
                asked_wait = _retry_after(response.headers.get("Retry-After", ""))
                if response.status_code not in _RETRIED:
                    break
                if asked_wait is not None and asked_wait > _LONGEST_WAIT:
                    raise NoScore(f"{problem}, and asks to wait {asked_wait:.0f} s")
            if asked_wait is not None:  # it speaks to all our threads
                self._resume_at = max(self._resume_at, time.monotonic() + asked_wait)
            elif attempt < self._retries:
                time.sleep(min(_LONGEST_WAIT, 0.25 * 2**attempt * random.uniform(1, 2)))
        raise NoScore(problem)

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


def _reply(content: bytes) -> tuple[str, int | None]:
    try:
        answer = json.loads(content)
        text = answer["choices"][0]["message"]["content"]
        tokens = (answer.get("usage") or {}).get("total_tokens")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise NoScore("the endpoint's reply is not a chat completion") from None
    return text if isinstance(text, str) else "", tokens if isinstance(tokens, int) else None


def _retry_after(header: str) -> float | None:
    """In seconds, from a number of them or from a date."""
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return None
