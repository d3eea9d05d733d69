"""Runs are stored at any orderly exit, and what is lost is told."""

import gc
import queue
import subprocess
import sys
import threading
import weakref
from pathlib import Path

from graphs import chain
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

import riskwake
from riskwake.util import background

SCRIPT = """
import multiprocessing, signal, sys
from concurrent.futures import ProcessPoolExecutor
import riskwake

async def hook(event):
    if isinstance(event, riskwake.RunEnded):
        print("heard", flush=True)

agents = riskwake.watch(riskwake.Agents(), store=sys.argv[1], hooks=[hook])

def job(task):
    agents.run(lambda run, task: run.step("clerk", task), task)

if __name__ == "__main__":
    job("in the parent, which forks while it is still opening the store")
    fork = multiprocessing.get_context("fork")
    for context in (fork, multiprocessing.get_context("forkserver")):
        (child := context.Process(target=job, args=["in a process"])).start()
        child.join()
    with fork.Pool(1) as pool:
        pool.map(job, ["in a pool"])
    with ProcessPoolExecutor(1, fork) as executor:
        executor.submit(job, "in an executor").result()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    job("just before a SIGTERM")
    signal.raise_signal(signal.SIGTERM)
"""


def python(script, *arguments):
    Path("script.py").write_text(script)
    command = [sys.executable, "script.py", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=120)


def test_children_and_pools_store_their_runs(cli):
    ended = python(SCRIPT, "runs.db")
    statuses = [run["status"] for run in cli("runs", "--json", "--store", "runs.db").lines]
    assert (statuses, ended.stdout.count("heard"), ended.stderr) == (["ended"] * 6, 6, "")


def test_a_process_says_at_its_end_what_it_lost():
    Path("a-file").touch()
    ended = python(SCRIPT.partition("    fork =")[0], "a-file/runs.db")
    assert "this process ends with events lost: 3 for the store queue" in ended.stderr


def say(agents, text="hello"):
    agents.run(lambda run, task: run.step("clerk", text), "task")


def test_flush_reports_each_loss_once():
    Path("a-file").touch()
    say(riskwake.watch(riskwake.Agents(), store="a-file/runs.db"))
    assert (riskwake.flush(), riskwake.flush()) == (False, True)


def test_a_queue_is_bounded_by_bytes(monkeypatch):
    monkeypatch.setattr(background, "MAX_BYTES", 10_000)
    release, heard = threading.Event(), []
    hooks = [lambda event: release.wait() and heard.append(type(event).__name__)]
    agents = riskwake.watch(riskwake.Agents(), hooks=hooks)
    for _ in range(5):
        say(agents, "word " * 900)
    release.set()
    assert not riskwake.flush()
    assert (heard.count("StepScored"), heard.count("RunEnded")) == (2, 5)


def test_flush_does_the_work_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    done = []
    worker = background.Worker("test", done.extend)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        worker.submit("late")
        assert (worker.flush(0), done) == (True, ["late"])


def test_paused_runs_are_bounded_by_bytes_and_still_resume():
    class Input(dict):
        __hash__ = object.__hash__
        __eq__ = object.__eq__

        def __sizeof__(self):
            return 5 * 2**20

    def gate(state):
        return {"log": [interrupt("Approve?")]}

    graph, held = chain(gate, checkpointer=InMemorySaver()), weakref.WeakSet()
    app = riskwake.watch(graph, check=lambda input, output: True)
    with riskwake.capture() as reports:
        for thread in range(1, 9):
            held.add(input := Input(log=[]))
            app.invoke(input, {"configurable": {"thread_id": thread}})
        riskwake.flush()
        gc.collect()
        assert len(held) <= 6
        app.invoke(Command(resume="yes"), {"configurable": {"thread_id": 1}})
    assert (reports[-1].run_id, reports[-1].status) == (reports[0].run_id, "ended")


def test_an_item_that_cannot_wait_takes_the_earlier_ones_with_it():
    batches = queue.SimpleQueue()
    worker = background.Worker("test", batches.put, linger=3600)
    worker.submit("step")
    worker.submit("pause", linger=0)
    assert batches.get(timeout=60) == ["step", "pause"]
