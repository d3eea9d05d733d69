"""Values as bytes for another process. Only data goes in or comes out, never a function."""

import dataclasses
import enum
import io
import pickle
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import PosixPath, PurePosixPath
from typing import Any, TypeVar
from uuid import UUID

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from riskwake.util.hidden import hidden_fields

Kind = TypeVar("Kind", bound=type)

MAX_BYTES = 4 * 2**20
HIDES = "it holds a value that the app hides"

_allowed: list[type] = []
_STANDARD = {
    *(bool, int, float, complex, str, list, tuple, dict, set, frozenset),
    *(Counter, OrderedDict, defaultdict, deque, Decimal, UUID, PosixPath, PurePosixPath),
    *(date, datetime, time, timedelta, timezone),
}


class NotStorable(Exception):
    """The message says why, and quotes no value."""


def storable(kind: Kind) -> Kind:
    """Vouches for a class and its subclasses: they are only data, and hide nothing of the app's."""
    _allowed.append(kind)
    return kind


def dumps(value: Any, inspect: Callable[[Any], None] | None = None) -> bytes:
    """`inspect` sees every part of the value, and may raise NotStorable."""
    buffer = _Bounded()
    pickler = _Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.inspect = inspect
    try:
        pickler.dump(value)
    except NotStorable:
        raise
    except Exception as error:
        raise NotStorable(f"a value in it cannot be saved ({type(error).__name__})") from None
    return zlib.compress(buffer.getvalue(), 1)


def loads(data: bytes) -> Any:
    try:
        return _Unpickler(io.BytesIO(zlib.decompressobj().decompress(data, MAX_BYTES))).load()
    except NotStorable:
        raise
    except Exception as error:
        raise NotStorable(f"this version of the app cannot read it ({error!r})") from None


def _require_data(kind: Any) -> None:
    if not isinstance(kind, type) or not (
        kind in _STANDARD
        or dataclasses.is_dataclass(kind)
        or issubclass(kind, (BaseModel, enum.Enum, Exception, *_allowed))
        or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    ):
        raise NotStorable(f"it holds {getattr(kind, '__qualname__', 'a value')}, which is no data")


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > MAX_BYTES:
            raise NotStorable(f"it is larger than {MAX_BYTES >> 20} MB")
        return super().write(data)


class _Pickler(pickle.Pickler):
    inspect: Callable[[Any], None] | None = None

    def persistent_id(self, value: Any) -> None:
        if self.inspect:
            self.inspect(value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Secret | SecretStr | SecretBytes):
            raise NotStorable(HIDES)
        _require_data(value if callable(value) and hasattr(value, "__qualname__") else type(value))
        if isinstance(value, enum.Enum):
            return type(value), (value.value,)
        kind: type = type(value)
        has_fields = isinstance(value, BaseModel) or dataclasses.is_dataclass(kind)
        if has_fields and not isinstance(value, tuple(_allowed)):
            for name in hidden_fields(kind):
                if getattr(value, name, None):
                    raise NotStorable(f"{HIDES}, {kind.__qualname__}.{name}")
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        _require_data(kind := super().find_class(module, name))
        return kind
