"""Every kind of team, rolled back to every turn."""

import itertools

import pytest
from autogen_agentchat.messages import ModelClientStreamingChunkEvent
from teams import (
    REASON,
    TASK,
    Cast,
    comparable,
    corrected,
    fan_out,
    raising,
    recovering,
    run,
    saying,
    single,
    streamed,
    unsure,
)

import riskwake
from riskwake.testing import fail_first, roll_back_to

pytestmark = pytest.mark.anyio

REPEAT = {f"pay_{name}": "repeat" for name in "abcd"}
ONCE = dict.fromkeys(REPEAT, "once")


async def ending(app, result):
    return comparable(result), comparable(await app.save_state())


async def unwatched(shape, cast):
    app = shape(cast)
    return await ending(app, await app.run(task=TASK))


async def test_observing_changes_no_prompt_result_or_state(shape):
    bare, cast = Cast(paying=True), Cast(paying=True)
    app = riskwake.watch(shape(cast))
    result, _ = await run(app)
    assert await ending(app, result) == await unwatched(shape, bare)
    assert cast.prompts == bare.prompts


async def test_after_a_failed_check_every_model_sees_the_same_prompt(shape):
    bare = Cast(paying=True)
    expected = await unwatched(shape, bare)
    _, observed = await run(riskwake.watch(shape(Cast(paying=True))))

    for step in observed.steps[1:]:
        cast = Cast(paying=True)
        policy = roll_back_to(step.index)
        app = recovering(shape(cast), fail_first(), correction="none", policy=policy, tools=REPEAT)
        result, report = await run(app)

        assert report.recovered
        assert comparable(await app.save_state()) == expected[1]
        again = cast.prompts[len(bare.prompts) :]
        assert all(prompt in bare.prompts for prompt in again)
        redone = [observed.steps[index] for index in report.attempts[0].rollback.redo]
        assert sorted(name for name, _ in again if name not in ("selector", "orchestrator")) == (
            sorted(s.agent for s in redone if s.kind == "agent" and "Magentic" not in s.agent)
        )
        assert (step.index in report.attempts[0].rollback.redo, len(report.steps)) == (
            True,
            len(observed.steps),
        )
        if shape is not fan_out:
            assert (comparable(result), redone[0].index) == (expected[0], step.index)
            assert again == bare.prompts[len(bare.prompts) - len(again) :]


async def test_after_an_exception_every_model_sees_the_same_prompt(shape):
    bare = Cast(paying=True)
    expected = await unwatched(shape, bare)

    for failing in range(len(bare.prompts)):
        cast, calls = Cast(paying=True), itertools.count()

        def fail_once(calls=calls, failing=failing):
            if next(calls) == failing:
                raise ConnectionError("down")

        cast.before_reply = fail_once
        app = recovering(shape(cast), None, correction="none", tools=REPEAT)
        result, report = await run(app)

        assert (report.recovered, len(report.attempts)) == (True, 2)
        if shape is fan_out:  # the sibling that was kept now ends first
            assert len(result.messages) == len(expected[0]["messages"])
        else:
            assert await ending(app, result) == expected
            assert all(prompt in bare.prompts for prompt in cast.prompts)


@pytest.mark.parametrize("fault", [unsure, raising])
async def test_a_correction_repairs_the_run_and_a_once_tool_executes_once(shape, fault):
    for culprit in "a" if shape is single else "abc":
        cast = Cast(paying=True, **{culprit: fault})

        def before_the_payment(report, plan, culprit=culprit):
            assert plan.agents == (culprit,)
            return plan.replace(steps=(next(s.index for s in report.steps if s.agent == culprit),))

        app = recovering(shape(cast), tools=ONCE, policy=before_the_payment)
        result, report = await run(app)

        bare = Cast(paying=True, **{culprit: lambda prompt: saying("right")})
        expected = await unwatched(shape, bare)
        assert (report.recovered, report.attempts[1].corrected) == (True, (culprit,))
        assert sorted(cast.paid) == sorted(bare.paid)
        assert "replayed" in [effect.action for effect in report.attempts[1].effects]
        assert {name for name, prompt in cast.prompts if corrected(prompt)} == {culprit}
        assert REASON not in str(await app.save_state())
        assert "'right'" in str(result)
        if shape is not fan_out:
            assert await ending(app, result) == expected


async def test_a_failed_recovery_leaves_all_as_the_first_execution_did(shape):
    def hopeless():
        numbers = itertools.count()
        return Cast(a=lambda prompt: saying(f"wrong {next(numbers)}", -4))

    bare, cast = hopeless(), hopeless()
    original, app = shape(bare), recovering(watched := shape(cast))
    result, report = await run(app)
    assert (report.recovered, len(report.attempts)) == (False, 3)
    assert await ending(app, result) == await ending(original, await original.run(task=TASK))

    # What `save_state` leaves out shows in the next run.
    for each, team in ((bare, original), (cast, watched)):
        each.scripts.clear()
        each.prompts.clear()
        await team.run(task="And again.")
    assert cast.prompts == bare.prompts


@pytest.mark.parametrize("curable", [True, False])
async def test_a_consumer_that_drops_withdrawn_messages_is_left_with_the_result(shape, curable):
    numbers = itertools.count()
    script = unsure if curable else lambda prompt: saying(f"wrong {next(numbers)}", -4)
    cast = Cast(paying=True, **{"a" if shape is single else "b": script})
    items, result = await streamed(recovering(shape(cast), tools=REPEAT))

    shown, notices = [], []
    for item in items:
        if item.metadata.get("riskwake") == "withdrawn":
            notices.append(item.metadata["attempt"])
            shown = [m for m in shown if m.id not in item.metadata["message_ids"].split()]
        elif not isinstance(item, ModelClientStreamingChunkEvent):
            shown.append(item)
    assert notices == (["0"] if curable else ["0", "1", "2"])
    assert shown == result.messages
    assert sum(item.source == "user" for item in items) == 1
