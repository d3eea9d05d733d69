"""`watch`, `feedback` and `flush`."""

import math
import os
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar
from uuid import UUID

from riskwake.locate.scoring import StepScorer
from riskwake.model.feedback import feedback_outcome
from riskwake.monitor.adapters import adapter_for, not_among
from riskwake.monitor.endpoint import endpoint_url
from riskwake.monitor.flushing import flush
from riskwake.monitor.late_feedback import note_scorer, send_feedback
from riskwake.monitor.live.watcher import Watcher
from riskwake.monitor.settings import Candidates, Check, Hook, OnAlarm, Place, Requested, Settings
from riskwake.monitor.sinks.fanout import Sinks, sinks_of_recent_runs
from riskwake.recover.settings import Recovery
from riskwake.review.reviewer import Reviewer
from riskwake.store.location import store_url
from riskwake.util.arguments import is_between, is_name, require
from riskwake.util.exporters import exporter_names, users_provider
from riskwake.util.faults import contained, warn_once
from riskwake.util.threads import set_up

__all__ = ["feedback", "flush", "watch"]

App = TypeVar("App")

_sinks_by_destination: dict[tuple[str, str | None], Sinks] = {}


def watch(
    target: App,
    /,
    *,
    app: str = "default",
    check: Check | None = None,
    review: Reviewer | None = None,
    recover: Recovery | None = None,
    profile: Place | None = None,
    scorer: StepScorer | None = None,
    store: Place | None = None,
    endpoint: str | None = None,
    signals: Requested | Collection[Requested] = (),
    hooks: Sequence[Hook] = (),
    on_alarm: OnAlarm | None = None,
    candidates: Candidates | None = None,
    content: bool = True,
    redact: Callable[[str], str] | None = None,
) -> App:
    """Returns the app, watched: of the same type, and taking the same calls.

    Args:
        app: Names the app. Profiles, metrics and labels are per app.
        check: Judges a result: `check(input, output)` gives True, False or `Failed("why")`.
            Or a `Reviewer`, which reads every run before the call returns.
        review: A `Reviewer`, which reads a share of the runs after the call has returned.
        recover: Rolls back runs that raise or fail the check. Without it, riskwake only observes.
        profile: A folder that `riskwake fit` wrote.
        scorer: Says how suspect each step of a failed run is, in place of the profile's scorer.
        store: A URL or path. Default: RISKWAKE_STORE, or .riskwake/runs.db.
        endpoint: A riskwake server to send runs to. Default: RISKWAKE_ENDPOINT.
        signals: What to ask models for: "logprobs", "confidence" or both.
        hooks: Functions that receive every event, on a background thread.
        on_alarm: A function to call, "stop" or "rollback".
        candidates: Samples more replies for a risky step, and keeps the least risky.
        content: Whether message text may leave the process.
        redact: Cleans each piece of text before it does.
    """
    require(isinstance(store, str | os.PathLike | None), "store must be a URL or a path")
    settings = Settings(
        app=app,
        check=check,
        review=review,
        recover=recover,
        profile=profile,
        scorer=scorer,
        store=set_up(partial(store_url, store)),
        endpoint=endpoint_url(endpoint),
        signals=(signals,) if isinstance(signals, str) else signals,
        hooks=hooks,
        on_alarm=on_alarm,
        candidates=candidates,
        content=content,
        redact=redact,
    )
    return set_up(partial(_watch, target, settings))


def _watch(target: App, settings: Settings) -> App:
    adapter, sinks, recover = adapter_for(target), Sinks(settings), settings.recover
    watched: App = adapter.watch(target, Watcher(settings, sinks))
    _sinks_by_destination[settings.store, settings.endpoint] = sinks
    note_scorer(settings)
    with contained("spans"):
        if exporter_names():
            users_provider()  # loads them now, and not in the first call
    if recover and recover.nodes:
        with contained("adapter"):
            for name in not_among(recover.nodes, adapter.examine(watched).nodes):
                warn_once(f"no node {name} was found. If it is misspelt, the node may run twice")
    return watched


def feedback(
    run_id: str | UUID,
    *,
    success: bool | None = None,
    score: float | None = None,
    threshold: float | None = None,
    reason: str | None = None,
    store: Place | None = None,
    endpoint: str | None = None,
) -> None:
    """Says how a run really turned out. It overrules the check, and never rolls back.

    `run_id` may also be the framework's own id for the run, its trace's id, or its thread's, which
    means the thread's newest run. Without `success`, a `score` below the `threshold` is a failure;
    for scores from 0 to 1 that is 0.5 by default.

    It goes where the run went. For a run of another process, give the `store` or `endpoint` that
    `watch` had; with neither, it goes where this process's watched apps write, or to the defaults.
    """
    run_id = str(run_id) if isinstance(run_id, UUID) else run_id
    require(is_name(run_id), f"run_id must be a run's id, not {run_id!r}")
    require(isinstance(reason, str | None), "reason must be a string")
    require(success in (True, False, None), "success must be True or False")
    for number in (score, threshold):
        require(number is None or is_between(-math.inf, number), f"{number!r} is not a number")
    outcome = feedback_outcome(None if success is None else bool(success), score, reason, threshold)
    named = store is not None or endpoint is not None
    if not named and (known := sinks_of_recent_runs.get(run_id)):
        destinations = [known]
    elif not named and _sinks_by_destination:
        destinations = list(_sinks_by_destination.values())
    else:
        url = set_up(partial(store_url, store))
        destinations = [Sinks(Settings(store=url, endpoint=endpoint_url(endpoint)))]
    for sinks in destinations:
        send_feedback(sinks, run_id, outcome)
