"""Nothing slow holds the app's loop or its executor. conftest.py also forbids blocking calls."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from autogen_agentchat.agents import BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import TextMessage
from autogen_core import CancellationToken
from autogen_core.tools import BaseTool
from blockbuster import BlockingError
from graphs import Log, chain, from_the_start
from langchain_core.tools import tool
from pydantic import BaseModel
from strictness import no_faults  # noqa: F401

import riskwake
import riskwake.testing
from riskwake.formats.profile_file import save_profile
from riskwake.model.profile import Profile
from riskwake.monitor import profiles
from riskwake.risk.scorer import RiskModel


def graph(said, **options):
    @tool
    async def book() -> str:
        """Books."""
        return said

    async def clerk(state: Log):
        return {"extra": await book.ainvoke({})}

    return riskwake.watch(chain(clerk), **options).ainvoke({"log": []})


def team(said, **options):
    class Nothing(BaseModel):
        pass

    class Book(BaseTool):
        async def run(self, args, cancellation_token):
            return said

    class Clerk(BaseChatAgent):
        produced_message_types = (TextMessage,)

        async def on_messages(self, messages, cancellation_token):
            await Book(Nothing, str, "book", "Books.").run_json({}, CancellationToken())
            return Response(chat_message=TextMessage(source="clerk", content="done"))

        async def on_reset(self, cancellation_token):
            pass

    return riskwake.watch(Clerk("clerk", "Books."), **options).run(task="Book it")


def own_code(said, **options):
    async def clerk(run, task):
        run.tool("book", lambda: said)
        run.step("clerk", "done")

    agents = riskwake.watch(riskwake.Agents(), **options)
    return agents.arun(clerk, "Book it", save=dict, restore=lambda state: None)


class Refusing(ThreadPoolExecutor):
    def submit(self, *arguments):
        raise AssertionError("the app's executor was used")


@pytest.mark.parametrize("app", [graph, team, own_code])
def test_sync_callbacks_use_neither_the_loop_nor_its_executor(app):
    threads = {}

    def noting(name, function):
        def noted(first, second):
            threads[name] = threading.current_thread()
            return function(first, second)

        return noted

    async def main():
        asyncio.get_running_loop().set_default_executor(Refusing())
        recover = riskwake.Recovery(
            tools={"book": riskwake.Undo(noting("undo", lambda call, result: None))},
            policy=noting("policy", from_the_start),
        )
        await app("booked", check=noting("check", riskwake.testing.fail_first()), recover=recover)

    asyncio.run(main())
    assert threads.keys() == {"check", "policy", "undo"}
    assert threading.current_thread() not in threads.values()


@pytest.mark.parametrize("app", [graph, team])
def test_a_long_message_is_not_scored_on_the_loop(app, monkeypatch):
    threads, features = set(), RiskModel.features

    def noting(model, steps):
        threads.add(threading.current_thread())
        return features(model, steps)

    async def main():
        await app("many words " * 5000)

    monkeypatch.setattr(RiskModel, "features", noting)
    asyncio.run(main())
    assert threads
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("app", [graph, team, own_code])
def test_the_loop_goes_on_while_the_first_call_waits_for_its_profile(app, monkeypatch, tmp_path):
    asked, answered = threading.Event(), []
    monkeypatch.setattr(profiles, "_FIRST_ANSWER_SECONDS", 30)
    monkeypatch.setattr(profiles._Active, "_ask_store", lambda _: answered.append(asked.wait(20)))
    (tmp_path / "runs.db").touch()

    async def main():
        call = asyncio.ensure_future(app("booked", store="runs.db"))
        await asyncio.sleep(0.01)
        assert not call.done()
        asked.set()
        await call

    asyncio.run(main())
    assert answered[0]


def test_a_factory_reads_a_profile_once(tmp_path, monkeypatch):
    save_profile(Profile(), tmp_path / "profile")
    loads, load = [], profiles.load_profile
    monkeypatch.setattr(profiles, "load_profile", lambda folder: loads.append(1) or load(folder))

    async def main():
        for _ in range(3):
            await graph("booked", profile="profile")

    asyncio.run(main())
    assert len(loads) == 1


def test_a_factory_starts_no_thread_for_each_request():
    threads = set()

    async def main():
        for _ in range(3):
            await graph("booked", hooks=[lambda event: threads.add(threading.current_thread())])

    asyncio.run(main())
    assert riskwake.flush()
    assert len(threads) < 3


def test_the_detector_sees_a_blocking_call_of_ours():
    async def main():
        profiles._read(Path("profile"))

    with pytest.raises(BlockingError):
        asyncio.run(main())
