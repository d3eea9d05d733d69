"""The memory that rollback holds for an AutoGen team, beside a `save_state` at every turn.

Each figure is all that Python has allocated and not freed since the team was built, taken when
the last turn is over and the run can still be rolled back. It includes the team's own messages.
"""

import argparse
import asyncio
import gc
import json
import random
import tempfile
import tracemalloc
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import TerminationCondition
from autogen_agentchat.conditions import FunctionalTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core.models import CreateResult, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient

import riskwake
from riskwake.testing import strict

MEGABYTE = 1e6
VOCABULARY = [f"word{number}" for number in range(2000)]


class Instant(ReplayChatCompletionClient):
    """Says something new, 1 KB long, and keeps no record of its calls."""

    said = 0

    async def create(self, *args: Any, **kwargs: Any) -> CreateResult:
        self.said += 1
        text = " ".join(random.Random(self.said).choices(VOCABULARY, k=200))[:1024]
        usage = RequestUsage(prompt_tokens=1, completion_tokens=1)
        return CreateResult(finish_reason="stop", content=text, usage=usage, cached=False)


def make_team(turns: int, condition: TerminationCondition | None = None) -> RoundRobinGroupChat:
    client = Instant([])
    return RoundRobinGroupChat(
        [AssistantAgent(name, client) for name in "abcd"],
        max_turns=turns,
        termination_condition=condition,
    )


def held() -> int:
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


async def unwatched(turns: int) -> int:
    team = make_team(turns)
    await team.run(task="Talk.")
    return held()


async def with_riskwake(turns: int) -> int:
    sizes = []

    def check(task: str, result: Any) -> bool:
        riskwake.flush()
        sizes.append(held())
        return len(sizes) > 1  # the rollback that follows shows that the snapshots were there

    with tempfile.TemporaryDirectory() as folder, strict(), riskwake.capture() as reports:
        store = Path(folder, "runs.db")
        app = riskwake.watch(
            make_team(turns), check=check, recover=riskwake.Recovery(), store=store
        )
        await app.run(task="Talk.")
    if not reports[0].recovered:
        raise SystemExit("the run could not be rolled back, so its size means nothing")
    return sizes[0]


async def with_save_state(turns: int, encode: Callable[[Any], Any] = lambda state: state) -> int:
    snapshots = []

    async def snapshot(messages: Any) -> bool:
        snapshots.append(encode(await team.save_state()))
        return False

    team = make_team(turns, FunctionalTermination(snapshot))
    await team.run(task="Talk.")
    return held()


async def with_json(turns: int) -> int:
    return await with_save_state(turns, lambda state: json.dumps(state, default=str))


WAYS: dict[str, Callable[[int], Awaitable[int]]] = {
    "Unwatched": unwatched,
    "riskwake, with recovery": with_riskwake,
    "`save_state` each turn": with_save_state,
    "The same, as JSON": with_json,
}


async def megabytes(way: Callable[[int], Awaitable[int]], turns: int) -> float:
    tracemalloc.start()
    try:
        return await way(turns) / MEGABYTE
    finally:
        tracemalloc.stop()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, nargs="+", default=[50, 100, 200])
    lengths = parser.parse_args().turns
    print("| MB held |", *(f"{turns} turns |" for turns in lengths))
    print("|---|" + "---|" * len(lengths))
    for name, way in WAYS.items():
        await way(40)  # imports, and the scorer's bounded cache of words, are not the run's
        sizes = [await megabytes(way, turns) for turns in lengths]
        print(f"| {name} |", *(f"{size:.1f} |" for size in sizes), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
