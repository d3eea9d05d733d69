"""An agent that is called by itself: its session, tools, approvals and stream."""

import asyncio

import pytest
from agent_framework import (
    Agent,
    FunctionInvocationContext,
    HistoryProvider,
    Message,
    MiddlewareFailure,
    agent_middleware,
    chat_middleware,
    tool,
)
from pydantic import BaseModel, Field
from workflows import REASON, after, agent, asked, call, faulty, finish, reported, said, watch

import riskwake
from riskwake.testing import roll_back_to

pytestmark = pytest.mark.anyio


def history(session):
    return [message.text for message in session.state["in_memory"]["messages"] if message.text]


def paying(paid, **options):
    @tool(**options)
    def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return f"receipt {len(paid)}"

    return pay


def from_the_start(report, plan):
    return plan.replace(steps=(next(s.index for s in report.steps if s.kind == "agent"),))


async def test_observing_changes_neither_the_agent_nor_its_session(stream):
    def make():
        return agent("a", after(lambda p: [call("pay", amount=3)], faulty), tools=paying([]))

    bare, inner = make(), make()
    watched = riskwake.watch(inner)
    ours, theirs = watched.create_session(), bare.create_session()
    expected = await finish(bare.run("Go.", session=theirs, stream=stream))
    result, report = await reported(lambda: watched.run("Go.", session=ours, stream=stream))

    assert isinstance(watched, Agent)
    assert (result.text, result.usage_details) == (expected.text, expected.usage_details)
    assert (list(ours.state), history(ours)) == (list(theirs.state), history(theirs))
    assert list(map(type, inner.context_providers)) == list(map(type, bare.context_providers))
    assert [(s.agent, s.parents) for s in report.steps] == [
        ("user", ()),
        ("a", (0,)),
        ("pay", (1,)),
        ("a", (2,)),
    ]
    assert (report.run.task, report.run.conversation_id) == ("Go.", ours.session_id)
    (spec,) = report.run.agents
    assert (spec.instructions, spec.tools[0].description) == ("You are a.", "Pays.")


@pytest.mark.parametrize("saves_each_call", [False, True])
async def test_a_repair_resumes_after_a_payment_and_leaves_a_clean_history(stream, saves_each_call):
    paid = []
    bare = agent(
        "a",
        after(lambda p: [call("pay", amount=3)], faulty),
        tools=paying(paid),
        require_per_service_call_history_persistence=saves_each_call,
    )
    app, session = watch(bare), bare.create_session()
    result, report = await reported(lambda: app.run("Go.", session=session, stream=stream))

    assert (result.text, report.recovered, paid, asked(bare)) == ("right", True, [3], [3])
    assert result.usage_details["input_token_count"] == 7
    kept = session.state["in_memory"]["messages"]
    assert [message.role for message in kept] == ["user", "assistant", "tool", "assistant"]
    assert (history(session), kept[2].contents[0].result) == (["Go.", "right"], "receipt 1")


async def test_a_failed_recovery_gives_back_the_first_reply_and_session(stream):
    bare = agent("a", lambda prompt: (f"wrong {asked(bare)}", -4))
    app, session = watch(bare), bare.create_session()
    result = await finish(app.run("Go.", session=session, stream=stream))
    assert (result.text, history(session), asked(bare)) == ("wrong [1]", ["Go.", "wrong [1]"], [3])


@pytest.mark.parametrize("mode", ["live", "hold"])
@pytest.mark.parametrize(("script", "last"), [(faulty, "right"), (lambda p: "wrong", "wrong")])
async def test_a_consumer_that_drops_what_is_withdrawn_has_the_result(mode, script, last):
    options = {"stream": "hold"} if mode == "hold" else {}
    updates, shown, notices = watch(agent("a", script), **options).run("Go.", stream=True), {}, 0
    async for update in updates:
        if (details := update.additional_properties or {}).get("riskwake") == "withdrawn":
            notices += 1
            for message_id in details["message_ids"]:
                del shown[message_id]
        elif update.text:
            shown[update.message_id] = shown.get(update.message_id, "") + update.text
    assert list(shown.values()) == [last] == [(await updates.get_final_response()).text]
    assert bool(notices) == (mode == "live")


async def test_an_approval_pauses_the_run_and_is_paid_once(stream):
    paid = []
    pay = paying(paid, approval_mode="always_require")
    bare = agent("a", after(lambda p: [call("pay", amount=3)], faulty), tools=pay)
    app, session = watch(bare), bare.create_session()
    paused, first = await reported(lambda: app.run("Go.", session=session, stream=stream))
    answer = Message("user", [paused.user_input_requests[0].to_function_approval_response(True)])
    result, report = await reported(lambda: app.run(answer, session=session, stream=stream))

    assert (first.status, report.run_id, report.recovered) == ("paused", first.run_id, True)
    assert (result.text, paid) == ("right", [3])
    assert [m.content for m in report.messages][2:] == ["Approved: pay", "receipt 1", "right"]


async def test_a_tool_that_failed_is_kept_and_one_with_bad_arguments_is_no_effect():
    tried = []

    def send() -> str:
        tried.append("send")
        raise OSError("no line")

    sender = agent("a", after(lambda p: [call("send")], faulty), tools=send)
    result, report = await reported(lambda: watch(sender).run("Go."))
    assert (result.text, tried, report.messages[2].error) == ("right", ["send"], "OSError")

    def ask(prompt):
        return [call("pay", amount=3 if prompt.corrected else "three")]

    payer = agent("a", after(ask, faulty), tools=paying(tried))
    result = await watch(payer, policy=from_the_start).run("Go.")
    assert (result.text, tried) == ("right", ["send", 3])


async def test_a_call_of_a_tool_that_does_not_exist_is_a_step():
    app = watch(agent("a", after(lambda p: [call("nope")], faulty), tools=paying([])))
    result, report = await reported(lambda: app.run("Go."))
    assert [(m.agent, bool(m.error)) for m in report.messages[1:]] == [
        ("a", False),
        ("nope", True),
        ("a", False),
    ]
    assert result.text == "right"


@pytest.mark.parametrize("redone", [3, 4])
async def test_what_tools_write_to_the_session_is_there_once(redone):
    async def add(item: str, context: FunctionInvocationContext) -> str:
        context.session.state.setdefault("cart", []).append(item)
        await asyncio.sleep(0.001)
        return "added"

    calls = [call("add", item="tea"), call("add", item="jam")]
    bare = agent("a", after(lambda p: calls, lambda p: "right"), tools=add)
    check = riskwake.testing.fail_first()
    app = watch(bare, check, tools={"add": "repeat"}, policy=roll_back_to(redone))
    await app.run("Go.", session=(session := bare.create_session()))
    assert sorted(session.state["cart"]) == ["jam", "tea"]


@pytest.mark.parametrize("inside", ["as_tool", "closure", "watched"])
async def test_an_agent_inside_a_tool_is_part_of_the_run(inside):
    paid = []
    clerk = agent("clerk", after(lambda p: [call("pay", amount=3)], faulty), tools=paying(paid))
    inner, session = riskwake.watch(clerk) if inside == "watched" else clerk, clerk.create_session()

    async def consult(task: str) -> str:
        return (await inner.run(task, session=session)).text

    script = after(lambda p: [call("consult", task="Add.")], lambda p: p.results[0][:5])
    offered = clerk.as_tool(name="consult") if inside == "as_tool" else consult
    tools = {"pay": "once"} | ({} if inside == "as_tool" else {"consult": "repeat"})
    app = watch(agent("boss", script, tools=offered), tools=tools, policy=roll_back_to(4))
    result, report = await reported(lambda: app.run("Go."))

    assert (result.text, paid) == ("right", [3])
    assert [s.agent for s in report.steps] == [
        "user",
        "boss",
        "clerk",
        "pay",
        "clerk",
        "consult",
        "boss",
    ]
    assert inside == "as_tool" or history(session) == ["Add.", "right"]


class Outside(HistoryProvider):
    def __init__(self):
        super().__init__("outside")
        self.saved = []

    async def get_messages(self, session_id, **_):
        return list(self.saved)

    async def save_messages(self, session_id, messages, **_):
        self.saved += messages


@pytest.mark.parametrize(("script", "last"), [(faulty, "right"), (lambda p: "wrong", "wrong")])
async def test_a_history_outside_the_session_gets_only_the_reply_that_stands(script, last, stream):
    app = watch(agent("a", script, context_providers=[outside := Outside()]))
    await finish(app.run("Go.", session=app.create_session(), stream=stream))
    assert [message.text for message in outside.saved] == ["Go.", last]
    assert "after_run" not in vars(outside)


async def test_a_history_outside_the_session_is_saved_when_the_check_is_cancelled():
    async def check(input, output):
        task.cancel()
        await asyncio.sleep(1)

    app = watch(agent("a", context_providers=[outside := Outside()]), check)
    with pytest.raises(asyncio.CancelledError):
        await (task := asyncio.ensure_future(app.run("Go.")))
    assert [message.text for message in outside.saved] == ["Go.", "a is fine"]


@agent_middleware
async def twice(context, call_next):
    await call_next()
    await call_next()


@pytest.mark.parametrize(
    "options", [{"middleware": [twice]}, {"require_per_service_call_history_persistence": True}]
)
async def test_a_history_that_cannot_wait_is_an_obstacle(options):
    bare = agent("a", faulty, context_providers=[outside := Outside()], **options)
    _, report = await reported(lambda: watch(bare).run("Go."))
    assert 'nodes={"outside": "repeat"}' in report.attempts[0].rollback.reason
    assert [message.text for message in outside.saved] == ["Go.", "wrong"] * asked(bare)[0]


async def test_two_calls_on_one_session_are_not_rolled_back():
    app = watch(agent("a", faulty))
    session = app.create_session()
    results = await asyncio.gather(*(app.run(task, session=session) for task in "xy"))
    assert [result.text for result in results] == ["wrong", "wrong"]
    assert sorted(history(session)) == ["wrong", "wrong", "x", "y"]


async def test_a_guardrail_is_not_retried_and_its_filter_holds_for_the_correction():
    @chat_middleware
    async def guard(context, call_next):
        if "forbidden" in context.messages[-1].text:
            raise MiddlewareFailure("blocked")
        context.messages = [Message("user", ["Write to [email]."])]
        await call_next()

    bare = agent("a", faulty, middleware=[guard])
    reason = f"{REASON} for ann@example.com"
    app = watch(bare, lambda _, output: output.text == "right" or riskwake.Failed(reason))
    assert said(await app.run("Write to ann@example.com.")) == ["right"]
    assert "ann@" not in bare.client.prompts[-1].text
    with riskwake.capture() as reports, pytest.raises(MiddlewareFailure):
        await app.run("forbidden")
    assert len(reports[0].attempts) == 1


async def test_a_hidden_argument_stays_out_of_a_tools_step():
    class Login(BaseModel):
        user: str
        password: str = Field(repr=False)

    login = tool(lambda user, password: "in", name="login", schema=Login)
    script = after(lambda p: [call("login", user="ann", password="hunter2")], lambda p: "done")
    _, report = await reported(lambda: riskwake.watch(agent("a", script, tools=login)).run("Go."))
    assert "hunter2" not in report.messages[2].model_dump_json()


async def test_a_replay_in_the_background_leaves_the_session_alone_and_cannot_pay():
    paid, replayed, before = [], asyncio.Event(), asyncio.all_tasks()

    def script(prompt):
        if asked(bare) == [1]:
            return "wrong"
        replayed.set()
        return [call("pay", amount=3)]

    bare = agent("a", script, tools=paying(paid))
    app = watch(bare, dry_run=True, replay=riskwake.Replay(share=1, repeats=1))
    await app.run("Go.", session=(session := bare.create_session()))
    await replayed.wait()
    await asyncio.wait(asyncio.all_tasks() - before)
    assert (history(session), bare.client.prompts[1].text, paid) == (["Go.", "wrong"], "Go.", [])


async def test_an_agent_that_is_watched_anew_for_each_request_is_guarded_in_all():
    async def script(prompt):
        await asyncio.sleep(0.02 * (prompt[0].text == "slow"))
        return faulty(prompt) if prompt.results else [call("pay", amount=3)]

    paid = []
    bare = agent("a", script, tools=paying(paid))
    options = {"tools": {"pay": "once"}, "policy": from_the_start}
    slow = asyncio.ensure_future(watch(bare, **options).run("slow"))
    await riskwake.watch(bare).run("quick")
    assert ((await slow).text, paid) == ("right", [3, 3])


async def test_a_stream_that_is_closed_during_a_repair_leaves_the_next_call_a_run_of_its_own():
    app = watch(agent("a", faulty))
    async with app.run("Go.", stream=True) as updates:
        async for update in updates:
            if update.text == "ri":
                break
    result, report = await reported(lambda: app.run("Again."))
    assert (result.text, report.run.task) == ("right", "Again.")


async def test_a_large_value_in_the_session_is_shared_and_must_not_change():
    def grow(context: FunctionInvocationContext) -> str:
        context.session.state["rows"].append("more")
        return "done"

    for script, last in [(faulty, "right"), (after(lambda p: [call("grow")], faulty), "wrong")]:
        app = watch(agent("a", script, tools=grow), tools={"grow": "repeat"})
        session = app.create_session()
        rows = session.state["rows"] = ["x" * 2**23]
        assert (await app.run("Go.", session=session)).text == last
        assert session.state["rows"] is rows
