"""`repair` and `arepair`."""

from functools import partial
from typing import Any
from uuid import UUID

from riskwake.monitor.adapters import adapter_for
from riskwake.monitor.live.late_repair import LateRepair
from riskwake.monitor.live.verdicts import MAX_REASON
from riskwake.recover.calling import Awaiting, Blocking, Caller, complete
from riskwake.util.arguments import is_name, require
from riskwake.util.plain import as_text


def repair(app: Any, run_id: str | UUID, *, reason: str | None = None, **options: Any) -> Any:
    """Rolls back a run that has ended, runs it again with the reason, and returns the new result.

    Raises NotRepaired if the original result stands, and RecoveryFailed if it no longer holds.

    Args:
        app: As `watch` returned it, with `Recovery(late=True)`, in this process or another.
        run_id: Any name that `feedback` takes.
        reason: By default, that of the feedback or the review which failed the run.
        options: For the app's own call: what was not kept, such as a client or a credential.
    """
    return complete(_repair(app, run_id, reason, options, Blocking()))


async def arepair(
    app: Any, run_id: str | UUID, *, reason: str | None = None, **options: Any
) -> Any:
    """As `repair`, for an async app."""
    return await _repair(app, run_id, reason, options, Awaiting())


async def _repair(
    app: Any, run_id: str | UUID, reason: str | None, options: dict[str, Any], caller: Caller
) -> Any:
    run_id = str(run_id) if isinstance(run_id, UUID) else run_id
    require(is_name(run_id), f"run_id must be a run's id, not {run_id!r}")
    require(isinstance(reason, str | None), "reason must be a string")
    adapter: Any = await caller.offload(partial(adapter_for, app))
    require(hasattr(adapter, "repair"), f"a {type(app).__name__} cannot be repaired late")
    watcher = adapter.watcher_of(app)
    require(
        watcher is not None and bool(watcher.settings.recover and watcher.settings.recover.late),
        "repair takes an app that is watched with recover=riskwake.Recovery(late=True)",
    )
    if isinstance(caller, Awaiting):
        await watcher.ready()
    reason = as_text(reason, MAX_REASON) if reason else None
    late = await caller.offload(partial(LateRepair, watcher, run_id, reason))
    return await late.conclude(partial(adapter.repair, app, late, options, caller))
