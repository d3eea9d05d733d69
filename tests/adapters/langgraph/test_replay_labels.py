import asyncio
import threading

import pytest
from graphs import THREAD, Scripted, chain, corrected, faulty, recovering, run
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

import riskwake

READS_THE_STORE = True


class Labels:
    def __init__(self):
        self.found, self._arrived = [], threading.Event()

    def __call__(self, event):
        if isinstance(event, riskwake.Labelled):
            self.found.append(event)
            self._arrived.set()

    def wait(self):
        assert self._arrived.wait(30)
        return self.found[0]


def labelling(graph, labels, repeats=2, hourly=None, **recovery):
    replay = riskwake.Replay(share=1, repeats=repeats, hourly=hourly or riskwake.Budget())
    return recovering(graph, watching={"hooks": [labels]}, dry_run=True, replay=replay, **recovery)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_label_is_the_latest_step_from_which_a_replay_passes(node, cli, is_async):
    replies = iter(["wrong", "wrong", "right"])
    model, labels = Scripted(script=lambda prompt: next(replies)), Labels()
    graph = chain(node("a"), node("b", model), node("c"), checkpointer=InMemorySaver())
    app = labelling(graph, labels)

    async def in_a_loop():
        await app.ainvoke({"log": []}, THREAD)
        await asyncio.to_thread(labels.wait)

    with riskwake.capture() as reports:
        asyncio.run(in_a_loop()) if is_async else app.invoke({"log": []}, THREAD)
        labelled = labels.wait()
    (report,) = reports

    assert (labelled.label.step_id, labelled.label.origin) == (report.steps[1].id, "replay")
    assert (labelled.run.replayed.repaired, labelled.run.replayed.replays) == (True, 4)
    assert node.ran == {"a": 1, "b": 3, "c": 5}
    assert not any(map(corrected, model.prompts))
    assert len(list(graph.get_state_history(THREAD))) == 5
    riskwake.flush()
    (exported,) = cli("export").lines
    assert (exported["decisive_step"], exported["label_origin"]) == (1, "replay")


def test_a_run_that_no_replay_repairs_needs_the_earliest_step_and_is_reported(node, cli):
    labels = Labels()
    _, report = run(labelling(chain(node("a"), node("b", faulty())), labels))
    assert labels.wait().label.step_id == report.steps[0].id
    riskwake.flush()
    assert "could not repair 1" in cli("runs").out


def test_replays_keep_to_their_budget(node):
    labels = Labels()
    app = labelling(chain(node("a", faulty())), labels, hourly=riskwake.Budget(tokens=1))
    run(app)
    labels.wait()
    join_replays()
    run(app)
    join_replays()
    assert node.ran == {"a": 1 + 2 + 1}


@pytest.mark.parametrize("pays_at_first", [False, True])
def test_replays_cross_only_repeat_tools(node, pays_at_first):
    paid = []

    @tool
    def pay() -> str:
        """Pays."""
        return str(paid.append(1))

    def settle(state, update):
        if pays_at_first or node.ran["a"] > 1:
            pay.invoke({})
        return update

    run(labelling(chain(node("a", faulty(), settle)), Labels(), tools={"pay": "once"}))
    join_replays()
    assert (len(paid), node.ran["a"]) == ((1, 1) if pays_at_first else (0, 3))


def join_replays():
    for thread in threading.enumerate():
        if thread.name == "riskwake-replay":
            thread.join()
