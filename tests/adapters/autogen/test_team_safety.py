"""Tools, cancellation and live policies."""

import asyncio
import itertools

import pytest
import teams
from alarms import alarming
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import TeamTool
from autogen_core import CancellationToken
from autogen_core.tools import FunctionTool, StaticWorkbench, ToolOverride
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from hypothesis import given, settings
from hypothesis import strategies as st
from teams import (
    TASK,
    Cast,
    Custom,
    Scripted,
    after_a_mistake,
    call,
    comparable,
    has_result,
    recovering,
    run,
    said,
    saying,
    unsure,
)

import riskwake
from riskwake.testing import fail_first, roll_back_to

pytestmark = pytest.mark.anyio


def payer(paid, *, fails=False, **options):
    """Pays for the last message that it heard."""

    def pay(text: str) -> str:
        paid.append(text)
        if fails:
            raise TimeoutError("no answer")
        return "receipt"

    def script(prompt):
        heard = prompt[-1].content
        return "paid" if has_result(prompt) else saying([call("pay", text=heard[-5:])])

    if options.pop("renamed", False):
        tools = [FunctionTool(pay, "Pays.", name="inner")]
        options["workbench"] = StaticWorkbench(tools, {"inner": ToolOverride(name="pay")})
    else:
        options["tools"] = [pay]
    return AssistantAgent("payer", Scripted(script), max_tool_iterations=2, **options)


def actions(report):
    return [effect.action for attempt in report.attempts for effect in attempt.effects]


@pytest.mark.parametrize("renamed", [False, True])
async def test_a_refused_call_ends_the_attempt_though_autogen_takes_errors_for_results(
    renamed, caplog
):
    paid = []
    app = recovering(after_a_mistake(payer(paid, renamed=renamed)), tools={"pay": "once"})
    result, report = await run(app)
    assert (paid, said(result)[1:]) == (["wrong"], ["a:wrong", "payer:paid"])
    assert (actions(report)[0], "already run" in str(await app.save_state())) == ("refused", False)
    assert not [record for record in caplog.records if record.name.startswith("autogen")]


async def test_a_refusal_unwinds_a_team_within_a_tool():
    paid = []
    inner = TeamTool(RoundRobinGroupChat([payer(paid)], max_turns=1), "office", "Pays.")
    script = Scripted(lambda prompt: saying([call("office", task=prompt[-1].content[-5:])]))
    team = after_a_mistake(AssistantAgent("boss", script, tools=[inner]))
    _, report = await run(recovering(team, tools={"office": "repeat", "pay": "once"}))
    assert (paid, actions(report)[0], report.recovered) == (["wrong"], "refused", False)


async def test_a_once_tool_that_raised_may_have_taken_effect():
    paid = []
    team = after_a_mistake(payer(paid, fails=True))
    _, report = await run(recovering(team, tools={"pay": "once"}))
    assert paid == ["wrong"]
    assert "may have taken effect" in report.attempts[0].rollback.barriers[0].reason


async def test_a_rollback_stops_after_an_undeclared_tool_within_a_turn():
    cast = Cast(paying=True, a=unsure)
    result, _ = await run(recovering(cast.agent("a")))
    assert (cast.paid, said(result)[-1]) == (["a"], "a:right")


async def test_a_tool_that_a_custom_agent_runs_by_itself_obeys_the_ledger():
    paid = []

    def pay(amount: int) -> dict:
        paid.append(amount)
        return {"paid": amount}

    class Direct(Custom):
        async def speak(self):
            return str(await FunctionTool(pay, "").run_json({"amount": 5}, CancellationToken()))

    result, report = await run(recovering(after_a_mistake(Direct("x")), tools={"pay": "once"}))
    assert (paid, report.recovered, said(result)[-1]) == ([5], True, "x:{'paid': 5}")


async def test_an_agent_declared_in_nodes_is_undone():
    undone = []
    undo = riskwake.Undo(lambda call, result: undone.append((call.arguments, result)))
    _, report = await run(recovering(after_a_mistake(Custom("x")), nodes={"x": undo}))
    assert (undone, report.recovered) == ([([TASK, "wrong"], "heard 2")], True)


async def test_an_agent_declared_once_is_answered_from_the_ledger():
    custom = Custom("x")
    team = RoundRobinGroupChat([Cast().agent("a"), custom], max_turns=2)
    app = recovering(team, fail_first(), nodes={"x": "once"}, policy=roll_back_to(1))
    result, report = await run(app)
    assert (custom.turns, said(result)[-1], len(report.steps)) == (1, "x:heard 2", 3)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("tools", [{}, {"execute_code": "once"}])
async def test_code_is_not_executed_twice(tmp_path, tools):
    coder = Cast(a=lambda prompt: "```sh\necho ran >> log\n```").agent("a")
    runner = CodeExecutorAgent("runner", LocalCommandLineCodeExecutor(work_dir=tmp_path))
    team = RoundRobinGroupChat([coder, runner], max_turns=2)
    _, report = await run(
        recovering(team, fail_first(), tools=tools, policy=lambda r, p: p.replace(steps=(1,)))
    )
    assert ((tmp_path / "log").read_text(), report.recovered) == ("ran\n", bool(tools))


@pytest.mark.parametrize("in_the_rerun", [False, True])
async def test_cancelling_raises_as_ever_and_leaves_the_team_usable(shape, in_the_rerun):
    token = CancellationToken()

    async def hang(prompt):
        asyncio.get_running_loop().call_later(0.01, token.cancel)
        await asyncio.Event().wait()

    def hanging(prompt):
        return unsure(prompt) if in_the_rerun and not teams.corrected(prompt) else hang(prompt)

    cast = Cast(a=hanging)
    app = recovering(shape(cast))
    with riskwake.capture() as reports, pytest.raises(asyncio.CancelledError):
        await app.run(task=TASK, cancellation_token=token)
    assert (reports[0].status, len(reports[0].attempts)) == ("abandoned", 1 + in_the_rerun)

    cast.scripts.clear()
    await (app.on_reset(CancellationToken()) if shape is teams.single else app.reset())
    assert sorted(said(await app.run(task=TASK))) == sorted(
        said(await shape(Cast()).run(task=TASK))
    )


async def test_cancelling_while_the_check_runs_starts_no_rerun():
    token, cast = CancellationToken(), Cast()
    app = recovering(teams.round_robin(cast), lambda *_: token.cancel() or False)
    await run(app, cancellation_token=token)
    assert cast.asked == "a b c"


async def test_cancelling_the_task_waits_for_the_team_as_autogen_does():
    cast = Cast(b=unsure)
    app = recovering(teams.round_robin(cast))
    task = asyncio.create_task(app.run(task=TASK))
    cast.before_reply = lambda: cast.asked == "a" and task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert cast.asked == "a b c"
    assert (await run(app))[1].recovered


async def test_closing_the_stream_lets_the_team_finish_and_closes_the_run():
    cast = Cast(b=unsure)
    app = recovering(teams.round_robin(cast))
    with riskwake.capture() as reports:
        stream = app.run_stream(task=TASK)
        await anext(stream)
        await stream.aclose()
    assert (cast.asked, reports[0].status) == ("a b c", "abandoned")
    assert (await run(app))[1].status == "ended"


async def test_the_team_stays_busy_until_the_call_ends():
    async def check(input, output):
        with pytest.raises(ValueError, match="already running"):
            await app.run(task="Another.")
        return teams.no_wrong_answer(input, output)

    app = recovering(teams.round_robin(Cast(b=unsure)), check)
    assert (await run(app))[1].recovered


async def test_an_agent_that_two_calls_share_is_not_rolled_back():
    async def slow(prompt):
        await asyncio.sleep(0.01)
        return "wrong"

    app = recovering(Cast(a=slow).agent("a"))
    for _, report in await asyncio.gather(run(app), run(app)):
        assert "another call" in report.attempts[0].rollback.reason


async def test_the_alarm_stops_the_team_which_can_run_again(shape):
    cast = Cast(paying=True)
    cast.client = lambda name, script, own=cast.client: own(
        name, (lambda p: saying(script(p).content, -4) if name == "a" and alarmed else script(p))
    )
    alarmed = True
    app = riskwake.watch(shape(cast), profile=alarming(), on_alarm="stop")
    with pytest.raises(riskwake.RunStopped):
        await app.run(task=TASK)
    assert cast.paid == []

    alarmed = False
    await (app.on_reset(CancellationToken()) if shape is teams.single else app.reset())
    expected = await shape(Cast(paying=True)).run(task=TASK)
    assert sorted(said(await app.run(task=TASK))) == sorted(said(expected))


@pytest.mark.parametrize("shape", [teams.round_robin, teams.own_runtime, teams.nested])
async def test_the_alarm_rolls_back_at_once(shape):
    replies = iter([saying("wrong", -4), saying("right")])
    cast = Cast(b=lambda prompt: next(replies))
    watching = {"profile": alarming(), "on_alarm": "rollback"}
    result, report = await run(recovering(shape(cast), watching=watching))
    assert (cast.asked[:7], said(result)[2]) == ("a b b c", "b:right")
    assert report.attempts[0].outcome.source == "alarm"


async def test_the_least_risky_candidate_is_the_only_one_that_the_team_hears():
    replies = iter([saying("poor", -3), saying("best", -0.1), saying("fair", -1)])
    cast = Cast(b=lambda prompt: next(replies))
    app = riskwake.watch(teams.round_robin(cast), candidates=riskwake.Candidates(count=3))
    result, report = await run(app)
    assert (cast.asked, said(result)[2], report.messages[2].tokens_used) == (
        "a b b b c",
        "b:best",
        30,
    )


async def test_a_budget_ends_the_rerun_and_the_original_returns():
    cast = Cast(a=unsure)
    result, _ = await run(recovering(teams.round_robin(cast), budget=riskwake.Budget(tokens=5)))
    assert (cast.asked, said(result)[1]) == ("a b c a", "a:wrong")


async def test_replays_label_a_run_and_leave_the_team_alone(shape):
    loop, labelled = asyncio.get_running_loop(), asyncio.Queue()

    def hook(event):
        if isinstance(event, riskwake.Labelled):
            loop.call_soon_threadsafe(labelled.put_nowait, event)

    replies = iter(["wrong", "wrong", "right"])
    cast = Cast(a=lambda prompt: saying(next(replies)))
    replay = riskwake.Replay(share=1, repeats=2)
    app = recovering(shape(cast), watching={"hooks": [hook]}, dry_run=True, replay=replay)
    _, report = await run(app)
    left = await app.save_state()
    event = await asyncio.wait_for(labelled.get(), 60)

    culprit = next(step for step in report.steps if step.agent == "a")
    assert (event.label.step_id, event.run.replayed.repaired) == (culprit.id, True)
    assert await app.save_state() == left


async def test_the_team_can_run_while_replays_do():
    loop, labelled = asyncio.get_running_loop(), asyncio.Event()

    def hook(event):
        if isinstance(event, riskwake.Labelled):
            loop.call_soon_threadsafe(labelled.set)

    def build():
        return RoundRobinGroupChat([Cast().agent("a"), Custom("x")], max_turns=2)

    verdicts = {TASK: False, "Again.": True}
    app = recovering(
        build(),
        lambda task, result: verdicts[task],
        {"hooks": [hook]},
        dry_run=True,
        replay=riskwake.Replay(share=1),
    )
    bare = build()
    for task in (TASK, "Again."):
        assert said(await app.run(task=task)) == said(await bare.run(task=task))
    await asyncio.wait_for(labelled.wait(), 60)
    assert comparable(await app.save_state()) == comparable(await bare.save_state())
    assert said(await app.run(task="Again.")) == said(await bare.run(task="Again."))


@settings(max_examples=40)
@given(
    st.sampled_from(teams.SHAPES),
    st.dictionaries(st.sampled_from("abcd"), st.sampled_from(["repeat", "once", "undo"])),
    st.sets(st.integers(0, 24), max_size=3),
    st.lists(st.integers(0, 20), min_size=3, max_size=3),
)
def test_no_once_or_undeclared_tool_ever_executes_twice(shape, declared, failures, targets):
    cast, calls, targets = Cast(paying=True), itertools.count(), iter(targets)

    def fail_sometimes():
        if next(calls) in failures:
            raise ConnectionError("down")

    def anywhere(report, plan):
        return plan.replace(steps=(next(targets) % len(report.steps),))

    undo = riskwake.Undo(lambda call, result: cast.paid.remove(call.name[-1]))
    tools = {f"pay_{name}": undo if how == "undo" else how for name, how in declared.items()}
    cast.before_reply = fail_sometimes

    async def attempt():
        app = recovering(shape(cast), fail_first(2), max_attempts=3, tools=tools, policy=anywhere)
        await asyncio.gather(app.run(task=TASK), return_exceptions=True)

    asyncio.run(attempt())
    assert all(cast.paid.count(name) == 1 for name in cast.paid if declared.get(name) != "repeat")
