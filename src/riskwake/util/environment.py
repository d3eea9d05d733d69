"""Settings from the environment."""

import os
import re


def setting(name: str) -> str | None:
    """The variable's value, tidied. None if it is unset or empty."""
    return tidied(os.environ.get(name, "")) or None


def tidied(value: str) -> str:
    """Without padding, or the quotes that `docker --env-file` and cmd.exe leave on."""
    return re.sub(r"""(?s)\A(["'])(.*)\1\Z""", r"\2", value.strip()).strip()
