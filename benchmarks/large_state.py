"""What watching adds where the state is large or the fan-out wide, in CPU time."""

import argparse
import operator
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

import riskwake

NODES = 5


class State(TypedDict, total=False):
    count: Annotated[int, operator.add]
    data: Any


def loop() -> Any:
    graph = StateGraph(State).add_node("work", lambda state: {"count": 1}).add_edge(START, "work")
    graph.add_conditional_edges("work", lambda state: "work" if state["count"] < NODES else END)
    return graph.compile()


def sends(width: int) -> Any:
    graph = StateGraph(State).add_node("work", lambda state: {"count": 1})
    graph.add_node("join", lambda state: {"data": "done"}).add_edge("work", "join")
    graph.add_conditional_edges(START, lambda _: [Send("work", {"data": n}) for n in range(width)])
    return graph.compile()


def tasks(width: int) -> Any:
    @task
    def work(number: int) -> str:
        return f"part {number}"

    return entrypoint()(lambda _: len([call.result() for call in list(map(work, range(width)))]))


def states(megabytes: int) -> dict[str, Callable[[], Any]]:
    count = megabytes * 10_000  # a row is about 100 bytes of JSON
    return {
        "rows": lambda: [
            {"id": n, "name": f"customer {n}", "due": n * 1.5, "note": f"{n:040d}"}
            for n in range(count)
        ],
        "text": lambda: "a few words " * (megabytes * 10**6 // 12),
        "bytes": lambda: bytes(megabytes * 10**6),
    }


def seconds(app: Any, input: State, repeats: int) -> float:
    """Of all threads, until the run is stored."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        app.invoke(input)
        if not riskwake.flush(timeout=120):
            raise SystemExit("events were lost, so the figure would flatter")
        times.append(time.process_time() - began)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=50)
    parser.add_argument("--width", type=int, default=4000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:

        def watched(graph: Any) -> dict[str, Any]:
            modes = {"observed": None, "with recovery": riskwake.Recovery()}
            store = f"{folder}/runs.db"
            return {k: riskwake.watch(graph, store=store, recover=v) for k, v in modes.items()}

        for app in watched(loop()).values():
            seconds(app, {"count": 0}, 3)  # imports, and the store's first write
        for name, make in {"nothing": lambda: None, **states(options.megabytes)}.items():
            input = State(count=0, data=make())
            bare = seconds(loop(), input, 3 * options.repeats)
            for mode, app in watched(loop()).items():
                added = (seconds(app, input, 3 * options.repeats) - bare) / NODES
                print(f"state of {name}, {mode}: {added * 1000:.1f} ms more a node", flush=True)
        del input
        for name, graph in {"Sends": sends(options.width), "tasks": tasks(options.width)}.items():
            bare = seconds(graph, {"count": 0}, options.repeats)
            for mode, app in watched(graph).items():
                ratio = seconds(app, {"count": 0}, options.repeats) / bare
                print(
                    f"{options.width:,} {name}, {mode}: {ratio:.1f} times {bare:.1f} s", flush=True
                )


if __name__ == "__main__":
    main()
