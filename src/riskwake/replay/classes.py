"""An object's classes by name, since the packages that define them may not be installed."""

from functools import lru_cache


def is_a(value: object, name: str) -> bool:
    kind: type = type(value)
    return name in class_names(kind)


@lru_cache(maxsize=256)
def class_names(kind: type) -> frozenset[str]:
    return frozenset(each.__name__ for each in kind.__mro__)
