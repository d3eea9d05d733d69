"""A whole adapter, for the smallest framework there could be. docs/adapters.md explains it."""

from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from riskwake.adapter import Examination, Journal, JournalExecution, ModelCall, Signals, Watcher


@dataclass
class Agent:
    name: str
    model: Callable[[str], tuple[str, float]]
    """From a prompt to the reply and its mean logprob."""
    tool: Callable[..., str] | None = None


@dataclass
class Chain:
    """The framework: agents take one turn each, and all see the whole history."""

    agents: Sequence[Agent]
    history: list[str] = field(default_factory=list)

    def run(self, task: str) -> list[str]:
        said = [task]
        for agent in self.agents:
            if agent.tool:
                agent.tool(text=said[-1])
            said.append(agent.model("\n".join(self.history + said))[0])
        self.history += said
        return said[1:]


class WatchedChain(Chain):
    watcher: Watcher

    def run(self, task: str) -> list[str]:
        call = self.watcher.open(task, task=task)
        (replies,) = call.stream(ChainExecution(self, task))
        return list(replies)


class ChainExecution(JournalExecution):
    replayable = True  # the history changes only in `adopt`

    def __init__(self, chain: Chain, task: str) -> None:
        super().__init__()
        self._chain, self._task, self._history = chain, task, list(chain.history)

    async def run(self, journal: Journal) -> AsyncGenerator[Any, None]:
        said = [self._task]
        for agent in self._chain.agents:
            if agent.tool:
                with journal.tool(agent.tool.__name__, {"text": said[-1]}) as use:
                    if not use.answered:
                        use.result = agent.tool(text=said[-1])
            with journal.model(agent.name) as turn:
                if not turn.answered:
                    turn.result = _ask(agent, [*self._history, *said], turn)
            said.append(turn.result)
        self.output = said[1:]
        return
        yield  # a chain streams nothing: its result is the one chunk that `adopt` gives

    async def adopt(self) -> Iterable[Any]:
        if self.output is not None:
            self._chain.history += [self._task, *self.output]
        return [self.output]


def _ask(agent: Agent, conversation: list[str], turn: Journal) -> str:
    call: ModelCall[None] = ModelCall(turn.recorder, agent.name, edges=turn.edges())
    try:
        reply, logprob = agent.model("\n".join(filter(None, [*conversation, call.correction])))
    except Exception as error:
        turn.adopt(call.fail(error))
        raise
    with turn.recorder.observing():
        call.offer(None, reply, Signals(mean_logprob=logprob))
        turn.adopt(call.choose()[0])
    return reply


class ChainAdapter:
    def accepts(self, target: object) -> bool:
        return isinstance(target, Chain)

    def watch(self, target: Chain, watcher: Watcher) -> Chain:
        watched = WatchedChain(target.agents, target.history)
        watched.watcher = watcher
        return watched

    def examine(self, target: Chain) -> Examination:
        return Examination(
            framework="chain",
            tested=True,
            settings=target.watcher.settings if isinstance(target, WatchedChain) else None,
            nodes=[agent.name for agent in target.agents],
            tools=[agent.tool.__name__ for agent in target.agents if agent.tool],
        )


adapter = ChainAdapter()
