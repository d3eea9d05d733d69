"""`watch`, `feedback` and `flush`."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from riskwake.locate.scoring import StepScorer
from riskwake.model.run import Outcome
from riskwake.monitor.adapters import adapter_for, not_among
from riskwake.monitor.endpoint import endpoint_url
from riskwake.monitor.live.watcher import Watcher, sinks_of_recent_runs
from riskwake.monitor.settings import Candidates, Check, Hook, OnAlarm, Place, Requested, Settings
from riskwake.monitor.sinks.fanout import Sinks
from riskwake.monitor.sinks.tracing import flush_spans
from riskwake.recover.settings import Recovery
from riskwake.store.location import store_url
from riskwake.util.arguments import is_name, require
from riskwake.util.background import FLUSH_SECONDS, flush_workers
from riskwake.util.faults import contained, warn_once

App = TypeVar("App")

_sinks_by_destination: dict[tuple[str, str | None], Sinks] = {}


def watch(
    target: App,
    /,
    *,
    app: str = "default",
    check: Check | None = None,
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
        recover=recover,
        profile=profile,
        scorer=scorer,
        store=store_url(store),
        endpoint=endpoint_url(endpoint),
        signals=(signals,) if isinstance(signals, str) else signals,
        hooks=hooks,
        on_alarm=on_alarm,
        candidates=candidates,
        content=content,
        redact=redact,
    )
    adapter, sinks = adapter_for(target), Sinks(settings)
    watched: App = adapter.watch(target, Watcher(settings, sinks))
    _sinks_by_destination[settings.store, settings.endpoint] = sinks
    if recover and recover.nodes:
        with contained("adapter"):
            for name in not_among(recover.nodes, adapter.examine(watched).nodes):
                warn_once(f"no node {name} was found. If it is misspelt, the node may run twice")
    return watched


def feedback(
    run_id: str,
    *,
    success: bool,
    reason: str | None = None,
    store: Place | None = None,
    endpoint: str | None = None,
) -> None:
    """Says how a run really turned out. It overrules the check, and never rolls back.

    It goes where the run went. For a run of another process, give the `store` or `endpoint` that
    `watch` had; with neither, it goes where this process's watched apps write, or to the defaults.
    """
    require(is_name(run_id), f"run_id must be a run's id, not {run_id!r}")
    require(success in (True, False), "success must be True or False")
    require(isinstance(reason, str | None), "reason must be a string")
    named = store is not None or endpoint is not None
    if not named and (known := sinks_of_recent_runs.get(run_id)):
        destinations = [known]
    elif not named and _sinks_by_destination:
        destinations = list(_sinks_by_destination.values())
    else:
        destinations = [Sinks(Settings(store=store_url(store), endpoint=endpoint_url(endpoint)))]
    for sinks in destinations:
        sinks.feedback(run_id, Outcome(success=bool(success), source="feedback", reason=reason))


def flush(timeout: float = FLUSH_SECONDS) -> bool:
    """Waits for the store, hooks and exporters to catch up, and says whether they did in time."""
    deadline = time.monotonic() + timeout
    done = flush_workers(timeout)
    with contained("spans"):
        return flush_spans(deadline - time.monotonic()) and done
    return False
