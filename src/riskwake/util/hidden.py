"""The fields that an app has marked as not to be shown."""

import dataclasses
import inspect
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, get_args

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo

HIDDEN = "[hidden]"


@dataclasses.dataclass(frozen=True)
class Hidden:
    """Stands for its value everywhere but in a record."""

    value: Any = dataclasses.field(repr=False)


@lru_cache(1024)
def hidden_fields(schema: type) -> frozenset[str]:
    """Of a pydantic model, a dataclass or a TypedDict: `repr=False`, `exclude=True` or a secret."""
    return frozenset(name for name, *marks in _fields(schema) if any(map(_hides, marks)))


def _fields(schema: type) -> Iterator[tuple[Any, ...]]:
    if issubclass(schema, BaseModel):
        yield from ((name, info, info.annotation) for name, info in schema.model_fields.items())
    elif dataclasses.is_dataclass(schema):
        yield from ((f.name, f, f.default, f.type) for f in dataclasses.fields(schema))
    else:
        yield from inspect.get_annotations(schema).items()


def _hides(mark: Any) -> bool:
    if isinstance(mark, FieldInfo | dataclasses.Field):
        return mark.repr is False or getattr(mark, "exclude", None) is True
    kind = getattr(mark, "__origin__", mark)
    if isinstance(kind, type) and issubclass(kind, Secret | SecretStr | SecretBytes):
        return True
    return any(map(_hides, get_args(mark)))
