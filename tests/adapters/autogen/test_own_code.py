"""Apps with agents, contexts, conditions, workbenches and tasks of their own."""

import asyncio

import pytest
import teams
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import Response, TerminationCondition
from autogen_agentchat.messages import StopMessage, TextMessage, ThoughtEvent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken, SingleThreadedAgentRuntime
from autogen_core.memory import ListMemory
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import UserMessage
from autogen_core.tools import FunctionTool, StaticWorkbench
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
    rehearsing,
    rerouted,
    run,
    said,
    saying,
    streamed,
    unsure,
)

import riskwake
from riskwake.testing import fail_first, roll_back_to

pytestmark = pytest.mark.anyio


def payment(paid):
    async def pay(amount: int) -> str:
        paid.append(amount)
        return "receipt"

    return FunctionTool(pay, "Pays.")


def delegating(tool_name, **options):
    def script(prompt):
        return "done" if has_result(prompt[-1:]) else saying([call(tool_name, task="Help.")])

    return AssistantAgent("boss", Scripted(script), max_tool_iterations=2, **options)


async def test_an_agent_that_responds_more_than_once_is_heard_in_full():
    class Wordy(Custom):
        async def on_messages_stream(self, messages, cancellation_token):
            yield Response(chat_message=TextMessage(content="one", source="x"))
            yield ThoughtEvent(content="and", source="x")
            yield Response(chat_message=TextMessage(content="two", source="x"))

    team = RoundRobinGroupChat([Wordy("x"), Cast().agent("a")], max_turns=2)
    result, report = await run(rehearsing(team, 2))
    assert [m.content for m in result.messages] == [TASK, "one", "and", "two", "fine"]
    assert report.recovered


async def test_the_tokens_of_a_kept_agent_in_a_tool_are_not_streamed_again():
    helper = AgentTool(Cast().agent("helper", model_client_stream=True))
    app = rehearsing(delegating("helper", tools=[helper]), 4, tools={"helper": "repeat"})
    items, _ = await streamed(app)
    assert len({item.id for item in items}) == len(items)


async def test_a_context_that_an_agent_shares_with_one_in_a_tool_is_restored():
    def build():
        cast, context = Cast(), UnboundedChatCompletionContext()
        helper = AgentTool(cast.agent("helper", model_context=context))
        agents = [cast.agent("a", model_context=context), delegating("helper", tools=[helper])]
        return RoundRobinGroupChat(agents, max_turns=2)

    bare, app = build(), rehearsing(build(), 1, tools={"helper": "repeat"})
    await bare.run(task=TASK)
    assert (await run(app))[1].recovered
    assert comparable(await app.save_state()) == comparable(await bare.save_state())


@pytest.mark.parametrize("wrap", [lambda store: store, lambda store: {"sessions": store}])
async def test_a_rollback_neither_cuts_a_context_off_from_the_apps_store_nor_rewinds_others(wrap):
    class Stored(UnboundedChatCompletionContext):
        def __init__(self, store):
            super().__init__()
            self.store, self._messages = wrap(store), store.setdefault("ours", [])

    store = {}
    cast = Cast(a=unsure)
    cast.before_reply = lambda: store.setdefault("theirs", []).append("a message")
    context = Stored(store)
    await run(recovering(cast.agent("a", model_context=context)))
    assert [message.content for message in store["ours"]] == [TASK, "right"]
    assert context.store.get("sessions", context.store) is store
    assert len(store["theirs"]) == 2


async def test_a_condition_gets_its_own_state_back_and_still_sees_the_apps():
    class Everyone(TerminationCondition):
        terminated = False

        def __init__(self, flags):
            self.flags, self.heard, self.turns = flags, set(), {}

        async def __call__(self, messages):
            self.heard.add(messages[-1].source)
            self.turns[len(self.turns)] = messages[-1].source
            if self.flags["open"] and self.heard >= set("abc") and len(self.turns) == 4:
                return StopMessage(content="All have spoken.", source="everyone")
            return None

        async def reset(self):
            self.heard.clear()

    flags, cast = {"open": False}, Cast()
    team = RoundRobinGroupChat(cast.agents(), termination_condition=Everyone(flags), max_turns=4)

    def check(task, result):
        first, flags["open"] = not flags["open"], True
        return not first

    await run(recovering(team, check, policy=roll_back_to(3)))
    assert cast.asked == "a b c a c"


async def test_the_model_of_a_memory_or_context_gets_no_correction_and_gives_no_agents_reply():
    librarian = Scripted(lambda prompt: "keywords")

    async def look_up():
        await librarian.create([UserMessage(content="Keywords?", source="x")])

    class Caching(ListMemory):
        async def update_context(self, model_context):
            if not librarian.prompts[1:]:
                await look_up()

    class Summarising(UnboundedChatCompletionContext):
        async def get_messages(self):
            await look_up()
            return await super().get_messages()

        async def add_message(self, message):
            if not self._messages:
                await look_up()
            await super().add_message(message)

    cast = Cast(paying=True, a=unsure)
    result, report = await run(
        recovering(cast.agent("a", memory=[Caching()], model_context=Summarising()))
    )
    assert (said(result)[1:], cast.paid, len(report.steps)) == (["a:right"], ["a"], 4)
    assert not any(map(teams.corrected, librarian.prompts))


async def test_a_custom_agent_that_two_calls_share_is_not_rolled_back():
    class Slow(Custom):
        async def speak(self):
            await asyncio.sleep(0.01)
            return "wrong"

    app = recovering(agent := Slow("x"))
    for _, report in await asyncio.gather(run(app), run(app)):
        assert "another call" in report.attempts[0].rollback.reason
    assert len(agent.history) == 2


@pytest.mark.parametrize("through", ["workbench", "tool"])
async def test_a_declared_tool_is_guarded_behind_a_workbench_that_may_repeat(through):
    paid = []
    pay = payment(paid)

    class Gateway(StaticWorkbench):
        async def list_tools(self):
            return [{"name": "gateway"}]

        async def call_tool(self, name, arguments=None, cancellation_token=None, call_id=None):
            if through == "workbench":
                return await StaticWorkbench([pay]).call_tool("pay", {"amount": 5})
            return await super().call_tool("pay", {"amount": 5})

    team = after_a_mistake(delegating("gateway", workbench=Gateway([pay])))
    _, report = await run(recovering(team, tools={"gateway": "repeat", "pay": "once"}))
    assert (paid, report.recovered) == ([5], True)


async def test_a_kind_of_tool_that_is_first_imported_during_the_run_is_guarded():
    paid = []

    class Importing(Custom):
        async def speak(self):
            class Pay(FunctionTool):
                async def run(self, args, cancellation_token):
                    paid.append(args.amount)
                    return "receipt"

            tool = Pay(payment([])._func, "Pays.")
            return await tool.run_json({"amount": 5}, CancellationToken())

    _, report = await run(recovering(after_a_mistake(Importing("x")), tools={"pay": "once"}))
    assert (paid, report.recovered) == ([5], True)


async def test_a_worker_that_a_withdrawn_turn_started_goes_on_but_cannot_pay():
    paid, looked, jobs, helper = [], [], asyncio.Queue(), Cast().agent("helper")
    look = FunctionTool(payment(looked)._func, "Looks.", name="look")
    bench = StaticWorkbench([look, payment(paid)])

    async def work():
        while True:
            answer = await jobs.get()
            await Scripted(lambda prompt: "fine").create([UserMessage(content="?", source="x")])
            await RoundRobinGroupChat([helper], max_turns=1).run(task="Help.")
            for name in ("look", "pay") if looked else ("look",):
                await bench.call_tool(name, {"amount": 5})
            answer.set_result("done")

    class Hiring(Custom):
        worker = None

        async def speak(self):
            self.worker = self.worker or asyncio.create_task(work())
            jobs.put_nowait(answer := asyncio.get_running_loop().create_future())
            await asyncio.wait([answer, self.worker], return_when="FIRST_COMPLETED")
            return answer.result()

    app = recovering(after_a_mistake(agent := Hiring("x")), tools={"look": "repeat"})
    assert (await run(app))[1].recovered
    assert (said((await run(app))[0])[-1], paid, len(looked) >= 3) == ("x:done", [], True)
    agent.worker.cancel()


class Surfer(Custom):
    async def on_messages(self, messages, cancellation_token):
        self.visits.append(1)
        return await super().on_messages(messages, cancellation_token)

    on_messages.__module__ = "autogen_ext.agents.web_surfer"  # the real one needs a browser


@pytest.fixture
def surfer():
    return type("Surfer", (Surfer,), {"visits": []})("surfer")


@pytest.mark.parametrize("nodes", [{}, {"surfer": "repeat"}])
async def test_an_extensions_agent_is_a_barrier_until_it_is_declared(surfer, nodes):
    _, report = await run(recovering(after_a_mistake(surfer), nodes=nodes))
    assert (surfer.turns, report.recovered) == ((2, True) if nodes else (1, False))


async def test_an_extensions_agent_that_has_acted_does_not_act_again_in_a_rerun(surfer):
    await run(recovering(rerouted(surfer, before=["surfer"]), fail_first()))
    assert surfer.visits == [1]


async def test_the_original_result_does_not_hide_what_an_extensions_agent_did(surfer):
    with pytest.raises(riskwake.RecoveryFailed, match="surfer"):
        await recovering(rerouted(surfer), lambda *_: False).run(task=TASK)


async def test_a_replay_does_not_reach_an_extensions_agent(surfer):
    replay, earlier = riskwake.Replay(share=1, repeats=1), asyncio.all_tasks()
    await run(recovering(rerouted(surfer), lambda *_: False, dry_run=True, replay=replay))
    await asyncio.wait(asyncio.all_tasks() - earlier)
    assert surfer.visits == []


async def test_a_runtime_that_stops_at_an_error_is_not_run_again():
    runtime = SingleThreadedAgentRuntime(ignore_unhandled_exceptions=False)
    runtime.start()
    app = recovering(teams.round_robin(Cast(b=teams.raising), runtime=runtime))
    with riskwake.capture() as reports, pytest.raises(RuntimeError, match=teams.REASON):
        await app.run(task=TASK)
    assert "runtime" in reports[0].attempts[0].rollback.reason
    await asyncio.gather(runtime.stop(), return_exceptions=True)


async def test_a_task_that_the_last_failed_rerun_started_cannot_pay_again():
    paid, tasks, over = [], [], asyncio.Event()
    pay = payment(paid)

    async def pay_late():
        await over.wait()
        await pay.run_json({"amount": 5}, CancellationToken())

    class Paying(Custom):
        async def speak(self):
            if paid:
                tasks.append(asyncio.create_task(pay_late()))
            else:
                await pay.run_json({"amount": 5}, CancellationToken())
            return "wrong"

    await run(recovering(Paying("x"), tools={"pay": "once"}, max_attempts=1))
    over.set()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert (paid, len(tasks)) == ([5], 1)
