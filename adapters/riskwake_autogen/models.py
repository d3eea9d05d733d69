"""The hooks on model clients: a step for each reply, and the correction in the prompt alone."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, cast

from autogen_core.models import CreateResult, LLMMessage, RequestUsage

from riskwake.replay.sampling import Sampling
from riskwake_autogen import internals, teams
from riskwake_autogen.intercept import Invoked
from riskwake_autogen.messages import without_logprobs
from riskwake_autogen.request import Request
from riskwake_autogen.scope import Scope
from riskwake_autogen.streams import holding_back

# A client that wraps another makes one call, not two; and the other kinds of work make no message.
_UNRECORDED = ("model", "selection", "condition", "aside")


def on_create(scope: Scope, invoked: Invoked) -> Any:
    if scope.kind in _UNRECORDED or scope.outlived:
        return _unrecorded(scope, invoked)
    return _ask(scope, invoked)


def on_create_stream(scope: Scope, invoked: Invoked) -> Any:
    if scope.kind in (*_UNRECORDED, "team") or scope.outlived:
        return _unrecorded(scope, invoked)
    return holding_back(CreateResult, _ask_streaming(scope, invoked))


def on_aside(scope: Scope, invoked: Invoked) -> Any:
    """A memory or a context may ask a model too, and not as often in a re-run as before."""
    return invoked() if scope.outlived else scope.aside(invoked)


def _unrecorded(scope: Scope, invoked: Invoked) -> Any:
    if isinstance(outer := scope.subject, Sampling):
        invoked = _request(outer).delegates_to(outer, invoked)
    return invoked()


async def _ask(scope: Scope, invoked: Invoked) -> Any:
    with scope.enter("model") as here:
        if here.replays:
            return (await here.replay())[0]
        if (sampling := _sampling(here, invoked, streamed=False)) is None:
            return await here.run(invoked)
        for sample in sampling:
            with sample:
                sample.reply = await here.run(_request(sampling).invocation(sample))
        await _keep(scope, here, sampling.reply)
        return sampling.reply


async def _ask_streaming(scope: Scope, invoked: Invoked) -> AsyncGenerator[Any, None]:
    """The tokens, and then the result."""
    with scope.enter("model") as here:
        if here.replays:
            yield (await here.replay())[0]
            return
        if (sampling := _sampling(here, invoked, streamed=True)) is None:
            async with aclosing(here.iterate(invoked.stream())) as chunks:
                async for chunk in chunks:
                    yield chunk
            return
        for sample in sampling:
            with sample:
                source = _request(sampling).invocation(sample).stream()
                async with aclosing(here.iterate(source)) as chunks:
                    async for chunk in chunks:
                        sample.seen = True
                        yield chunk
                        if isinstance(chunk, CreateResult):
                            sample.reply = chunk
        if sample.reply is not None:
            await _keep(scope, here, sampling.reply)


def _sampling(
    here: Scope, invoked: Invoked, *, streamed: bool
) -> Sampling[LLMMessage, CreateResult] | None:
    """None after a fault of ours."""
    with here.recorder.observing():
        request = Request(here, invoked, streamed=streamed)
        sampling = request.sampling(makes_step=here.parent is None or here.parent.kind != "team")
        here.subject = sampling
        return sampling
    return None


def _request(sampling: Sampling[LLMMessage, CreateResult]) -> Request:
    return cast(Request, sampling.chat)


async def _keep(scope: Scope, here: Scope, reply: CreateResult) -> None:
    """A call by a team's orchestrator becomes part of its next message's step."""
    with here.recorder.observing():
        if scope.kind != "team":
            await here.finish([without_logprobs(reply)] if here.attempt.archive else ())
        elif meeting := teams.meetings.get(internals.address(scope.subject)):
            cached = _request(here.subject).read(reply).cached
            free = {"usage": RequestUsage(0, 0)} if cached else {}
            meeting.deliberation.append((here, reply.model_copy(update=free)))
