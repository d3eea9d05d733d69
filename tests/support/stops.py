"""Random apps with side effects, stopped at a chosen point of their recovery and then resumed.

`python stops.py FOLDER WAY:SEED...` runs each to its point in a fork, and kills it there.
"""

import asyncio
import gc
import operator
import os
import random
import signal
import sys
from collections import Counter
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, NamedTuple, TypedDict

import teams
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core.models import FunctionExecutionResultMessage
from autogen_core.tools import FunctionTool
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from pydantic_agents import in_pydantic_ai
from stops_in_workflows import in_agent_framework

import riskwake


class Stage(NamedTuple):
    name: str
    wave: int
    """Stages of one wave run side by side, where the framework can."""
    effect: str | None
    """`once` always has the same arguments, `undo` those of the answer, `new` needs a right one."""


class World:
    """All of it is in files, so that it outlives a killed process."""

    def __init__(self, folder, seed, *, watched):
        self.folder, self.watched = Path(folder), watched
        self.folder.mkdir(parents=True, exist_ok=True)
        self.app, self.store = self.folder.name, self.folder.with_name("runs.db")
        draw = random.Random(seed)
        self.stages = [
            Stage("first", 0, draw.choice([None, "once", "undo"])),
            Stage("solver", 1, None),
        ]
        for number in range(draw.randint(2, 4)):
            wave = self.stages[-1].wave + (number == 0 or draw.random() < 0.7)
            self.stages.append(Stage(f"s{number}", wave, draw.choice(["once", "undo", "new"])))
        self.from_the_start = draw.random() < 0.4
        later = self.stages[2:]
        points = [f"{when} {stage.name}" for stage in later for when in ("before", "after")]
        undos = [stage for stage in later if stage.effect == "undo"]
        points += [f"{when} undoing {s.name}" for s in undos for when in ("before", "after")]
        self.point = draw.choice(["before solver", *points])
        self.stop = None
        self.told = []

    def lines(self):
        log = self.folder / "log"
        return log.read_text().splitlines() if log.exists() else []

    def write(self, line):
        with (self.folder / "log").open("a") as log:
            log.write(f"{line}\n")

    @property
    def answer(self):
        """The bare app is right at once, and so is always where a recovery would be."""
        return "wrong" if self.watched and "failed" not in self.lines() else "right"

    async def reach(self, point):
        if self.stop and point == self.point and self.answer == "right":
            stop, self.stop = self.stop, None
            self.write("stopped")
            await stop()

    def tool(self, stage):
        async def act(text: str) -> str:
            """Changes the world."""
            self.write(f"did {stage.name}")
            return "receipt"

        act.__name__ = f"do_{stage.name}"
        return act

    def argument(self, stage, answer):
        """None if the stage makes no call."""
        return {"once": "same", "undo": answer, "new": answer == "right" and answer}.get(
            stage.effect
        )

    def standing(self):
        done = Counter(line.split()[1] for line in self.lines() if line.startswith("did "))
        return done - Counter(line.split()[1] for line in self.lines() if line.startswith("undid "))

    def watch(self, app):
        if not self.watched:
            return app

        async def undo(call, result):
            name = call.name.removeprefix("do_")
            await self.reach(f"before undoing {name}")
            self.write(f"undid {name}")
            await self.reach(f"after undoing {name}")

        def check(input, output):
            self.write("failed" if (failed := self.answer == "wrong") else "passed")
            return not failed

        def policy(report, plan):
            agents = [step for step in report.steps if step.kind == "agent"]
            start = next(s for s in agents if self.from_the_start or s.agent == "solver")
            return plan.replace(steps=(start.index,))

        tools = {
            f"do_{s.name}": riskwake.Undo(undo) if s.effect == "undo" else "once"
            for s in self.stages
        }
        return riskwake.watch(
            app,
            check=check,
            recover=riskwake.Recovery(tools=tools, policy=policy),
            app=self.app,
            store=self.store,
            hooks=[self.told.append],
        )


class Progress(TypedDict):
    answer: str
    done: Annotated[list, operator.add]


@asynccontextmanager
async def in_langgraph(world):
    def node_for(stage):
        tool = StructuredTool.from_function(coroutine=world.tool(stage))

        async def node(state):
            await world.reach(f"before {stage.name}")
            if text := world.argument(stage, state["answer"]):
                await tool.ainvoke({"text": text})
            await world.reach(f"after {stage.name}")
            return {"done": [stage.name]} | ({"answer": world.answer} if stage.wave == 1 else {})

        return node

    graph = StateGraph(Progress)
    for stage in world.stages:
        graph.add_node(stage.name, node_for(stage))
        before = [other.name for other in world.stages if other.wave == stage.wave - 1]
        graph.add_edge(before or START, stage.name)
    async with AsyncSqliteSaver.from_conn_string(str(world.folder / "threads.db")) as saver:
        app, thread = world.watch(graph.compile(saver)), {"configurable": {"thread_id": "t"}}
        yield lambda resume: app.ainvoke(
            None if resume else {"answer": "none"}, thread, durability="sync"
        )


@asynccontextmanager
async def in_autogen(world):
    """A team's state is in memory, so after a kill the app can only begin again."""

    class Model(teams.Scripted):
        def __init__(self, stage):
            super().__init__(self.reply)
            self.stage = stage

        async def create(self, messages, **options):
            await world.reach(f"{'after' if has_acted(messages) else 'before'} {self.stage.name}")
            return await super().create(messages, **options)

        def reply(self, prompt):
            answer = "right" if "right" in teams.text_of(prompt) else "wrong"
            text = world.argument(self.stage, answer)
            if text and not has_acted(prompt):
                return teams.saying([teams.call(f"do_{self.stage.name}", text=text)])
            return world.answer if self.stage.wave == 1 else "done"

    def has_acted(prompt):
        return any(isinstance(message, FunctionExecutionResultMessage) for message in prompt)

    agents = [
        AssistantAgent(
            stage.name,
            Model(stage),
            tools=[FunctionTool(world.tool(stage), "Acts.")],
            max_tool_iterations=2,
        )
        for stage in world.stages
    ]
    team = world.watch(RoundRobinGroupChat(agents, max_turns=len(agents)))
    killed = "stopped" in world.lines()
    yield lambda resume: team.run(task=None if resume and not killed else "Go.")


WAYS = {w.__name__: w for w in (in_langgraph, in_autogen, in_agent_framework, in_pydantic_ai)}


async def resume(call):
    with suppress(riskwake.RecoveryFailed):  # which is how it declines to repeat a call
        await call(resume=True)


async def cancel_and_resume(way, world):
    async def cancel():
        task.cancel()
        for _ in range(20):
            await asyncio.sleep(0)

    async with way(world) as call:
        world.stop, task = cancel, asyncio.ensure_future(call(resume=False))
        with suppress(asyncio.CancelledError):
            await task
        standing_at_the_stop = world.standing()
        if task.cancelled():
            await resume(call)
        return standing_at_the_stop


async def _run_until_killed(way, world):
    async def kill():
        os.kill(os.getpid(), signal.SIGKILL)

    world.stop = kill
    async with way(world) as call:
        await call(resume=False)


if __name__ == "__main__":
    for name, way in WAYS.items():  # so that no fork has to load what a first recovery loads
        asyncio.run(cancel_and_resume(way, World(Path(sys.argv[1], name), 0, watched=True)))
    riskwake.flush()
    gc.freeze()  # or each fork's collections would copy every page
    for case in sys.argv[2:]:
        name, seed = case.split(":")
        for watched in (False, True):
            if (child := os.fork()) == 0:
                world = World(Path(sys.argv[1], f"{case} {watched}"), int(seed), watched=watched)
                asyncio.run(_run_until_killed(WAYS[name], world))
                riskwake.flush()
                os._exit(0)
            os.waitpid(child, 0)
