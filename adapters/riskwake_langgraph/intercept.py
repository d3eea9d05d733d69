"""One hook for a function's sync and async forms.

A hook is a generator. Each time it yields arguments the function is called, and the hook is sent
the `Result`. What it returns is the caller's result.
"""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, NamedTuple


class Result(NamedTuple):
    value: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


Interception = Generator[tuple[tuple[Any, ...], dict[str, Any]], Result, Result]
Hook = Callable[..., Interception | None]
"""Takes the function's arguments. None leaves the call alone."""


def intercept(owner: Any, name: str, hook: Hook) -> None:
    original = getattr(owner, name)

    def sync(*args: Any, **kwargs: Any) -> Any:
        if (steps := hook(*args, **kwargs)) is None:
            return original(*args, **kwargs)
        request = _advance(steps, None)
        while not isinstance(request, Result):
            try:
                result = Result(original(*request[0], **request[1]))
            except BaseException as error:
                result = Result(error=error)
            request = _advance(steps, result)
        return request.unwrap()

    async def asynchronous(*args: Any, **kwargs: Any) -> Any:
        if (steps := hook(*args, **kwargs)) is None:
            return await original(*args, **kwargs)
        request = _advance(steps, None)
        while not isinstance(request, Result):
            try:
                result = Result(await original(*request[0], **request[1]))
            except BaseException as error:
                result = Result(error=error)
            request = _advance(steps, result)
        return request.unwrap()

    wrapper = asynchronous if inspect.iscoroutinefunction(original) else sync
    setattr(owner, name, functools.wraps(original)(wrapper))


def _advance(steps: Interception, result: Any) -> Any:
    try:
        return steps.send(result)
    except StopIteration as finished:
        return finished.value
