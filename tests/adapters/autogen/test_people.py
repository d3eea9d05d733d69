"""What a person said, approved or stopped is never taken back."""

import asyncio

import pytest
from autogen_agentchat.agents import ApprovalResponse, CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.conditions import ExternalTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from teams import TASK, Cast, flow, recovering, rerouted, run, said, unsure

import riskwake
from riskwake.testing import fail_first, roll_back_to

pytestmark = pytest.mark.anyio


def ann(asked):
    return UserProxyAgent("ann", input_func=lambda prompt: asked.append(prompt) or "go on")


@pytest.mark.parametrize("culprit", ["a", "b"])
async def test_a_persons_input_is_a_barrier(culprit):
    asked, cast = [], Cast(**{culprit: unsure})
    team = RoundRobinGroupChat([cast.agent("a"), ann(asked), cast.agent("b")], max_turns=3)
    result, report = await run(recovering(team))

    assert (len(asked), cast.asked.count("a"), said(result)[2]) == (1, 1, "ann:go on")
    assert (report.steps[2].kind, report.recovered) == ("user", culprit == "b")
    if culprit == "a":
        assert report.attempts[0].rollback.barriers[0].name == "ann"


async def test_an_answer_given_in_a_rerun_that_fails_is_not_dropped():
    asked = []
    app = recovering(rerouted(ann(asked)), lambda *_: False)
    with pytest.raises(riskwake.RecoveryFailed, match="ann asked a person"):
        await app.run(task=TASK)
    assert (len(asked), "go on" in str(await app.save_state())) == (1, True)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("nodes", [{}, {"runner": "repeat"}])
async def test_the_approval_of_code_is_a_barrier_unless_it_is_declared(tmp_path, approved, nodes):
    asked = []

    def approve(request):
        asked.append(request.code)
        return ApprovalResponse(approved=approved, reason="so")

    executor = LocalCommandLineCodeExecutor(work_dir=tmp_path)
    coder = Cast(a=lambda prompt: "```sh\ntrue\n```").agent("a")
    runner = CodeExecutorAgent("runner", executor, approval_func=approve)
    team = RoundRobinGroupChat([coder, runner], max_turns=2)
    declared = {"tools": {"execute_code": "repeat"}, "nodes": nodes}
    _, report = await run(recovering(team, fail_first(), policy=roll_back_to(1), **declared))
    assert (len(asked), report.recovered) == ((2, True) if nodes else (1, False))


@pytest.mark.parametrize("moment", ["first turn", "last turn", "check"])
async def test_a_run_that_the_user_stopped_is_not_started_again(moment):
    stop, cast = ExternalTermination(), Cast(a=unsure)
    turns = "a" if moment == "first turn" else "a b"
    cast.before_reply = lambda: moment != "check" and cast.asked == turns and stop.set()

    async def check(task, result):
        await asyncio.sleep(0)
        if moment == "check":
            stop.set()
        return False

    team = flow(cast.agents("ab"), "ab", termination_condition=stop)
    _, report = await run(recovering(team, check))
    reason = report.attempts[0].rollback.reason
    assert (cast.asked, reason) == (turns, "the run was stopped from outside")
