"""Where alerts go: signed Standard Webhooks, chat and paging services, and Python functions."""

import base64
import hashlib
import hmac
import inspect
import re
import time
from collections.abc import Callable
from typing import Protocol

from riskwake.model.errors import InputError
from riskwake.pipeline.alerts.alert import Alert, encoded
from riskwake.pipeline.alerts.undelivered import TIMEOUT_SECONDS, Undelivered, refusal
from riskwake.util.environment import setting
from riskwake.util.http import client, is_web_address, retry_after

_SECRET_FORM = (
    "RISKWAKE_WEBHOOK_SECRET must be whsec_ and 24 to 64 random bytes in base64, "
    'as from: echo "whsec_$(openssl rand -base64 32)"'
)


class Destination(Protocol):
    name: str
    """Keys its messages in the outbox. Safe to log."""
    types: set[str] | None
    """The types of alert that it takes. None is all."""

    def deliver(self, alert: Alert) -> None: ...


class Webhook:
    types: set[str] | None = None

    def __init__(self, url: str, secrets: list[bytes]) -> None:
        # A chat service's URL is itself a secret.
        self.name = f"webhook {hashlib.sha256(url.encode()).hexdigest()[:8]}"
        self._url, self._secrets = url, secrets

    def deliver(self, alert: Alert) -> None:
        import httpx

        body, now = encoded(alert), str(int(time.time()))
        signed = f"{alert.id}.{now}.{body}".encode()
        signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self._secrets)
        headers = {
            "content-type": "application/json",
            "webhook-id": alert.id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(f"v1,{each.decode()}" for each in signatures),
        }
        try:
            # Streamed, so that the answer's body is never read.
            with client().stream(
                "POST", self._url, content=body, headers=headers, timeout=TIMEOUT_SECONDS
            ) as response:
                status, wait = response.status_code, retry_after(response.headers) or 0
        except httpx.HTTPError as error:
            raise Undelivered(type(error).__name__) from None
        if not 200 <= status < 300:
            raise refusal(status, wait)


class Function:
    types: set[str] | None = None

    def __init__(self, name: str, function: Callable[[Alert], object]) -> None:
        self.name, self._function = f"hook {name}", function

    def deliver(self, alert: Alert) -> None:
        if inspect.iscoroutine(result := self._function(alert)):
            import asyncio

            asyncio.run(result)


def destinations_from_environment() -> list[Destination]:
    """Several of any setting are separated by spaces; several secrets are for rotation."""
    return [*_webhooks(), *_notifiers()]


def _notifiers() -> list[Destination]:
    if not (urls := (setting("RISKWAKE_NOTIFY_URL") or "").split()):
        return []
    from riskwake.pipeline.alerts.notifier import Notifier

    return [Notifier(url, position) for position, url in enumerate(dict.fromkeys(urls), 1)]


def _webhooks() -> list[Destination]:
    urls = (setting("RISKWAKE_WEBHOOK_URL") or "").split()
    if not urls:
        return []
    if not all(is_web_address(url) and not re.search(r"[,;](https?://|$)", url) for url in urls):
        raise InputError(
            "RISKWAKE_WEBHOOK_URL must be http:// or https:// addresses, separated by spaces"
        )
    secrets = [_secret(each) for each in (setting("RISKWAKE_WEBHOOK_SECRET") or "").split()]
    if not secrets:
        raise InputError(_SECRET_FORM)
    return [Webhook(url, secrets) for url in dict.fromkeys(urls)]


def _secret(text: str) -> bytes:
    try:
        secret = base64.b64decode(text.removeprefix("whsec_"), validate=True)
    except ValueError:
        raise InputError(_SECRET_FORM) from None
    if not 24 <= len(secret) <= 64:
        raise InputError(_SECRET_FORM)
    return secret
