"""The hooks on model clients: a step for each reply, and the correction in the prompt alone."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from autogen_core.models import CreateResult, RequestUsage

from riskwake_autogen import internals, teams
from riskwake_autogen.intercept import Invoked
from riskwake_autogen.messages import without_logprobs
from riskwake_autogen.request import Request
from riskwake_autogen.scope import Scope
from riskwake_autogen.streams import holding_back, last

# A client that wraps another makes one call, not two; and the other kinds of work make no message.
_UNRECORDED = ("model", "selection", "condition", "aside")


def on_create(scope: Scope, invoked: Invoked) -> Any:
    if scope.kind in _UNRECORDED or scope.outlived:
        return _unrecorded(scope, invoked)
    return last(_ask(scope, invoked, streamed=False))


def on_create_stream(scope: Scope, invoked: Invoked) -> Any:
    if scope.kind in (*_UNRECORDED, "team") or scope.outlived:
        return _unrecorded(scope, invoked)
    return holding_back(CreateResult, _ask(scope, invoked, streamed=True))


def on_aside(scope: Scope, invoked: Invoked) -> Any:
    """A memory or a context may ask a model too, and not as often in a re-run as before."""
    return invoked() if scope.outlived else scope.aside(invoked)


def _unrecorded(scope: Scope, invoked: Invoked) -> Any:
    outer = scope.subject
    return (outer.delegates_to(invoked) if isinstance(outer, Request) else invoked)()


async def _ask(scope: Scope, invoked: Invoked, *, streamed: bool) -> AsyncGenerator[Any, None]:
    """Any tokens, and then the result."""
    # A call by a team's orchestrator becomes part of its next message's step.
    deliberates = scope.kind == "team"
    items = Invoked.stream if streamed else Invoked.as_stream
    with scope.enter("model") as here:
        if here.replays:
            yield (await here.replay())[0]
            return
        sampling = None
        with here.recorder.observing():
            request = here.subject = Request(here, invoked, streamed=streamed)
            sampling = request.sampling(makes_step=not deliberates)
        if sampling is None:
            async with aclosing(here.iterate(items(invoked))) as chunks:
                async for chunk in chunks:
                    yield chunk
            return
        for sample in sampling:
            with sample:
                async with aclosing(here.iterate(items(request.invocation(sample)))) as chunks:
                    async for chunk in chunks:
                        if streamed:
                            sample.seen = True
                            yield chunk
                        if isinstance(chunk, CreateResult) or not streamed:
                            sample.reply = chunk
        if streamed and sample.reply is None:
            return
        reply = sampling.reply
        with here.recorder.observing():
            if not deliberates:
                await here.finish([without_logprobs(reply)] if here.attempt.archive else ())
            elif meeting := teams.meetings.get(internals.address(scope.subject)):
                free = {"usage": RequestUsage(0, 0)} if request.read(reply).cached else {}
                meeting.deliberation.append((here, reply.model_copy(update=free)))
        if not streamed:
            yield reply
