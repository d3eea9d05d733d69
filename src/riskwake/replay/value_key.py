"""Whether two calls were given the same values, by the values themselves and not by their text."""

import dataclasses
import enum
import functools
import hashlib
import types
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from riskwake.util.storable import storable

_MAX_VALUES = 1_000_000
_SCALARS = (type(None), bool, int, float, complex)
_FUNCTIONS = (types.FunctionType, types.MethodType, types.BuiltinFunctionType)


@storable
class ValueKey:
    """Taken before a call. One of what cannot be compared equals no other.

    `normalise` may replace any part first, as with a message whose id is new each time.
    """

    __slots__ = ("_digest", "_kept", "_shared")

    def __init__(self, value: Any, normalise: Callable[[Any], Any] | None = None) -> None:
        self._take(_Reader(normalise), value)

    def _take(self, reader: "_Reader", value: Any) -> None:
        self._digest: bytes | None
        try:
            self._digest = reader.read(value)
        except Exception:
            self._digest = None
        self._shared, self._kept = reader.shared, reader.kept

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        """In another process, what was known by its address matches nothing."""
        digest = None if self._shared or self._kept else self._digest
        return None, {"_digest": digest, "_shared": [], "_kept": []}

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ValueKey) or self._digest is None:
            return self is other
        return self._digest == other._digest and all(
            _is_same(ours, theirs) or our_key == their_key
            for (ours, our_key), (theirs, their_key) in zip(
                self._shared, other._shared, strict=True
            )
        )


@dataclasses.dataclass(frozen=True)
class Thunk:
    """A function that is called with no arguments: what it captured is all that it is given."""

    function: Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class _Shared:
    """What a tool captured, such as its client. The very same object is part of the tool."""

    value: Any


class _Incomparable(Exception):
    pass


class _Uncopyable(Exception):
    """A lock, a socket or the like was found."""


class _Reader:
    def __init__(self, normalise: Callable[[Any], Any] | None, outer: "_Reader | None" = None):
        self.shared: list[tuple[object, ValueKey]] = []
        """What matches if it is the very same object, and else by its value."""
        self.kept: list[object] = []
        """What was read by its address, which no other object may then take."""
        self._normalise = normalise
        self._path: dict[int, int] = outer._path if outer else {}
        self._budget: Iterator[int] = outer._budget if outer else iter(range(_MAX_VALUES))
        self._in_object = False

    def read(self, value: Any) -> bytes:
        if next(self._budget, None) is None:
            raise _Incomparable
        kind = type(value)
        if kind in _SCALARS:
            return _hash(kind, repr(value).encode())
        if kind is str:
            return _hash(kind, value.encode(errors="surrogatepass"))
        if kind is bytes:
            return _hash(kind, value)
        if id(value) in self._path:
            return _hash(id, str(len(self._path) - self._path[id(value)]).encode())
        self._path[id(value)] = len(self._path)
        try:
            normal = self._normalise(value) if self._normalise else value
            return self._compound(value) if normal is value else self.read(normal)
        finally:
            del self._path[id(value)]

    def _compound(self, value: Any) -> bytes:
        kind = type(value)
        if kind in (list, tuple):
            return _hash(kind, *map(self.read, value))
        if kind is dict:
            keyed = sorted(((self.read(key), item) for key, item in value.items()), key=_first)
            return _hash(kind, *(key + self.read(item) for key, item in keyed))
        if kind in (set, frozenset):
            return _hash(kind, *sorted(map(self.read, value)))
        if isinstance(value, type | types.ModuleType):
            return _hash(type, _name(value).encode())
        if isinstance(value, Thunk):
            return self._thunk(value.function)
        if isinstance(value, _Shared):
            return self._same_or(value.value, value.value)
        if isinstance(value, (*_FUNCTIONS, functools.partial)):
            return self._function(value)
        if isinstance(value, enum.Enum):
            return _hash(kind, self.read(value.value))
        if isinstance(value, BaseModel):
            hidden = value.__pydantic_extra__, value.__pydantic_private__
            return _hash(kind, self.read((vars(value), *hidden)))
        if dataclasses.is_dataclass(value):
            fields = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
            return _hash(kind, self.read(fields | _attributes(value)))
        if kind is types.MappingProxyType:
            return self.read(dict(value))
        return self._object(value)

    def _object(self, value: Any) -> bytes:
        """By all that a copy of it would be made from. A client is known by its address."""
        if self._in_object:
            return self._reduced(value)
        self._in_object, shared = True, len(self.shared)
        try:
            return self._reduced(value)
        except _Uncopyable:
            del self.shared[shared:]
        finally:
            self._in_object = False
        if isinstance(value, Iterator | AsyncIterator | Awaitable | Mapping | list | memoryview):
            raise _Incomparable
        self.kept.append(value)
        public = {name: item for name, item in _attributes(value).items() if name[0] != "_"}
        return _hash(type(value), self.read((id(value), public)))

    def _reduced(self, value: Any) -> bytes:
        if type(value) is object:  # a sentinel
            raise _Uncopyable
        try:
            parts = value.__reduce_ex__(4)
        except Exception:
            raise _Uncopyable from None
        if isinstance(parts, str):
            return _hash(type(value), parts.encode())
        items = [list(part or ()) for part in parts[3:5]]
        return _hash(type(value), self.read((*parts[:3], *items)))

    def _function(self, function: Any) -> bytes:
        if isinstance(function, functools.partial):
            return self.read((function.func, function.args, function.keywords))
        if not isinstance(function, types.FunctionType):
            return self._same_or(function, (_name(function), getattr(function, "__self__", None)))
        return self._same_or(function, (self._code(function), [*map(_Shared, _captured(function))]))

    def _thunk(self, function: Any) -> bytes:
        if not isinstance(function, types.FunctionType):
            return self.read(function)
        return self._same_or(function, (self._code(function), _captured(function)))

    def _code(self, function: types.FunctionType) -> int:
        self.kept.append(function.__code__)
        return id(function.__code__)

    def _same_or(self, owner: object, value: Any) -> bytes:
        key = ValueKey.__new__(ValueKey)
        key._take(_Reader(self._normalise, self), value)
        self.shared.append((owner, key))
        return _hash(_Shared)


def _captured(function: types.FunctionType) -> list[Any]:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [*cells, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _is_same(ours: object, theirs: object) -> bool:
    # Each look at a method makes a new object.
    return ours is theirs or (isinstance(ours, _FUNCTIONS) and ours == theirs)


def _attributes(value: object) -> dict[str, Any]:
    return dict(getattr(value, "__dict__", {}))


def _first(pair: tuple[bytes, Any]) -> bytes:
    return pair[0]


def _name(value: Any) -> str:
    return f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', value.__name__)}"


def _hash(kind: Any, *parts: bytes) -> bytes:
    digest = hashlib.blake2b(_name(kind).encode() + b"\0", digest_size=16)
    for part in parts:
        digest.update(part)
    return digest.digest()
