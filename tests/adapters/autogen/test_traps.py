"""What a team's own save_state, reset and load_state would get wrong."""

import asyncio
import itertools

import pytest
import teams
from autogen_agentchat.agents import (
    AssistantAgent,
    MessageFilterAgent,
    MessageFilterConfig,
    PerSourceFilter,
    SocietyOfMindAgent,
)
from autogen_agentchat.conditions import (
    FunctionalTermination,
    MaxMessageTermination,
    TextMentionTermination,
    TokenUsageTermination,
)
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import MagenticOneGroupChat, RoundRobinGroupChat, SelectorGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core.model_context import BufferedChatCompletionContext
from autogen_core.models import UserMessage
from teams import (
    TASK,
    Cast,
    Custom,
    Scripted,
    call,
    corrected,
    flow,
    has_result,
    raising,
    recovering,
    rehearsing,
    run,
    said,
    saying,
    text_of,
    unsure,
)

import riskwake

pytestmark = pytest.mark.anyio


async def test_a_slow_consumer_does_not_move_the_rollback():
    cast = Cast(b=unsure)
    async for _ in recovering(teams.round_robin(cast)).run_stream(task=TASK):
        await asyncio.sleep(0.02)
    assert cast.asked == "a b c b c"


async def test_the_result_holds_the_very_messages_that_were_kept():
    judged = []

    def check(input, output):
        judged.append(output)
        return teams.no_wrong_answer(input, output)

    task = TextMessage(content=TASK, source="user")
    result, _ = await run(recovering(teams.round_robin(Cast(b=unsure)), check), task)
    assert said(result) == [f"user:{TASK}", "a:fine", "b:right", "c:fine"]
    assert (result.messages[:2], result) == (judged[0].messages[:2], judged[1])


async def test_the_team_runs_in_full_after_an_exception():
    cast = Cast(b=raising)
    app = riskwake.watch(teams.round_robin(cast))
    with pytest.raises(RuntimeError):
        await app.run(task=TASK)
    cast.scripts.clear()
    await app.reset()
    assert len((await app.run(task=TASK)).messages) == 4


@pytest.mark.parametrize(
    "stop",
    [
        lambda: MaxMessageTermination(6),
        lambda: TokenUsageTermination(50) | TextMentionTermination("never"),
        lambda: TextMentionTermination("Add") & MaxMessageTermination(6),
    ],
)
async def test_a_rollback_grants_no_fresh_budget(stop):
    team = RoundRobinGroupChat(Cast().agents(), termination_condition=stop())
    result, report = await run(rehearsing(team, 4))
    assert (len(result.messages), report.recovered) == (6, True)


async def test_a_condition_is_not_asked_again_about_kept_messages():
    asked = []
    stop = FunctionalTermination(lambda delta: asked.append(delta[-1].source) or asked[-1] == "c")
    await run(rehearsing(RoundRobinGroupChat(Cast().agents(), termination_condition=stop), 3))
    assert asked == ["user", "a", "b", "c", "c"]


async def test_the_selector_keeps_its_choice_of_the_suspect_and_forgets_what_was_withdrawn():
    choices = iter("abcc")
    chooser, cast = Scripted(lambda prompt: next(choices)), Cast(b=unsure)
    result, _ = await run(recovering(SelectorGroupChat(cast.agents(), chooser, max_turns=3)))
    assert (cast.asked, said(result)[2]) == ("a b c b c", "b:right")
    assert "wrong" not in text_of(chooser.prompts[-1])
    assert text_of(chooser.prompts[-1]).count("a: fine") == 1


async def test_a_selector_that_raises_is_asked_again():
    choices = iter(["a", "nobody", "b"])
    cast = Cast()
    team = SelectorGroupChat(
        cast.agents(), Scripted(None), selector_func=lambda thread: next(choices), max_turns=2
    )
    _, report = await run(recovering(team, None))
    assert (cast.asked, report.recovered) == ("a b", True)


@pytest.mark.parametrize("step", range(1, 9))
async def test_a_graph_flows_loop_goes_round_as_often_as_before(step):
    def review(prompt):
        return "done" if text_of(prompt).count("again") == 2 else "again"

    team = flow(
        Cast(c=review).agents("abcd"),
        ("a", "b", {"activation_group": "in"}),
        ("b", "c"),
        ("c", "b", {"condition": "again", "activation_group": "back"}),
        ("c", "d", {"condition": "done"}),
        max_turns=20,
    )
    result, report = await run(rehearsing(team, step))
    assert ("".join(m.source for m in result.messages[1:]), report.recovered) == ("abcbcbcd", True)


async def test_a_healthy_parallel_sibling_is_kept_even_with_an_undeclared_tool():
    cast = Cast(paying=True, b=unsure)
    tools = dict.fromkeys(["pay_a", "pay_b", "pay_d"], "repeat")
    _, report = await run(recovering(teams.fan_out(cast), tools=tools))
    assert (report.recovered, cast.asked.count("c"), cast.paid.count("c")) == (True, 2, 1)


async def test_a_sibling_that_outlasts_an_exception_is_waited_for_and_kept():
    async def slow(prompt):
        await asyncio.sleep(0.05)
        return "slow"

    cast = Cast(b=raising, c=slow)
    app = recovering(teams.fan_out(cast), None)
    result, _ = await run(app)
    assert (sorted(said(result)[2:4]), cast.asked.count("c")) == (["b:right", "c:slow"], 1)
    cast.scripts.clear()
    assert len((await app.run(task=TASK)).messages) == 5


async def test_magentic_one_keeps_its_task_and_plan():
    cast = Cast(b=unsure)
    result, report = await run(recovering(teams.magentic(cast)))
    planning = [p for name, p in cast.prompts if "pre-survey" in p[-1].content]
    assert (len(planning), report.recovered, said(result).count(f"user:{TASK}")) == (1, True, 1)
    assert TASK in cast.prompts[-1][1][-1].content


async def test_magentic_ones_final_answer_can_be_corrected():
    def orchestrator(prompt):
        final = "final answer" in prompt[-1].content
        return unsure(prompt) if final else teams.orchestrate(prompt)

    cast = Cast(orchestrator=orchestrator)
    result, _ = await run(recovering(teams.magentic(cast)))
    assert (result.messages[-1].content, cast.asked.split().count("c")) == ("right", 1)


async def test_magentic_one_rolls_back_across_a_new_plan():
    def build(cast):
        rounds = itertools.count()

        def stalling(prompt):
            reply = teams.orchestrate(prompt)
            if "is_in_loop" in reply and "first" in text_of(prompt):
                return reply.replace('"answer": true', '"answer": false')
            return reply

        cast.scripts["a"] = lambda prompt: "later" if next(rounds) else "first"
        return MagenticOneGroupChat(cast.agents(), cast.client("o", stalling), max_stalls=1)

    bare, cast = Cast(), Cast()
    expected = said(await build(bare).run(task=TASK))
    result, report = await run(rehearsing(build(cast), len(expected) - 4))
    assert (said(result), report.recovered) == (expected, True)
    assert cast.prompts[len(bare.prompts) :] == bare.prompts[-5:]


async def test_a_nested_team_is_rolled_back_from_within_and_finishes():
    cast = Cast(c=unsure)
    result, _ = await run(recovering(teams.nested(cast)))
    assert (cast.asked, said(result)[2:]) == ("a b c d c d", ["b:fine", "c:right", "d:fine"])


async def test_a_watched_team_inside_another_is_part_of_its_run():
    cast = Cast(paying=True, a=unsure)
    inner = recovering(RoundRobinGroupChat([cast.agent("b")], max_turns=1), tools={"pay_b": "once"})
    outer = RoundRobinGroupChat([cast.agent("a"), inner], max_turns=2)
    _, report = await run(recovering(outer, tools={"pay_a": "repeat"}))
    assert (report.recovered, cast.paid) == (True, ["a", "b"])


async def test_an_agent_without_save_state_is_not_reset_and_gets_its_messages_back():
    custom = Custom("x")
    result, _ = await run(
        rehearsing(RoundRobinGroupChat([custom, Cast().agent("a")], max_turns=3), 2)
    )
    assert (said(result)[1::2], custom.turns) == (["x:heard 1", "x:heard 2"], 3)


class Counting(Custom):
    async def speak(self):
        return f"turn {self.turns}"

    async def save_state(self):
        return {"turns": self.turns}

    async def load_state(self, state):
        self.turns = state["turns"]


async def test_an_agent_with_save_state_is_restored_by_it():
    result, _ = await run(rehearsing(RoundRobinGroupChat([Counting("x")], max_turns=3), 3))
    assert said(result)[1:] == ["x:turn 1", "x:turn 2", "x:turn 3"]


@pytest.mark.faults_expected
@pytest.mark.parametrize("method", ["save_state", "load_state"])
async def test_a_state_that_cannot_be_saved_or_loaded_is_never_rerun_from(method):
    async def broken(*_):
        raise OSError("no state")

    agent = type("Broken", (Counting,), {method: broken})("x")
    app = rehearsing(RoundRobinGroupChat([agent], max_turns=1), 1)
    if method == "save_state":
        assert said(await app.run(task=TASK))[1:] == ["x:turn 1"]
    else:
        with pytest.raises(riskwake.RecoveryFailed, match="could not be restored"):
            await app.run(task=TASK)
    assert agent.turns == 1


async def test_a_custom_agent_gets_the_correction_at_its_client_or_by_asking():
    client = Scripted(unsure)

    class Asking(Custom):
        async def speak(self):
            return (await client.create([UserMessage(content="Sum?", source="x")])).content

    class Offline(Custom):
        async def speak(self):
            return "right" if riskwake.correction() else "wrong"

    for agent in (Asking("x"), Offline("x")):
        result, report = await run(recovering(agent))
        assert (said(result)[1:], len(report.steps)) == (["x:right"], 2)


async def test_an_agent_inside_a_tool_is_rolled_back():
    cast = Cast()

    def delegate(prompt):
        return "done" if has_result(prompt[-1:]) else saying([call("helper", task="Help.")])

    helper = AgentTool(cast.agent("helper"))
    boss = AssistantAgent("boss", Scripted(delegate), tools=[helper], max_tool_iterations=2)
    await run(rehearsing(RoundRobinGroupChat([boss], max_turns=2), 5, tools={"helper": "repeat"}))
    _, second, again = cast.prompts
    assert again == second


async def test_wrappers_whose_state_autogen_does_not_save_are_restored():
    cast = Cast()
    window = BufferedChatCompletionContext(3)
    everyone = MessageFilterConfig(per_source=[PerSourceFilter(source=s) for s in ("user", "mind")])
    filtered = MessageFilterAgent("a", cast.agent("a", model_context=window), everyone)
    inner = RoundRobinGroupChat([cast.agent("b")], max_turns=1)
    mind = SocietyOfMindAgent("mind", inner, cast.client("mind", lambda prompt: "summed up"))
    await run(rehearsing(RoundRobinGroupChat([filtered, mind], max_turns=4), 4))
    assert cast.prompts[6:] == cast.prompts[3:6]


async def test_a_correction_that_quotes_the_stop_word_does_not_stop_the_run():
    cast = Cast(a=unsure, c=lambda prompt: "total")
    team = RoundRobinGroupChat(cast.agents(), termination_condition=TextMentionTermination("total"))
    result, _ = await run(recovering(team))
    assert said(result)[1:] == ["a:right", "b:fine", "c:total"]
    assert [name for name, prompt in cast.prompts if corrected(prompt)] == ["a"]


async def test_a_reply_that_cannot_be_parsed_is_asked_for_again():
    replies = iter(["three", '{"content": "3", "source": "a"}'])
    agent = Cast(a=lambda prompt: next(replies)).agent("a", output_content_type=UserMessage)
    _, report = await run(recovering(agent, None))
    assert (report.recovered, len(report.attempts)) == (True, 2)


async def test_a_run_without_a_task_goes_no_further_back_than_its_start():
    cast = Cast()
    team = RoundRobinGroupChat(cast.agents(), max_turns=2)
    await team.run(task=TASK)
    result, _ = await run(rehearsing(team, 0), None)
    assert (said(result), cast.prompts[4:]) == (["c:fine", "a:fine"], cast.prompts[2:4])
