"""The hooks on tasks: replay those that a rollback keeps, and record those that run."""

from typing import Any

from riskwake_langgraph.frames import Frame, Writes
from riskwake_langgraph.guard import Guard
from riskwake_langgraph.intercept import Interception, Result
from riskwake_langgraph.internals import EXECUTION_KEY, RETURN, Loop, Task
from riskwake_langgraph.messages import as_arguments
from riskwake_langgraph.observer import Observer
from riskwake_langgraph.tracker import TaskTracker
from riskwake_langgraph.turn import Turn, current_turn


def _tracker(configurable: dict[str, Any]) -> TaskTracker | None:
    if execution := configurable.get(EXECUTION_KEY):
        return execution.tracker if execution.tracker.matters else None
    # A graph that a node invokes on a thread of its own gets none of our config.
    turn = current_turn()
    return turn.tracker if turn else None


def on_task(raw: Any, *args: Any, **kwargs: Any) -> Interception | None:
    if (tracker := _tracker(raw.config["configurable"])) is None:
        return None
    with tracker.recorder.observing():
        return _run(tracker, Task(raw), ((raw, *args), kwargs))
    return None


def on_writes(loop: Any, task_id: str, writes: Any, /, **kwargs: Any) -> Interception | None:
    tracker = _tracker(Loop(loop).configurable)
    frame = tracker.unsaved.pop(task_id, None) if tracker and not tracker.over else None
    return _keep(frame, ((loop, task_id, writes), kwargs)) if frame else None


def _keep(frame: Frame, call: tuple[tuple[Any, ...], dict[str, Any]]) -> Interception:
    result = yield call
    frame.keep(list(call[0][2]))
    return result


def on_cache_lookup(loop: Any) -> Interception | None:
    tracker = _tracker(Loop(loop).configurable) if loop.cache is not None else None
    return _look_up(tracker, loop) if tracker else None


def _look_up(tracker: TaskTracker, loop: Any) -> Interception:
    if tracker.recorder.number:  # the cache may hold the failed attempt's answers: look, but run
        hits = yield (Loop(loop).stand_in(),), {}
        tracker.cache_hits.update(task.id for task in hits.value or ())
        return Result(())
    result = yield (loop,), {}
    for raw in result.value or ():
        with tracker.recorder.observing():
            task = Task(raw)
            turn = _begin(tracker, task)
            Observer(turn, task).finish(None, None)
            tracker.end(task, turn.frame, list(task.writes))
    return result


def _begin(tracker: TaskTracker, task: Task) -> Turn:
    outer = current_turn()
    if outer is None or outer.tracker is not tracker:
        outer = Turn(tracker, tracker.by_namespace.get(task.parent_namespace, tracker.root))
    bound = outer.in_tool or EXECUTION_KEY not in task.configurable
    return Turn(tracker, tracker.begin(task, outer.frame, bound=bound), covered=outer.covered)


def _run(
    tracker: TaskTracker, task: Task, call: tuple[tuple[Any, ...], dict[str, Any]]
) -> Interception:
    turn = _begin(tracker, task)
    frame, recorder = turn.frame, tracker.recorder
    try:
        if execution := task.configurable.get(EXECUTION_KEY):
            with recorder.observing():
                execution.beginning(task, frame)
        if frame.replay is not None:
            return (
                Result(error=frame.handled_error)
                if frame.handled_error
                else _write(task, frame.replay)
            )
        frame.cached = task.id in tracker.cache_hits and turn.agent not in tracker.computed
        if not recorder.number:
            tracker.computed.add(turn.agent)
        observer = None
        with recorder.observing():
            observer = Observer(turn, task)
        guard = _guard(turn, task)
        if guard and guard.answered:
            result = _write(task, guard.receipt)
        else:
            with turn.running(covered=guard.covers) if guard else turn.running():
                result = yield call
        with recorder.observing():
            if observer:
                observer.finish(result.error, guard)
        if _stops_at_a_limit(task):
            recorder.unsound = f"{task.name} ended the run at its limit, on purpose"
        if result.error is None and any(child.has_effects for child in frame.earlier.values()):
            turn.end_attempt(f"{frame.agent} did not start again work whose effects were kept")
        return result
    finally:
        with recorder.observing():
            tracker.end(task, frame, list(task.writes))


def _stops_at_a_limit(task: Task) -> bool:
    """As LangChain's limits on calls do, unless they are told to raise."""
    is_limit = task.name.startswith(("ModelCallLimitMiddleware", "ToolCallLimitMiddleware"))
    return is_limit and any(key == "jump_to" and value == "end" for key, value in task.writes)


def _guard(turn: Turn, task: Task) -> Guard | None:
    """A node in a subgraph may be declared by its own name, or by the path that reports show."""
    recorder = turn.recorder
    if (name := next(filter(recorder.guards, (turn.agent, task.name)), None)) is None:
        return None
    shown = None
    with recorder.observing():
        shown = as_arguments(task.input, turn.tracker.hidden)
    return Guard(turn, "nodes", name, shown, hidden=task.input)


def _write(task: Task, writes: Writes) -> Result:
    task.writes.extend(writes)
    return Result(dict(writes).get(RETURN))
