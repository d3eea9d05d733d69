"""How the server is set up, checked before it starts."""

import ipaddress
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from riskwake.model.errors import InputError
from riskwake.model.profile import Profile
from riskwake.pipeline.alerts.destinations import Destination
from riskwake.pipeline.intake.intake import IDLE_SECONDS
from riskwake.pipeline.prices import own_prices
from riskwake.review.reviewer import Reviewer
from riskwake.server.access import Tokens
from riskwake.store.location import is_postgresql, max_bytes
from riskwake.util.http import is_web_address

Role = Literal["receiver", "worker"]


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    store: str = field(repr=False)
    role: Role | None = None
    """None is one process that does everything."""
    broker: str | None = field(default=None, repr=False)
    claim_seconds: float = 30
    max_backlog: int = 20_000
    host: str = "127.0.0.1"
    port: int = 4318
    grpc_port: int | None = None
    public_url: str | None = None
    """Where people reach the server, if that is not where it listens."""
    tokens: Tokens = field(default_factory=Tokens)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    profile: Profile | None = None
    reviewer: Reviewer | None = None
    auto_fit: bool = False
    destinations: Sequence[Destination] = ()
    idle_seconds: float = IDLE_SECONDS
    max_age_seconds: float | None = None
    max_store_bytes: int = field(default_factory=max_bytes)
    max_body_bytes: int = 64 * 2**20

    def __post_init__(self) -> None:
        own_prices()  # so that a typo stops the start, and not a page
        if (self.role is None) != (self.broker is None):
            raise InputError("--role and --broker (or RISKWAKE_BROKER) go together")
        if self.role and not is_postgresql(self.store):
            raise InputError("receivers and workers share a PostgreSQL store: name it with --store")
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("TLS needs both --tls-cert and --tls-key")
        public = self.public_url
        if public is not None and (not is_web_address(public) or urlsplit(public).path.strip("/")):
            raise InputError("--public-url is an http:// or https:// address with no path")
        if math.isnan(self.idle_seconds + self.claim_seconds + (self.max_age_seconds or 0)):
            raise InputError("--idle-seconds, --claim-seconds and --retain-days take numbers")
        for host in (self.host, *([urlsplit(public).hostname or ""] if public else [])):
            if not is_loopback(host) and not self.tokens.required:
                raise InputError(
                    f"other machines can reach {host or 'every address'}, so it needs tokens: set "
                    "RISKWAKE_INGEST_TOKEN, RISKWAKE_READ_TOKEN and RISKWAKE_ADMIN_TOKEN"
                )

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    @property
    def url(self) -> str:
        own = f"{'https' if self.tls_cert else 'http'}://{self.address(self.port)}"
        return (self.public_url or own).rstrip("/")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
