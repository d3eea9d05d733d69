"""Lets a write name the state that it expects, so that a stale page cannot undo newer work."""

import hashlib

from riskwake.model.errors import InputError


class Changed(InputError):
    """What a write expected is no longer so."""


def version_of(state: object) -> str:
    """Equal states have equal versions, so a write that is undone brings the old one back."""
    return hashlib.blake2b(ascii(state).encode(), digest_size=8).hexdigest()


def require_version(version: str, expected: str | None, what: str) -> None:
    if expected not in (None, version):
        raise Changed(f"{what} changed in the meantime")
