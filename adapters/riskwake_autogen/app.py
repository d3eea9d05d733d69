"""The watched app: another face on the same team or agent, whose calls are runs."""

import functools
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from autogen_agentchat.messages import BaseChatMessage
from autogen_agentchat.teams import BaseGroupChat
from autogen_core import CancellationToken

from riskwake.adapter import InputError, Watcher, as_text
from riskwake.recover.calling import Awaiting, Caller
from riskwake.replay.late import MOVED_ON, LateRepair
from riskwake.replay.views import view_of
from riskwake_autogen import hooks, internals
from riskwake_autogen.execution import Invocation, TeamExecution
from riskwake_autogen.intercept import Invoked
from riskwake_autogen.messages import content_of
from riskwake_autogen.scope import current_scope
from riskwake_autogen.streams import last


@dataclass
class _Watch:
    watcher: Watcher
    base: type
    conversation_id: str = ""
    opening: object = None
    """The conversation's first message. After a reset, or with another state loaded, it differs."""
    spent: str | None = None
    """What a call with no task must not repeat, since it goes on with an unfinished re-run."""

    def __deepcopy__(self, memo: object) -> "_Watch":
        """A copy of the app has its own conversation, and reports to the same place."""
        return _Watch(self.watcher, self.base)


def watched(app: Any, watcher: Watcher) -> Any:
    return view_of(app, _methods, functools.partial(_Watch, watcher))


def _methods(base: type) -> dict[str, Any]:
    methods = _entries(base, "run")
    return methods if issubclass(base, BaseGroupChat) else methods | _entries(base, "on_messages")


def _entries(base: type, name: str) -> dict[str, Any]:
    """The method and its streaming form. Within another watched run, they are part of that one."""

    async def plain(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _is_guest(self):
            return await getattr(base, name)(self, *args, **kwargs)
        return await last(_drive(self, name, args, kwargs))

    def streaming(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _is_guest(self):
            return getattr(base, f"{name}_stream")(self, *args, **kwargs)
        return _drive(self, f"{name}_stream", args, kwargs)

    entries = {name: plain, f"{name}_stream": streaming}
    for key, entry in entries.items():
        functools.update_wrapper(entry, getattr(base, key), updated=())
    return entries


def _is_guest(app: Any) -> bool:
    if (scope := current_scope()) is None:
        return False
    if (settings := app._riskwake_watch.watcher.settings) is not scope.recorder.settings:
        with scope.recorder.observing():
            scope.attempt.host(settings)
    return True


async def _drive(
    app: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> AsyncGenerator[Any, None]:
    watch: _Watch = app._riskwake_watch
    streams, invocation = name.endswith("_stream"), None
    await watch.watcher.ready()
    with watch.watcher.contained():
        hooks.install()
        invocation = _open(watch, Invoked(getattr(watch.base, name), app, args, kwargs), streams)
    if invocation is None:
        invoked = Invoked(getattr(watch.base, name), app, args, kwargs)
        async with aclosing(invoked.stream() if streams else invoked.as_stream()) as items:
            async for item in items:
                yield item
        return

    async with aclosing(_run(app, invocation, TeamExecution(invocation))) as items:
        async for item in items:
            yield item
    if invocation.result is not None or not streams:
        yield invocation.result


async def _run(
    app: Any, invocation: Invocation, execution: TeamExecution
) -> AsyncGenerator[Any, None]:
    watch: _Watch = app._riskwake_watch
    failure = None
    invocation.hold(True)
    try:
        async with aclosing(invocation.call.astream(execution)) as items:
            async for item in items:
                yield item
    except Exception as error:
        failure = next((own for cause, own in invocation.reported_as if cause is error), error)
    finally:
        invocation.hold(False)
        invocation.archive.close()
        with watch.watcher.contained():
            watch.opening, watch.spent = internals.opening(app), invocation.spent
    if failure is not None:
        raise failure


async def repair(app: Any, late: LateRepair, options: dict[str, Any], caller: Caller) -> Any:
    """A team's state is in memory, so only the very team that ran can be repaired."""
    if not isinstance(caller, Awaiting) or options:
        raise InputError("AutoGen takes `await riskwake.arepair(app, run_id, reason=...)` alone")
    invocation, execution = late.record
    if vars(invocation.invoked.owner) is not vars(app):
        late.refuse("it was run by another team or agent")
    if isinstance(app, BaseGroupChat) and internals.is_running(app):
        late.refuse(MOVED_ON)
    invocation.hold(True)
    invocation.archive.reopen()  # which notices a call of a single agent, since nothing holds one
    try:
        if not await execution.is_as_it_left_it():
            late.refuse(MOVED_ON)
        invocation.call = await late.begin(invocation.call.input, caller)
    except BaseException:
        invocation.hold(False)
        invocation.archive.close()
        raise
    invocation.invoked = invocation.invoked.with_argument(
        1, "cancellation_token", CancellationToken()
    )
    async for _ in _run(app, invocation, execution):
        pass
    return invocation.result


def _open(watch: _Watch, invoked: Invoked, streams: bool) -> Invocation | None:
    """None for a call that AutoGen will refuse."""
    app = invoked.owner
    if isinstance(app, BaseGroupChat) and internals.is_running(app):
        return None
    input = invoked.argument(0, "task" if "task" in invoked.kwargs else "messages")
    listed = input if isinstance(input, list | tuple) else [] if input is None else [input]
    if not all(isinstance(message, str | BaseChatMessage) for message in listed):
        return None
    opening = internals.opening(app)
    if opening is None or opening != watch.opening:
        watch.conversation_id = os.urandom(16).hex()
    words = "\n\n".join(c if isinstance(c, str) else as_text(c) for c in map(content_of, listed))
    call = watch.watcher.open(input, task=words or None, conversation_id=watch.conversation_id)
    spent = None if listed or opening != watch.opening else watch.spent
    return Invocation(call=call, invoked=invoked, streams=streams, task=listed, spent=spent)
