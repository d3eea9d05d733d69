"""The four orchestrations, the app's own executors, checkpoints and people."""

import asyncio
import json
from functools import partial
from typing import Never

import pytest
from agent_framework import (
    AgentExecutor,
    AgentExecutorResponse,
    AgentResponse,
    BaseAgent,
    Executor,
    InMemoryCheckpointStorage,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowException,
    WorkflowExecutor,
    WorkflowRunState,
    executor,
    handler,
    response_handler,
)
from agent_framework.orchestrations import (
    GroupChatBuilder,
    MagenticBuilder,
    MagenticManagerBase,
    MagenticProgressLedger,
    MagenticProgressLedgerItem,
)
from workflows import (
    SHAPES,
    after,
    agent,
    asked,
    call,
    faulty,
    finish,
    handoff,
    reported,
    said,
    sequential,
    watch,
)

import riskwake
from riskwake.testing import fail_first, roll_back_to

pytestmark = pytest.mark.anyio


def chain(*executors, **options):
    builder = WorkflowBuilder(start_executor=executors[0], output_from=executors[-1:], **options)
    return builder.add_chain(executors).build()


def payer(name, paid, then):
    def pay() -> str:
        paid.append(name)
        return "receipt"

    return agent(name, after(lambda prompt: [call("pay")], then), tools=pay)


def agents_of(report):
    return [step for step in report.steps if step.kind == "agent"]


@pytest.mark.parametrize("shape", SHAPES)
async def test_each_orchestration_is_repaired_from_the_suspect(shape, stream):
    paid = []
    agents = [payer("a", paid, lambda p: "a is fine"), agent("b", faulty), agent("c")]
    bare = SHAPES[shape](agents)
    app = watch(bare, stream="hold")
    result, report = await reported(lambda: app.run("Go.", stream=stream))

    assert (said(result), report.recovered) == (["a is fine", "right", "c is fine"], True)
    assert (paid, asked(*agents)) == (["a"], [2, 2, 1 if shape == "concurrent" else 2])
    last = {step.agent: step for step in agents_of(report)}
    hears = {step.agent for step in report.steps if step.index in last["c"].parents}
    assert hears - {"user"} == {"sequential": {"b"}, "concurrent": set()}.get(shape, {"a", "b"})
    for each in bare.get_executors_list():
        left = getattr(getattr(each, "agent", None), "context_providers", ())
        assert "execute" not in vars(each)
        assert "riskwake" not in [provider.source_id for provider in left]


@pytest.mark.parametrize("shape", SHAPES)
async def test_observing_gives_the_same_events_and_prompts(shape, stream):
    async def run(wrap):
        agents = [payer("a", [], lambda p: "a is fine"), agent("b", faulty), agent("c")]
        result = await finish(wrap(SHAPES[shape](agents)).run("Go.", stream=stream))
        events = sorted((event.type, event.executor_id or "") for event in result)
        return events, said(result), [[p.text for p in each.client.prompts] for each in agents]

    bare = await run(lambda app: app)
    assert await run(riskwake.watch) == bare == await run(lambda app: watch(app, lambda *_: True))


async def test_each_turn_of_a_handoff_is_a_run_and_survives_a_failed_recovery():
    answers = iter(["wrong 1", "wrong 2", "wrong 3", "wrong 4", "right"])
    agents = [agent("a"), agent("b", lambda prompt: (next(answers), -4))]
    storage = InMemoryCheckpointStorage()
    bare = handoff(agents, checkpoint_storage=storage)
    app = watch(bare)
    events = [event async for event in app.run("Go.", stream=True)]
    (request,) = (event for event in events if event.type == "request_info")
    responses = {request.request_id: [Message("user", ["Again."])]}
    latest = await storage.get_latest(workflow_name=app.name)
    assert latest.checkpoint_id == app.get_last_checkpoint_id()

    app = watch(handoff([agent("a"), agents[1]], checkpoint_storage=storage))  # another worker
    start = {"responses": responses, "checkpoint_id": latest.checkpoint_id}
    result, report = await reported(lambda: app.run(**start))
    assert (said(result), report.recovered, report.run.task) == (["right"], True, "Again.")
    prompt = agents[1].client.prompts[-1].text
    assert ["wrong 1" in prompt, "wrong 2" in prompt, "wrong 4" in prompt] == [True, False, False]
    saved = await storage.load(app.get_last_checkpoint_id())
    assert list(saved.pending_request_info_events) == [
        result.get_request_info_events()[0].request_id
    ]
    assert await storage.load(saved.previous_checkpoint_id)


async def test_a_group_chats_orchestrating_agent_is_watched_and_does_not_choose_again():
    turns = iter("ab")

    def choose(prompt):
        turn = next(turns, None)
        return json.dumps({"reason": "x", "terminate": not turn, "next_speaker": turn})

    chair, agents = agent("chair", choose), [agent("a"), agent("b", faulty)]
    bare = GroupChatBuilder(participants=agents, orchestrator_agent=chair, output_from=agents)
    result, report = await reported(lambda: watch(bare.build(), policy=roll_back_to(4)).run("Go."))
    assert [step.agent for step in agents_of(report)] == ["chair", "a", "chair", "b", "chair"]
    assert (said(result)[:2], asked(chair, *agents)) == (["a is fine", "right"], [4, 1, 2])
    assert "wrong" not in chair.client.prompts[-1].text


class Tally(Executor):
    def __init__(self):
        super().__init__("tally")
        self.runs = self.count = 0

    @handler
    async def take(self, text: str, ctx: WorkflowContext[str]) -> None:
        self.runs, self.count = self.runs + 1, self.count + 1
        ctx.set_state("seen", (*ctx.get_state("seen", ()), text))
        await ctx.send_message(f"{text} {self.runs}")

    async def on_checkpoint_save(self):
        return {"count": self.count}

    async def on_checkpoint_restore(self, state):
        self.count = state["count"]


@executor
async def publish(reply: AgentExecutorResponse, ctx: WorkflowContext[Never, str]) -> None:
    await ctx.yield_output(f"{reply.agent_response.text} {ctx.get_state('seen')}")


@pytest.mark.parametrize(("redone", "runs"), [(1, 2), (2, 1)])
async def test_a_kept_executor_does_not_run_and_the_state_is_as_after_one_run(redone, runs):
    tally, solver = Tally(), agent("solver")
    session = solver.create_session()
    bare = chain(tally, AgentExecutor(solver, session=session), publish)
    app = watch(bare, fail_first(), policy=roll_back_to(redone))
    result, report = await reported(lambda: app.run("Go."))

    assert (said(result), tally.runs, tally.count) == (["solver is fine ('Go.',)"], runs, 1)
    assert [(m.agent, m.content) for m in report.messages[1:3]] == [
        ("tally", f"Go. {runs}"),
        ("solver", "solver is fine"),
    ]
    await app.run("More.")
    assert len(session.state["in_memory"]["messages"]) == 4


@pytest.mark.parametrize("changes", [False, True])
async def test_an_executor_that_is_declared_once_is_answered_or_refused(changes):
    charged = []

    @executor
    async def charge(reply: AgentExecutorResponse, ctx: WorkflowContext[Never, str]) -> None:
        charged.append(reply.agent_response.text)
        await ctx.yield_output("receipt")

    solver = agent("solver", lambda prompt: f"pay {changes and prompt.corrected}")
    verdicts = iter([riskwake.Failed("the total does not add up"), True])
    options = {"nodes": {"charge": "once"}, "policy": roll_back_to(1)}
    app = watch(chain(AgentExecutor(solver), charge), lambda *_: next(verdicts), **options)
    result, report = await reported(lambda: app.run("Go."))
    assert (said(result), charged) == (["receipt"], ["pay False"])
    assert report.attempts[1].effects[0].action == ("refused" if changes else "replayed")


async def test_an_agent_that_an_executor_names_is_guarded_and_one_that_it_makes_is_a_barrier():
    paid = []
    clerk = payer("clerk", paid, faulty)

    @executor
    async def names(text: str, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output((await clerk.run(text)).text)

    @executor
    async def makes(text: str, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output((await payer("made", paid, faulty).run(text)).text)

    for node in (names, makes):
        app = watch(WorkflowBuilder(start_executor=node).build(), tools={"pay": "once"})
        result, report = await reported(lambda app=app: app.run("Go."))
        assert said(result) == ["right" if node is names else "wrong"]
    assert paid == ["clerk", "made"]
    assert 'nodes={"makes"' in report.attempts[0].rollback.barriers[0].fix


async def test_a_remote_agent_is_one_step_and_a_barrier():
    class Remote(BaseAgent):
        async def run(self, messages, **options):
            return AgentResponse(messages=Message("assistant", ["wrong"], author_name="far"))

    _, report = await reported(
        lambda: watch(sequential([agent("a"), Remote(name="far")])).run("Go.")
    )
    assert [m.content for m in report.messages] == ["Go.", "a is fine", "wrong"]
    assert [barrier.name for barrier in report.attempts[0].rollback.barriers] == ["far"]
    with pytest.raises(riskwake.InputError, match="no chat client"):
        riskwake.watch(Remote())


async def test_a_workflow_inside_a_workflow_resumes_within():
    @executor
    async def relay(reply: AgentExecutorResponse, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(reply.agent_response.text)

    agents = [agent("a"), agent("b", faulty)]
    inner = chain(*map(AgentExecutor, agents), relay)
    bare = chain(Tally(), WorkflowExecutor(inner, "inner", allow_direct_output=True))
    result = await watch(bare, policy=roll_back_to(3)).run("Go.")
    assert (said(result), asked(*agents)) == (["right"], [1, 2])


class Ask(Executor):
    @handler
    async def ask(self, reply: AgentExecutorResponse, ctx: WorkflowContext) -> None:
        await ctx.request_info(reply.agent_response.text, str)

    @response_handler
    async def told(self, question: str, answer: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(answer)


@pytest.mark.parametrize("worker", ["same", "another"])
async def test_a_question_to_a_person_pauses_the_run_and_stands(worker):
    agents, storage = [agent("a"), agent("b", faulty)], InMemoryCheckpointStorage()

    def build():
        first, last = map(AgentExecutor, agents)
        return watch(chain(first, Ask("ask"), last, checkpoint_storage=storage))

    with riskwake.identify(conversation_id=f"chat {worker}"):
        app = build()
        paused, first = await reported(lambda: app.run("Go."))
        resume = {"responses": {paused.get_request_info_events()[0].request_id: "Yes."}}
        if worker == "another":
            resume["checkpoint_id"], app = app.get_last_checkpoint_id(), build()
        result, report = await reported(lambda: app.run(**resume))
    assert (first.status, report.run_id) == ("paused", first.run_id)
    assert (said(result), asked(*agents)) == (["right"], [1, 2])


async def test_the_original_stands_after_a_refusal_and_the_workflow_serves_on_as_an_agent():
    def pay(amount: int) -> str:
        return "receipt"

    script = after(lambda p: [call("pay", amount=len(p.text))], lambda p: "wrong")
    bare = sequential([agent("a", script, tools=pay)])
    options = {"tools": {"pay": "once"}, "max_attempts": 1}
    app = watch(bare, policy=lambda r, p: p.replace(steps=(1,)), **options)
    assert said(await app.run("Go.")) == ["wrong"]
    assert app.status == WorkflowRunState.IDLE
    assert (await app.as_agent().run("Again.")).text == "wrong"


async def test_a_workflow_is_busy_during_its_check_and_free_once_its_stream_is_dropped():
    async def check(input, output):
        with pytest.raises(WorkflowException, match="already running"):
            await app.run("Meanwhile.")
        return True

    app = watch(sequential([agent("a")]), check)
    _, report = await reported(lambda: app.run("Go."))
    assert report.outcome.success
    async for event in app.run("Go.", stream=True):
        if event.type == "status" and event.state == WorkflowRunState.IDLE:
            break
    assert said(await app.run("Again.")) == ["a is fine"]


async def test_a_stream_tells_of_no_failure_that_was_repaired():
    def script(prompt):
        if prompt.corrected:
            return "right"
        raise ValueError("the total does not add up")

    app = watch(sequential([agent("a"), agent("b", script)]), policy=roll_back_to(2))
    events = [event async for event in app.run("Go.", stream=True)]
    (notice,) = (event for event in events if event.type == "withdrawn")
    assert len(notice.data["message_ids"]) == 1
    assert said(events[events.index(notice) :]) == ["a is fine", "right"]
    assert not [event for event in events if "failed" in event.type]


async def test_many_workflows_share_their_agents_at_once():
    agents = [agent("a"), agent("b", faulty)]
    apps = [watch(sequential(agents)) for _ in range(8)]
    results = await asyncio.gather(*(app.run("Go.") for app in apps), sequential(agents).run("Go."))
    assert [said(result)[1] for result in results] == [*["right"] * 8, "wrong"]


async def test_an_approved_payment_inside_a_workflow_stands(stream):
    paid = []
    agents = [payer("a", paid, faulty), agent("b")]
    agents[0].default_options["tools"][0].approval_mode = "always_require"
    app = watch(sequential(agents), stream="hold")
    (request,) = (await finish(app.run("Go.", stream=stream))).get_request_info_events()
    responses = {request.request_id: request.data.to_function_approval_response(True)}
    result, report = await reported(lambda: app.run(responses=responses, stream=stream))
    assert (said(result), paid, report.recovered) == (["right", "b is fine"], ["a"], True)
    assert not result.get_request_info_events()


async def test_a_re_run_that_is_routed_another_way_does_not_pass():
    routes, agents = iter([True, False]), [agent("a"), agent("b"), agent("c", faulty)]
    a, b, c = map(AgentExecutor, agents)
    builder = WorkflowBuilder(start_executor=a, output_from=[c]).add_edge(b, c)
    bare = builder.add_edge(a, b, condition=lambda _: next(routes, False)).build()
    app = watch(bare, policy=roll_back_to(3), max_attempts=1)
    result, report = await reported(lambda: app.run("Go."))
    assert (said(result), report.attempts[1].outcome.source) == (["wrong"], "ledger")


class Manager(MagenticManagerBase):
    """Asks each agent once."""

    async def plan(self, context):
        return Message("assistant", ["A plan."])

    replan = prepare_final_answer = plan

    async def create_progress_ledger(self, context):
        left = [n for n in "abc" if n not in [m.author_name for m in context.chat_history]]
        answers = [not left, False, True, (left or "a")[0], "Go on."]
        return MagenticProgressLedger(*(MagenticProgressLedgerItem("", each) for each in answers))


def magentic(agents):
    return MagenticBuilder(participants=agents, manager=Manager(), output_from=agents).build()


@pytest.mark.parametrize("shape", [*SHAPES.values(), magentic], ids=lambda shape: shape.__name__)
async def test_a_rollback_to_any_step_leaves_what_one_run_would(shape):
    def look(what: str) -> str:
        return f"found {what}"

    def hearing(prompt):
        return f"heard {len(prompt)} in {len(prompt.text)}"

    async def run(wrap):
        looks = after(lambda prompt: [call("look", what="x"), call("look", what="y")], hearing)
        agents = [agent("a", hearing), agent("b", looks, tools=look), agent("c", hearing)]
        bare = shape(agents)
        result = await wrap(bare).run("Go.")
        if shape is not magentic:  # which takes one task
            asks = result.get_request_info_events()
            await (bare.run(responses={asks[0].request_id: more}) if asks else bare.run(more))
        return said(result), [each.client.prompts[-1].text for each in agents]

    more = [Message("user", ["More."])]
    with riskwake.capture() as reports:
        expected = await run(riskwake.watch)
        for step in reports[0].steps[1:]:
            options = {"tools": {"look": "repeat"}, "correction": "none"}
            rehearse = partial(
                watch, check=fail_first(), policy=roll_back_to(step.index), **options
            )
            assert await run(rehearse) == expected, step
            assert reports[-1].recovered, step


@pytest.mark.parametrize("cut_short", ["reply", "payment"])
async def test_a_sibling_that_an_error_cancels_does_not_pay_again(cut_short, stream):
    paid, reached = [], asyncio.Event()

    async def hang(point):
        if point == cut_short and not reached.is_set():
            reached.set()
            await asyncio.Future()
        return "done"

    async def pay() -> str:
        paid.append("a")
        return await hang("payment")

    async def raising(prompt):
        await reached.wait()
        if not prompt.corrected:
            raise ValueError("the total does not add up")
        return "right"

    a = agent("a", after(lambda p: [call("pay")], lambda p: hang("reply")), tools=pay)
    running = watch(SHAPES["concurrent"]([a, agent("b", raising)])).run("Go.", stream=stream)
    if cut_short == "reply":
        assert said(await finish(running)) == ["done", "right"]
    else:
        with pytest.raises(ValueError, match="the total"):
            await finish(running)
    assert paid == ["a"]
