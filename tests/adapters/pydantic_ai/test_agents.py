"""What is particular to Pydantic AI: its ways to be called, its retries, approvals and hooks."""

import asyncio

import pytest
from pydantic import BaseModel, SecretStr
from pydantic_agents import REASON, Scripted, answer, call, calling, is_right, results, text_of
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ModelHTTPError,
    ModelRetry,
    RunContext,
    RunUsage,
    Tool,
    ToolReturn,
    UsageLimitExceeded,
    UsageLimits,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls, Hooks, ModelFallback, ProcessHistory

import riskwake
from riskwake import Recovery
from riskwake.testing import fail_first, roll_back_to

pytestmark = pytest.mark.anyio


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    async def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return f"receipt {len(paid)}"

    return pay


@pytest.fixture
def elsewhere(monkeypatch):
    """A record that stayed in this process is lost."""
    monkeypatch.setattr("riskwake.monitor.live.late_record._in_process.get", lambda run_id: None)


def repairing(agent, **recovery):
    return riskwake.watch(agent, check=is_right, recover=Recovery(**recovery))


async def reported(work):
    with riskwake.capture() as reports:
        result = await work
    (report,) = reports
    return result, report


def from_the_start(report, plan):
    return plan.replace(steps=tuple(range(len(report.steps))))


def agents_of(report):
    return [step.agent for step in report.messages]


def test_the_watched_agent_takes_the_same_calls_and_leaves_the_original_alone():
    original = Agent(Scripted(calling(("double", {"n": 2}))), instructions="Be brief.")
    helper = repairing(original)

    @helper.tool_plain
    def double(n: int) -> int:
        """Doubles it."""
        return 2 * n

    with riskwake.capture() as reports:
        result = helper.run_sync("Go.", metadata={"release": "b"})
        assert original.run_sync("Go.").output == "wrong"
    asyncio.get_event_loop().close()
    (report,) = reports
    assert (result.output, agents_of(report)) == ("right", ["user", "helper", "double", "helper"])
    assert REASON not in result.all_messages_json().decode()
    run, (spec,) = report.run, report.run.agents
    assert (run.conversation_id, run.metadata) == (result.conversation_id, {"release": "b"})
    assert result.run_id in run.external_ids
    assert (spec.instructions, spec.tools[0].description) == ("Be brief.", "Doubles it.")


async def test_parallel_calls_and_a_delegate_are_kept_and_the_usage_is_what_was_spent(pay, paid):
    researcher = riskwake.watch(Agent(Scripted(lambda messages: "found"), name="researcher"))

    async def research(context: RunContext, topic: str) -> str:
        return (await researcher.run(topic, usage=context.usage)).output

    model = Scripted(calling(("research", {"topic": "x"}), ("pay", {"amount": 5})))
    agent, usage = repairing(Agent(model, name="boss", tools=[research, pay])), RunUsage()
    result, report = await reported(agent.run("Go.", usage=usage))
    assert (result.output, paid, len(model.prompts)) == ("right", [5], 3)
    steps = {step.agent: step for step in report.steps}
    assert steps["researcher"].index in steps["research"].parents
    assert set(steps["boss"].parents) == {steps["research"].index, steps["pay"].index}
    assert (usage.requests, usage.tool_calls, usage.total_tokens) == (4, 2, 40)


async def test_a_rollback_into_a_delegate_corrects_it_and_guards_its_tools(pay, paid):
    inner = Agent(Scripted(calling(("pay", {"amount": 5}))), name="clerk", tools=[pay])
    clerk = riskwake.watch(inner, recover=Recovery(tools={"pay": "once"}))

    async def delegate() -> str:
        return (await clerk.run("Pay.")).output

    model = Scripted(calling(("delegate", {}), then=lambda messages: results(messages)[0].content))
    agent = repairing(Agent(model, name="boss", tools=[delegate]), tools={"delegate": "repeat"})
    result, report = await reported(agent.run("Go."))
    assert (result.output, paid) == ("right", [5])
    assert [effect.action for effect in report.attempts[1].effects] == ["replayed"]


async def test_an_unwatched_agent_with_tools_is_a_barrier_even_in_a_repeat_tool(pay, paid):
    clerk = Agent(Scripted(calling(("pay", {"amount": 5}))), name="clerk", tools=[pay])

    async def delegate() -> str:
        return (await clerk.run("Pay.")).output

    boss = Agent(Scripted(calling(("delegate", {}))), tools=[delegate])
    agent = repairing(boss, tools={"delegate": "repeat"}, policy=roll_back_to(1))
    _, report = await reported(agent.run("Go."))
    assert paid == [5]
    assert [b.name for b in report.attempts[0].rollback.barriers] == ["unwatched_agent:clerk"]


@pytest.mark.parametrize("declared", [{}, {"send": "repeat"}])
async def test_an_output_function_is_guarded_like_a_tool(declared):
    sent = []

    def send(text: str) -> str:
        sent.append(text)
        return text

    model = Scripted(lambda messages: [call("final_result", text=answer(messages).text)])
    await repairing(Agent(model, output_type=send), tools=declared).run("Go.")
    assert sent == ["wrong", "right"][: 1 + len(declared)]


async def test_retries_are_steps_and_a_rollback_need_not_go_back_to_them(pay, paid):
    async def look() -> str:
        paid.append("looked")
        raise ModelRetry("try the other")

    plan = [call("look"), call("missing"), call("pay", amount="many"), call("pay", amount=5)]

    def script(messages):
        done = len(results(messages))
        return [plan[done]] if done < len(plan) else answer(messages)

    result, report = await reported(
        repairing(Agent(Scripted(script), tools=[look, pay])).run("Go.")
    )
    assert (result.output, paid) == ("right", ["looked", 5])
    errors = [(step.agent, step.error) for step in report.messages if step.kind == "tool"]
    assert errors == [
        ("look", "ModelRetry"),
        ("missing", "ToolError"),
        ("pay", "ToolError"),
        ("pay", None),
    ]


async def test_a_call_that_raised_is_a_barrier_though_a_hook_made_a_result_of_it(paid):
    async def pay() -> str:
        paid.append("perhaps")
        raise ConnectionResetError

    async def soften(context, **details):
        return "It did not work."

    hooks = Hooks(tool_execute_error=soften)
    agent = Agent(Scripted(calling(("pay", {}))), tools=[pay], capabilities=[hooks])
    undo = riskwake.Undo(lambda call, result: paid.append("undone"))
    watched = repairing(agent, tools={"pay": undo}, policy=from_the_start)
    result, report = await reported(watched.run("Go."))
    assert (result.output, paid) == ("right", ["perhaps"])
    assert report.messages[2].error == "ConnectionResetError"


async def test_structured_output_is_repaired_and_the_conversation_goes_on():
    class Total(BaseModel):
        text: str

    model = Scripted(lambda messages: [call("final_result", text=answer(messages).text)])
    agent = repairing(Agent(model, output_type=Total))
    first = await agent.run("Go.")
    result, report = await reported(agent.run("More.", message_history=first.all_messages()))
    assert (first.output, result.output) == (Total(text="right"), Total(text="right"))
    assert [step.kind for step in report.steps] == ["user", "agent"]


async def test_a_rollback_need_not_go_back_to_a_model_that_had_a_fallback(pay, paid):
    def down(messages):
        raise ModelHTTPError(503, "scripted")

    fallback = ModelFallback(Scripted(calling(("pay", {"amount": 5}))))
    agent = repairing(Agent(Scripted(down), tools=[pay], capabilities=[fallback]))
    assert ((await agent.run("Go.")).output, paid) == ("right", [5])


async def test_an_outage_resumes_at_the_failed_call_and_a_limit_is_a_stop(pay, paid, monkeypatch):
    failures = [ModelHTTPError(429, "scripted", headers={"retry-after": "0"})]

    def then(messages):
        if failures:
            raise failures.pop()
        return "done"

    model = Scripted(calling(("pay", {"amount": 5}), then=then))
    agent = repairing(Agent(model, tools=[pay]))
    assert ((await agent.run("Go.")).output, paid) == ("done", [5])
    assert model.prompts[1] == model.prompts[2]
    with pytest.raises(UsageLimitExceeded):
        await agent.run("Go.", usage_limits=UsageLimits(request_limit=1))
    assert len(model.prompts) == 4


async def test_a_history_processor_neither_keeps_the_correction_nor_is_passed_by_it():
    def without_the_address(messages):
        for part in messages[0].parts:
            part.content = part.content.replace("ann@example.com", "[address]")
        return messages

    model = Scripted()
    agent = Agent(model, capabilities=[ProcessHistory(without_the_address)])
    result = await repairing(agent, correction="quote").run("Write to ann@example.com")
    assert result.output == "right"
    assert "ann@" not in model.prompts[1]
    assert REASON not in text_of(result.all_messages())


async def test_what_the_app_hides_stays_out_of_the_steps():
    class Account(BaseModel):
        name: str
        key: SecretStr

    async def find() -> ToolReturn:
        return ToolReturn(Account(name="ann", key="hunter2"), metadata="for the app")

    agent = riskwake.watch(Agent(Scripted(calling(("find", {}))), tools=[find]))
    _, report = await reported(agent.run("Go."))
    assert report.messages[2].content == '{"name": "ann", "key": "[hidden]"}'


@pytest.mark.parametrize("asks", ["always", "when called"])
@pytest.mark.parametrize("moves", [False, True])
async def test_an_approval_pauses_the_run_and_is_paid_once(pay, paid, asks, moves):
    async def careful(context: RunContext, amount: int) -> str:
        if not context.tool_call_approved:
            raise ApprovalRequired
        return await pay(amount)

    tool = Tool(pay, requires_approval=True) if asks == "always" else Tool(careful, name="pay")
    model = Scripted(calling(("pay", {"amount": 5})))
    bare = Agent(model, name="clerk", tools=[tool], output_type=[str, DeferredToolRequests])
    agent = repairing(bare, tools={"pay": "repeat"}, policy=from_the_start)
    first, before = await reported(agent.run("Go."))
    assert (before.status, before.outcome, paid) == ("paused", None, [])
    if moves:
        await asyncio.to_thread(riskwake.flush)
        agent = repairing(bare, tools={"pay": "repeat"}, policy=from_the_start)
    approved = first.output.build_results(approve_all=True)
    result, report = await reported(
        agent.run(message_history=first.all_messages(), deferred_tool_results=approved)
    )
    assert (result.output, paid, report.run_id) == ("right", [5], before.run_id)
    assert agents_of(report) == ["user", "clerk", "pay", "clerk"]


@pytest.mark.parametrize("approves", [True, False, "by hand"])
async def test_a_person_who_answers_during_the_run_is_not_asked_again(pay, approves):
    asked = []

    async def by_hand(amount: int) -> str:
        raise CallDeferred

    async def ask(context, requests):
        asked.append(requests)
        if requests.calls:
            return requests.build_results(calls={requests.calls[0].tool_call_id: "paid"})
        return requests.build_results(approvals={requests.approvals[0].tool_call_id: approves})

    agent = Agent(
        Scripted(calling(("pay", {"amount": 5}))),
        tools=[
            Tool(by_hand, name="pay")
            if approves == "by hand"
            else Tool(pay, requires_approval=True)
        ],
        capabilities=[HandleDeferredToolCalls(ask)],
    )
    _, report = await reported(repairing(agent).run("Go."))
    assert len(asked) == 1
    assert "would ask again" in report.attempts[0].rollback.reason


async def test_a_tool_that_enqueues_a_message_is_an_obstacle():
    async def nudge(context: RunContext) -> str:
        context.enqueue("And be brief.")
        return "ok"

    agent = repairing(Agent(Scripted(calling(("nudge", {}))), tools=[nudge]))
    _, report = await reported(agent.run("Go."))
    assert "enqueued" in report.attempts[0].rollback.reason


async def test_concurrent_calls_keep_their_own_records_and_conversations():
    agent = repairing(Agent(Scripted(), name="a"))
    earlier = await agent.run("First.")
    with riskwake.capture() as reports:
        both = await asyncio.gather(
            agent.run("Second.", conversation=earlier.conversation), agent.run("Other.")
        )
    assert [len(result.all_messages()) for result in both] == [4, 2]
    assert [result.usage.requests for result in both] == [4, 2]
    assert {r.run.conversation_id for r in reports} == {result.conversation_id for result in both}


async def test_a_caller_who_drives_the_run_is_only_observed():
    agent = riskwake.watch(Agent(Scripted(), name="a"), check=fail_first(), recover=Recovery())
    with riskwake.capture() as reports:
        async with agent.iter("Go.") as run:
            async for _ in run:
                pass
        async with agent.iter("Go."):
            pass
        with pytest.raises(KeyError):
            async with agent.iter("Go."):
                raise KeyError
    assert [report.status for report in reports] == ["ended", "abandoned", "ended"]
    assert "`iter`" in reports[0].attempts[0].rollback.reason


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_late_repair_works_from_the_store_and_pays_once(pay, paid, is_async, elsewhere):
    def worker():
        researcher = riskwake.watch(Agent(Scripted(lambda messages: "found"), name="researcher"))

        async def research() -> str:
            return (await researcher.run("Look.")).output

        model = Scripted(calling(("pay", {"amount": 5}), ("research", {})))
        agent = Agent(model, name="clerk", tools=[pay, research])
        recovery = Recovery(late=True, tools={"*": "once"}, policy=from_the_start)
        return riskwake.watch(agent, recover=recovery)

    async def repair(**options):
        if is_async:
            return await riskwake.arepair(worker(), first.run_id, reason=REASON, **options)
        return await asyncio.to_thread(
            riskwake.repair, worker(), first.run_id, reason=REASON, **options
        )

    earlier = await Agent(Scripted(lambda messages: "Hello.")).run("Hi.")
    first = await worker().run("Go.", message_history=earlier.all_messages(), deps="a key")
    with pytest.raises(riskwake.NotRepaired, match="deps was not kept"):
        await repair()
    result = await repair(deps="a key")
    assert (first.output, result.output, paid) == ("wrong", "right", [5])
    assert result.all_messages()[:2] == earlier.all_messages()
    assert result.conversation_id == first.conversation_id


async def test_a_shadow_trial_leaves_the_caller_its_result_events_and_usage(pay, paid):
    events, tried = [], asyncio.Event()

    async def handler(context, stream):
        events.extend([event async for event in stream])

    async def judge(input, result):
        if result.output == "right":
            tried.set()
        return is_right(input, result)

    bare = Agent(Scripted(calling(("pay", {"amount": 5}))), tools=[pay])
    recovery = Recovery(shadow=1, tools={"pay": "once"}, policy=from_the_start)
    agent = riskwake.watch(bare, check=judge, recover=recovery)
    result = await agent.run("Go.", event_stream_handler=handler)
    heard = len(events)
    await tried.wait()
    assert (result.output, result.usage.requests, paid, len(events)) == ("wrong", 2, [5], heard)


def test_doctor_names_the_tools_and_what_cannot_be_guarded(cli, tmp_path, monkeypatch):
    (tmp_path / "pydantic_shop.py").write_text("""
import riskwake
from pydantic_ai import Agent

def refund(order: str): ...
def send(text: str): ...
clerk = Agent("test", name="clerk", tools=[refund])
async def delegate(): await clerk.run("")
boss = Agent("test", name="boss", tools=[delegate], output_type=[str, send])
app = riskwake.watch(boss, recover=riskwake.Recovery(tools={"delegate": "repeat"}))
""")
    monkeypatch.syspath_prepend(tmp_path)
    said = " ".join(cli("doctor", "pydantic_shop:app").out.split())
    assert all(word in said for word in ("pydantic-ai", "refund", "send", "clerk, which is not"))


@pytest.mark.parametrize("inside", ["comprehension", "method", "deps", "made"])
async def test_an_unwatched_agent_is_found_wherever_a_tool_names_it(inside, pay, paid, monkeypatch):
    script = calling(("pay", {"amount": 5}))

    class Desk:
        def __init__(self):
            self.clerk = Agent(Scripted(script), name="clerk", tools=[pay])

        async def method(self) -> str:
            return (await self.clerk.run("Pay.")).output

    async def comprehension() -> str:
        return (await asyncio.gather(*(CLERK.run(task) for task in ["Pay."])))[0].output  # noqa: F821

    async def deps(context: RunContext) -> str:
        return (await context.deps.clerk.run("Pay.")).output

    async def made() -> str:
        return (await Agent(Scripted(script), tools=[pay]).run("Pay.")).output

    desk = Desk()
    monkeypatch.setitem(globals(), "CLERK", desk.clerk)
    tools = [desk.method, comprehension, deps, made]
    boss = Agent(Scripted(calling((inside, {}))), name="boss", tools=tools)
    app = repairing(boss, tools={"pay": "once", inside: "repeat"}, policy=from_the_start)
    await app.run("Go.", deps=desk)
    assert paid == [5]
