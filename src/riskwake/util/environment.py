"""Settings from the environment, which often come through a .env file that Windows saved."""

import os
import string

_BOM = "\ufeff"
_PADDING = string.whitespace + _BOM


def setting(name: str) -> str | None:
    """The variable's value, tidied. None if it is unset or empty."""
    # A file's byte order mark sticks to the name of its first variable.
    return tidied(os.environ.get(name) or os.environ.get(_BOM + name) or "") or None


def tidied(value: str) -> str:
    """Without padding, or the quotes that `docker --env-file` and cmd.exe leave on."""
    value = value.strip(_PADDING)
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        return value[1:-1].strip(_PADDING)
    return value
