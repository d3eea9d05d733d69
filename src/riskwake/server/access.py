"""Who may do what: tokens, and the browser sessions that they open."""

import hmac
import time
from collections.abc import Mapping, Sequence
from typing import Literal, Self, get_args

from riskwake.model.errors import InputError
from riskwake.server.refusal import Refusal
from riskwake.util.environment import setting

Right = Literal["ingest", "read", "admin"]
ALL_RIGHTS: frozenset[Right] = frozenset(get_args(Right))
SESSION_SECONDS = 12 * 3600
MIN_LENGTH = 16


class Tokens:
    """With none, everyone may do everything."""

    def __init__(self, by_right: Mapping[Right, Sequence[str]] | None = None) -> None:
        self._rights: dict[bytes, frozenset[Right]] = {}
        for right, tokens in (by_right or {}).items():
            for token in tokens:
                if len(token) < MIN_LENGTH or not token.isascii():
                    raise InputError(
                        f"{_variable(right)} needs at least {MIN_LENGTH} ASCII characters, "
                        "as from `openssl rand -hex 24`"
                    )
                held = self._rights.get(token.encode(), frozenset())
                self._rights[token.encode()] = ALL_RIGHTS if right == "admin" else held | {right}

    @classmethod
    def from_environment(cls) -> Self:
        return cls({right: (setting(_variable(right)) or "").split() for right in ALL_RIGHTS})

    @property
    def required(self) -> bool:
        return bool(self._rights)

    def rights(self, authorization: str | None, session: str | None = None) -> frozenset[Right]:
        if not self.required:
            return ALL_RIGHTS
        if authorization is not None:
            scheme, _, token = authorization.partition(" ")
            given = token.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
            matching = (r for known, r in self._rights.items() if hmac.compare_digest(known, given))
            return next(matching, frozenset())
        expires, _, signature = (session or "").partition(".")
        for known, rights in self._rights.items():
            if hmac.compare_digest(_sign(known, expires), signature.encode(errors="replace")):
                return rights if time.time() < int(expires) else frozenset()
        return frozenset()

    def open_session(self, token: str) -> str | None:
        """A cookie's value. It does not hold the token, and dies when the token is withdrawn."""
        if "read" not in self.rights(f"Bearer {token}"):
            return None
        expires = str(int(time.time()) + SESSION_SECONDS)
        return f"{expires}.{_sign(token.strip().encode(), expires).decode()}"


def demand(held: frozenset[Right], *enough: Right) -> None:
    if not held:
        raise Refusal(401, "this server needs a token, as in `Authorization: Bearer TOKEN`")
    if held.isdisjoint(enough):
        raise Refusal(403, f"this needs the {' or '.join(enough)} token")


def _sign(token: bytes, expires: str) -> bytes:
    message = f"riskwake session until {expires}".encode(errors="replace")
    return hmac.digest(token, message, "sha256").hex().encode()


def _variable(right: Right) -> str:
    return f"RISKWAKE_{right.upper()}_TOKEN"
