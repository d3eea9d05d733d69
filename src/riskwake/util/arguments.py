"""Checks on what a user passes in."""

import inspect

from riskwake.model.errors import InputError
from riskwake.model.limits import MAX_NAME_LENGTH


def require(holds: bool, message: str) -> None:
    if not holds:
        raise InputError(message)


def is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value > 0


def is_between(low: float, value: object, high: float = float("inf")) -> bool:
    return isinstance(value, int | float) and low < value < high


def is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= MAX_NAME_LENGTH and value.isprintable()


def require_function(name: str, function: object, *parameters: str) -> None:
    """Now, since one that is first called in a rollback would fail when it is needed most."""
    wanted = f"{name} must be a function of ({', '.join(parameters)})"
    if not callable(function):
        raise InputError(wanted)
    if hasattr(function, "__wrapped__"):
        return  # a decorator may supply some arguments itself
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # some built-in functions do not say
        return
    try:
        signature.bind(*parameters)
    except TypeError:
        raise InputError(f"{wanted}, not of ({', '.join(signature.parameters)})") from None
