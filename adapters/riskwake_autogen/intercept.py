"""Hooks on the methods of classes. Outside a watched run they do nothing."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from riskwake_autogen.scope import Scope, current_scope


def bound(method: Any, owner: object) -> Any:
    """Another tracer's wrapper may be here before ours, and learns its instance only by binding."""
    return method.__get__(owner, type(owner))


@dataclass(slots=True)
class Invoked:
    """A call of a method, not yet made."""

    method: Callable[..., Any]
    owner: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self) -> Any:
        return bound(self.method, self.owner)(*self.args, **self.kwargs)

    def argument(self, position: int, name: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name)

    def with_argument(self, position: int, name: str, value: Any) -> "Invoked":
        if position < len(self.args):
            return replace(self, args=(*self.args[:position], value, *self.args[position + 1 :]))
        return replace(self, kwargs={**self.kwargs, name: value})

    async def stream(self) -> AsyncGenerator[Any, None]:
        """Puts the call off until the first item is wanted, so that it is made within its frame."""
        items = self()
        try:
            async for item in items:
                yield item
        finally:
            if isinstance(items, AsyncGenerator):
                await items.aclose()

    async def as_stream(self) -> AsyncGenerator[Any, None]:
        """So that one hook serves a method's plain and streaming forms."""
        yield await self()


Hook = Callable[[Scope, Invoked], Any]
"""Returns what the method would: an awaitable, or an async generator."""
Outside = Callable[[Invoked], Any]
"""The same, for a call that is no part of a run."""


def family(root: type) -> Iterator[type]:
    """The class, and then its descendants."""
    yield root
    subclass: type
    for subclass in type.__subclasses__(root):
        yield from family(subclass)


def intercept(kind: type, name: str, hook: Hook, outside: Outside | None = None) -> None:
    """Does nothing if the method, perhaps an inherited one, has its hook already."""
    method = getattr(kind, name, None)
    if not getattr(method, "_riskwake", None) and not getattr(method, "__isabstractmethod__", None):
        method = inspect.getattr_static(kind, name, None)
        if inspect.isfunction(method):
            setattr(kind, name, _hooked(method, hook, outside))


def on_new_subclass(root: Any, callback: Callable[[], None]) -> None:
    own = vars(root).get("__init_subclass__")

    def init_subclass(cls: Any, /, **options: Any) -> None:
        (own.__get__(None, cls) if own else super(root, cls).__init_subclass__)(**options)
        callback()

    root.__init_subclass__ = classmethod(init_subclass)


def _hooked(method: Callable[..., Any], hook: Hook, outside: Outside | None) -> Callable[..., Any]:
    def plain(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := current_scope()) is None:
            if outside is not None:
                return outside(Invoked(method, self, args, kwargs))
            return bound(method, self)(*args, **kwargs)
        return hook(scope, Invoked(method, self, args, kwargs))

    async def coroutine(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await plain(self, *args, **kwargs)

    hooked = functools.wraps(method)(coroutine if inspect.iscoroutinefunction(method) else plain)
    vars(hooked)["_riskwake"] = True
    return hooked
