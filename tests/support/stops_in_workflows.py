"""How `stops` runs its random apps as Agent Framework workflows, with checkpoints in files."""

from contextlib import asynccontextmanager
from itertools import groupby, pairwise

import workflows
from agent_framework import (
    AgentExecutor,
    AgentExecutorResponse,
    FileCheckpointStorage,
    FunctionExecutor,
    WorkflowBuilder,
    WorkflowContext,
)

import riskwake_agent_framework  # noqa: F401


@asynccontextmanager
async def in_agent_framework(world):
    def executor_for(stage):
        async def reply(prompt):
            await world.reach(f"{'after' if prompt.results else 'before'} {stage.name}")
            text = world.argument(stage, "right" if "right" in prompt[0].text else "wrong")
            if text and not prompt.results:
                return [workflows.call(f"do_{stage.name}", text=text)]
            return world.answer if stage.wave == 1 else prompt[0].text.splitlines()[-1]

        return AgentExecutor(workflows.agent(stage.name, reply, tools=world.tool(stage)))

    async def one(reply: AgentExecutorResponse, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(reply.agent_response.text)

    async def several(replies: list[AgentExecutorResponse], ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(replies[0].agent_response.text)

    waves = [list(map(executor_for, wave)) for _, wave in groupby(world.stages, lambda s: s.wave)]
    storage = FileCheckpointStorage(world.folder / "checkpoints")
    builder = WorkflowBuilder(
        name="stages", start_executor=waves[0][0], checkpoint_storage=storage, output_from="all"
    )
    for number, (wave, following) in enumerate(pairwise(waves)):
        join = FunctionExecutor(several if wave[1:] else one, id=f"join{number}")
        builder.add_fan_in_edges(wave, join) if wave[1:] else builder.add_edge(wave[0], join)
        for each in following:
            builder.add_edge(join, each)
    app = world.watch(builder.build())

    async def call(resume):
        if not resume:
            return await app.run("none")
        latest = await storage.get_latest(workflow_name="stages")
        return await app.run(checkpoint_id=latest.checkpoint_id)

    yield call
