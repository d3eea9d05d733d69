"""The hook on agents: each turn's edges, its barrier if it is a person's, and its last word."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from autogen_agentchat.agents import AssistantAgent, UserProxyAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import BaseChatMessage, ToolCallExecutionEvent

from riskwake.replay.tool_call import GuardedCall, declaration
from riskwake_autogen import internals, parts, tools
from riskwake_autogen.intercept import Invoked
from riskwake_autogen.messages import content_of
from riskwake_autogen.scope import Scope, current_scope
from riskwake_autogen.streams import holding_back, is_token, last, stream_of

# Someone who joins late reads the whole history; older messages reach them through newer ones.
_MAX_NEW_MESSAGES = 32


def on_messages(scope: Scope, invoked: Invoked) -> Any:
    if _is_no_new_turn(scope, invoked.owner):
        return invoked()
    return last(_turn(scope, invoked, invoked.as_stream()))


def on_messages_stream(scope: Scope, invoked: Invoked) -> Any:
    items = invoked.stream()
    if isinstance(invoked.owner, AssistantAgent):
        items = _noting_failed_calls(invoked.owner, items)
    if _is_no_new_turn(scope, invoked.owner):
        return items
    return holding_back(Response, _turn(scope, invoked, items))


async def _noting_failed_calls(
    agent: AssistantAgent, items: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    """Here and not in the turn, since `on_messages` keeps these events to itself."""
    async with aclosing(items):
        async for item in items:
            is_own = isinstance(item, ToolCallExecutionEvent) and item.source == agent.name
            here = current_scope() if is_own else None
            if here and here.subject is agent and not (here.outlived or item.id in here.call_ids):
                here.call_ids.add(item.id)  # a subclass's method passes the same event on
                await tools.note_failures(here, item)
            yield item


def on_approval(scope: Scope, invoked: Invoked) -> Any:
    """A CodeExecutorAgent is about to ask its `approval_func`, if it has one."""
    name = invoked.owner.name
    if internals.asks_approval(invoked.owner) and not _is_declared(scope, name):
        fix = f'Recovery(nodes={{"{name}": "repeat"}}) if its approval_func asks no person'
        scope.ask_person(scope.recorder.new_id(), f"{name} asked for an approval", fix)
    return invoked()


def _is_no_new_turn(scope: Scope, agent: Any) -> bool:
    if scope.outlived:
        return not (scope.recorder.guards(agent.name) or parts.acts_unseen(agent))
    return scope.subject is agent  # the same turn, through another of the agent's methods


def _is_declared(scope: Scope, name: str) -> bool:
    return declaration(scope.recorder, name, "nodes") is not None


async def _turn(
    scope: Scope, invoked: Invoked, items: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    agent, in_team = invoked.owner, scope.kind == "team"
    resumable = parts.only_asks_and_calls(agent) and not scope.recorder.guards(agent.name)
    with scope.enter("turn", agent.name, parallel=in_team, resumable=resumable) as here:
        here.subject, here.agent = agent, agent.name
        if here.replays:
            source = stream_of(await here.replay())
        else:
            source = _Turn(here, invoked.argument(0, "messages")).take(items)
        async with aclosing(source):
            async for item in source:
                yield item
        await here.wait_for_those_before()


class _Turn:
    def __init__(self, here: Scope, messages: Sequence[BaseChatMessage]) -> None:
        self._here, self._messages = here, messages
        self._step_id = here.recorder.new_id()
        self._is_person = isinstance(here.subject, UserProxyAgent)

    async def take(self, items: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        here, attempt = self._here, self._here.attempt
        with here.recorder.observing():
            self._find_parents()
        await here.touch(here.subject)
        guard = self._guard()
        if guard is not None and guard.answered:
            source = stream_of(await here.repeat(guard.receipt))
        else:
            source = here.iterate(items)
        outputs = []
        attempt.people_asked += self._is_person
        try:
            async with aclosing(source):
                async for item in source:
                    attempt.raise_if_ended()  # AutoGen takes a refused tool call for a result
                    if not is_token(item):
                        outputs.append(item)
                    yield item
        except Exception as error:
            attempt.raise_if_ended()
            with here.recorder.observing():
                self._record_failure(error)
            raise
        finally:
            attempt.people_asked -= self._is_person
        if response := next((o for o in reversed(outputs) if isinstance(o, Response)), None):
            with here.recorder.observing():
                self._record(response.chat_message)
                await here.finish(outputs)
                if guard is not None:
                    text = response.chat_message.to_text()
                    guard.succeeded(text, here.frame.recording, copy=False)

    def _find_parents(self) -> None:
        here, attempt = self._here, self._here.attempt
        # A message that no step of this run made stands for whatever led here.
        heard = [
            step
            for message in list(self._messages or ())[-_MAX_NEW_MESSAGES:]
            for step in attempt.origins.setdefault(message.id, here.heads)
        ]
        here.begin_from([*attempt.last_turns.get(id(here.subject), ()), *heard] or here.heads)

    def _guard(self) -> GuardedCall | None:
        here, name = self._here, self._here.agent
        if self._is_person:
            here.ask_person(self._step_id, f"{name} asked a person, and what came before stands")
        if here.recorder.guards(name):
            guard = here.guard(name, list(map(content_of, self._messages)), group="nodes")
            self._step_id = guard.step_id
            return guard
        if parts.acts_unseen(here.subject) and not _is_declared(here, name):
            here.attempt.refuse_in_background(f"run {name}, which is not declared")
            here.own(self._step_id)
            here.recorder.witness(name, name, self._step_id)
        return None

    def _record(self, message: BaseChatMessage) -> None:
        """A step for the message, unless those within the turn already stand for it."""
        here, origins, text = self._here, self._here.attempt.origins, content_of(message)
        summarises = isinstance(here.subject, AssistantAgent) and parts.only_asks_and_calls(
            here.subject
        )
        if self._is_person:
            here.record(here.agent, text, id=self._step_id, kind="user", edges=())
        elif here.frame.children and message.id in origins:
            here.tails = origins[message.id]
        elif not here.frame.children or not (summarises or text == here.said):
            # What the turn's own model calls used is on their steps already.
            usage = None if here.frame.children else message.models_usage
            here.record(
                here.agent,
                text,
                id=self._step_id,
                input_tokens=usage and usage.prompt_tokens,
                output_tokens=usage and usage.completion_tokens,
            )
        here.frame.speaker = id(here.subject)
        origins[message.id] = here.attempt.last_turns[id(here.subject)] = here.tails

    def _record_failure(self, error: Exception) -> None:
        here = self._here
        if here.attempt.is_news(error):
            here.record(here.agent, str(error), id=self._step_id, error=type(error).__name__)
            # A reply that could not be used must be asked for again.
            for child in here.frame.children[-1:]:
                if child.kind == "model":
                    child.steps.add(self._step_id)
