"""Makes steps of the callbacks that LangChain sends for a graph's nodes, models and tools."""

import functools
import threading
import time
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.tracers.context import register_configure_hook
from langgraph.constants import START
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command

from riskwake.adapter import Call, ChatRequest, Edge, Recorder, Step
from riskwake.replay.hiding import masked
from riskwake.replay.model_call import read_logprobs
from riskwake.replay.prompts import spec_of, with_prompt_facts
from riskwake.replay.tool_call import GuardedCall
from riskwake_langgraph.hidden import masked_input
from riskwake_langgraph.messages import (
    MIDDLEWARE_HOOKS,
    added,
    as_messages,
    last_items,
    reply_fields,
    told,
    users_turn,
)
from riskwake_langgraph.provenance import Provenance
from riskwake_langgraph.replies import reading_of
from riskwake_langgraph.state import fields_of

handler: ContextVar["StepRecorder | None"] = ContextVar("riskwake_callbacks", default=None)
# Callbacks in a call's config would, before LangGraph 1.2, displace the app's own.
register_configure_hook(handler, inheritable=True)


@dataclass(eq=False)
class _Node:
    agent: str = ""
    namespace: str | None = None
    parent: "_Node | None" = None
    heads: tuple[str, ...] = ()
    tails: tuple[str, ...] = ()
    given: dict[str, Any] = field(default_factory=dict)
    last_items: dict[str, Any] = field(default_factory=dict)
    superstep: tuple[object, tuple[str, ...]] = (None, ())
    """Its children's latest, and the steps that led to that."""
    started_ns: int = field(default_factory=time.time_ns)

    def advance(self, past: Set[str], to: tuple[str, ...]) -> None:
        self.tails = tuple(dict.fromkeys((*(s for s in self.tails if s not in past), *to)))

    def edges(self, better: list[Edge]) -> list[Edge]:
        led_here = [Edge(parent=step, evidence="inferred") for step in self.tails]
        return list({edge.parent: edge for edge in (*led_here, *better)}.values())


@dataclass
class _Prompt:
    """As much of a `ChatRequest` as it takes to read one."""

    prompt: list[BaseMessage]
    options: dict[str, Any]
    responses_api = False
    texts = ChatRequest.texts

    def role(self, message: BaseMessage) -> str:
        if isinstance(message, AIMessage):
            return "assistant"
        if isinstance(message, ToolMessage):
            return "tool"
        return "system" if isinstance(message, SystemMessage) else "user"

    def text(self, message: BaseMessage) -> str:
        return str(message.text)

    def call_id(self, message: BaseMessage) -> str | None:
        return next((call["id"] for call in getattr(message, "tool_calls", ())), None)


def _observing(method: Callable[..., None]) -> Any:
    @functools.wraps(method)
    def callback(self: "StepRecorder", *args: Any, **kwargs: Any) -> None:
        if self.recorder.active:
            with self.lock, self.recorder.observing():
                method(self, *args, **kwargs)

    return callback


class StepRecorder(BaseCallbackHandler):
    """For one call of a graph."""

    run_inline = True

    def __init__(self, call: Call, recorder: Recorder, hidden: Set[str], input: Any) -> None:
        self.call, self.recorder, self.lock = call, recorder, threading.RLock()
        self.output: Any = None
        self.interrupted = False
        self._hidden, self._provenance, self._root = hidden, Provenance(recorder.steps), _Node()
        self._within: dict[UUID | None, _Node] = {}
        """For each of LangChain's runs that is under way, its node."""
        self._graph_run: UUID | None = None
        self._nodes: set[UUID] = set()
        self._calls: dict[UUID, Any] = {}
        self._reported: list[BaseException] = []
        with recorder.observing():
            self._record_input(masked_input(input, hidden))

    @contextmanager
    def listening(self) -> Iterator[None]:
        token = handler.set(self)
        try:
            yield
        finally:
            handler.reset(token)

    @_observing
    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        parent, metadata, run_id = self._enter(run), run.get("metadata") or {}, run["run_id"]
        namespace, name = metadata.get("langgraph_checkpoint_ns"), metadata.get("langgraph_node")
        if self._graph_run is None:
            self._graph_run, self._root.namespace = run_id, namespace
            self.call.known_as(run_id)
        if not name or namespace in (None, parent.namespace):
            return
        self.recorder.proceed()
        in_superstep = any(tag.startswith("graph:step:") for tag in run.get("tags") or ())
        superstep = run.get("parent_run_id"), metadata.get("langgraph_step")
        if not in_superstep or parent.superstep[0] != superstep:
            parent.superstep = superstep, parent.tails
        agent = f"{parent.agent}/{name}" if parent.agent and in_superstep else name
        if name == "model":
            agent = metadata.get("lc_agent_name") or agent
        heads, given = parent.superstep[1], dict(fields_of(inputs))
        node = _Node(agent, namespace, parent, heads, heads, given, last_items(inputs))
        self._within[run_id] = node
        self._nodes.add(run_id)

    @_observing
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **run: Any) -> None:
        if run_id == self._graph_run:
            self.output = outputs
        if run_id in self._nodes and self._within[run_id].agent.rpartition("/")[2] != START:
            self._record_updates(self._within[run_id], outputs)
        self._leave(run_id)

    @_observing
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        if run_id in self._nodes:
            node = self._within[run_id]
            self.interrupted |= isinstance(error, GraphInterrupt) and node.parent is self._root
            if self._is_news(error):
                fields = {"error": type(error).__name__, "started_ns": node.started_ns}
                self._record(node, node.agent, str(error), edges=node.edges([]), **fields)
        self._leave(run_id)

    @_observing
    def on_chat_model_start(self, serialized: Any, messages: Any, **run: Any) -> None:
        node, prompt, metadata = self._enter(run), messages[0], run.get("metadata") or {}
        chat = cast(ChatRequest[Any, Any], _Prompt(prompt, run.get("invocation_params") or {}))
        self.recorder.describe(node.agent, lambda: spec_of(chat, self.recorder.steps))
        is_own = prompt and not self._provenance.source(prompt[-1])
        self._calls[run["run_id"]] = (
            chat,
            {
                "edges": node.edges(self._provenance.edges(node.agent, prompt)),
                "input": str(prompt[-1].text) if is_own else None,
                "model": metadata.get("ls_model_name") or run.get("name") or serialized.get("name"),
                "started_ns": time.time_ns(),
            },
        )

    @_observing
    def on_llm_end(self, response: Any, *, run_id: UUID, **run: Any) -> None:
        if run_id in self._calls:
            node, (chat, fields) = self._within.pop(run_id), self._calls.pop(run_id)
            reading = reading_of(message := response.generations[0][0].message)
            signals = read_logprobs(message.response_metadata.get("logprobs"))
            draft = self.recorder.draft(
                node.agent, reading.content, signals=signals, **fields, **reading.step_fields()
            )
            self._adopt(node, with_prompt_facts(draft, chat, self.recorder.steps), message)

    @_observing
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        if run_id in self._calls and self._is_news(error):
            node, (_, fields) = self._within.pop(run_id), self._calls.pop(run_id)
            self._record(node, node.agent, str(error), error=type(error).__name__, **fields)

    @_observing
    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        node, call_id = self._enter(run), run.get("tool_call_id")
        asker = self._provenance.asker(call_id)
        # The model's own arguments hold none of the state that is injected beside them.
        asked = [call.arguments for call in asker.tool_calls if call.id == call_id] if asker else []
        arguments = asked[0] if asked else run.get("inputs") or input_str
        call = GuardedCall(
            self.recorder, serialized["name"], arguments, own=lambda step: None, call_id=call_id
        )
        edges = [Edge(parent=asker.id, evidence="call")] if asker else node.edges([])
        self._calls[run["run_id"]] = call, edges, node
        heads = tuple(edge.parent for edge in edges)
        self._within[run["run_id"]] = _Node(node.agent, node.namespace, node, heads, heads)

    @_observing
    def on_tool_end(self, output: Any, *, run_id: UUID, **run: Any) -> None:
        self._record_tool(run_id, *told(output))

    @_observing
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        if self._is_news(error):
            self._record_tool(run_id, str(error), type(error).__name__)

    def _enter(self, run: dict[str, Any]) -> _Node:
        node = self._within[run["run_id"]] = self._within.get(run.get("parent_run_id"), self._root)
        return node

    def _leave(self, run_id: UUID) -> None:
        node = self._within.pop(run_id, None)
        if node and node.parent and run_id in self._nodes:
            self._nodes.remove(run_id)
            node.parent.advance(set(node.heads), node.tails)

    def _is_news(self, error: BaseException) -> bool:
        """An error is one step, however many nodes it passes through."""
        is_failure = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)
        if not is_failure or any(error is seen for seen in self._reported):
            return False
        self._reported.append(error)
        return True

    def _record_input(self, input: Any) -> None:
        root = self._root
        root.tails = tuple(step.id for step in self.recorder.steps[-1:])
        if isinstance(input, Command) and input.resume is not None:
            self._record(root, "user", input.resume, kind="user", edges=root.edges([]))
        elif message := users_turn(input):
            self._record(root, "user", str(message.text), message, kind="user")

    def _record_tool(self, run_id: UUID, content: Any, error: str | None) -> None:
        if run_id in self._calls:
            (call, edges, node), inside = self._calls.pop(run_id), self._within.pop(run_id)
            self._adopt(node, call.draft(content, error, edges=inside.edges(edges)))

    def _record_updates(self, node: _Node, outputs: Any) -> None:
        """What a node wrote, unless the steps of its models and tools say it already."""
        update = outputs.update if isinstance(outputs, Command) else outputs
        if update is None or node.agent.endswith(MIDDLEWARE_HOOKS):
            return
        spoke, rest = node.tails != node.heads, {}
        for channel, value in masked(fields_of(update), self._hidden).items():
            new = added(value, node.last_items.get(channel))
            messages = as_messages(channel, new)
            if not messages and value is not node.given.get(channel) and (new is value or new):
                rest[channel] = value
            for message in messages:
                if not spoke:
                    self._record_message(node, message)
                elif self._provenance.source(message) is None:
                    self._provenance.alias(message, node.tails[-1])
        if rest and node.tails == node.heads:
            said = next(iter(rest.values())) if len(rest) == 1 else rest
            self._record(node, node.agent, said, edges=node.edges([]), started_ns=node.started_ns)

    def _record_message(self, node: _Node, message: BaseMessage) -> None:
        agent, fields = node.agent, reply_fields(message)
        if isinstance(message, ToolMessage) and (
            asker := self._provenance.asker(message.tool_call_id)
        ):
            call = next(call for call in asker.tool_calls if call.id == message.tool_call_id)
            agent, fields = call.name, {"kind": "tool", "answers": call, "error": told(message)[1]}
        fields |= {"edges": node.edges([]), "started_ns": node.started_ns}
        self._record(node, agent, str(message.text), message, **fields)

    def _record(
        self, node: _Node, agent: str, content: Any, message: Any = None, **fields: Any
    ) -> None:
        self._adopt(node, self.recorder.draft(agent, content, **fields), message)

    def _adopt(self, node: _Node, draft: Step, message: BaseMessage | None = None) -> None:
        step = self.recorder.record(draft)
        node.advance({edge.parent for edge in step.edges}, (step.id,))
        self._provenance.add(step, message)
