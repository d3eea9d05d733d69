"""A late repair of a graph's run: the recorded execution, on the thread as the call found it."""

from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from riskwake.recover.calling import Awaiting, Caller
from riskwake.replay.copies import Copy
from riskwake.replay.late import MOVED_ON, LateRepair
from riskwake_langgraph import internals
from riskwake_langgraph.execution import GraphExecution
from riskwake_langgraph.hidden import hidden_channels
from riskwake_langgraph.internals import Graph
from riskwake_langgraph.invocation import Invocation
from riskwake_langgraph.late_record import GraphRecord, as_called, own_config
from riskwake_langgraph.thread import Thread, address

# LangGraph keeps keys with this prefix out of checkpoints and streams.
_KEY = "__pregel_riskwake_late"


async def repair(graph: Graph, late: LateRepair, given: dict[str, Any], caller: Caller) -> Any:
    """It goes through `invoke`, so that the result has the shape of any other."""
    record: GraphRecord = late.record
    config, options = given.get("config") or {}, record.options | given
    configurable = {**record.config["configurable"], **config.get("configurable", {})}
    for within, key in record.left_out:
        if key not in (configurable if within else options):
            how = f'config={{"configurable": {{"{key}": ...}}}}' if within else f"{key}=..."
            late.refuse(f"{key} was not kept, being a credential or no data; pass {how}")
    options["config"] = {**record.config, **config, "configurable": {**configurable, _KEY: [late]}}
    input = record.input and record.input.restore()
    if isinstance(caller, Awaiting):
        return await graph.ainvoke(input, **options)
    return graph.invoke(input, **options)


def asked_for(config: RunnableConfig | None) -> LateRepair | None:
    """Only once, since a graph that a node invokes inherits the config."""
    waiting = (config or {}).get("configurable", {}).get(_KEY)
    return cast(LateRepair, waiting.pop()) if waiting else None


async def reopened(
    late: LateRepair, caller: Caller, **call: Any
) -> tuple[Invocation, GraphExecution]:
    """`call` is the `graph`, its own `stream`, and the `input`, `config` and `options`."""
    record: GraphRecord = late.record
    graph, is_async = call["graph"], isinstance(caller, Awaiting)
    thread = await _thread(late, graph, call["config"], is_async)
    effective = internals.effective_config(graph, call["config"])
    first_input = await thread.first_input(is_async) if thread and record.resuming else None
    invocation = Invocation(
        **call,
        call=await late.begin(first_input or call["input"], caller),
        is_async=is_async,
        thread=thread,
        resuming=record.resuming,
        nested=False,
        hidden=hidden_channels(graph),
        holds=True,
        events=None,
        original_input=record.input,
        as_called=as_called(own_config(effective, graph.config), call["options"]),
        computed=record.computed,
    )
    return invocation, GraphExecution(invocation, record.root, record.bounds)


async def _thread(
    late: LateRepair, graph: Graph, config: RunnableConfig, is_async: bool
) -> Thread | None:
    effective, recorded = internals.effective_config(graph, config), late.record.thread
    saver = internals.saver_of(graph, effective)
    if saver is None and recorded is None:
        return None
    if saver is None or recorded is None:
        late.refuse("the graph does not have the checkpointer that it ran with")

    def place(namespace: str) -> RunnableConfig:
        within = {**effective["configurable"], "checkpoint_ns": namespace}
        return address({"configurable": within}, None)

    memories = {namespace: place(namespace) for namespace in recorded.memories}
    thread = Thread(saver, place(""), left_at=recorded.left_at, memories=memories)
    if await thread.read(is_async) is None:
        late.refuse("the checkpointer does not have its thread")
    if await thread.has_moved(is_async):
        late.refuse(MOVED_ON)
    for name, head in recorded.heads.items():
        saved = head and await thread.read(is_async, head.checkpoint_id)
        if head and not saved:
            late.refuse("the checkpointer no longer has the state that the run began in")
        thread.heads[name] = Copy(saved and saved._replace(pending_writes=head.pending_writes))
    return thread
