"""The two queues of runs that want a person: for the decisive step, and for a blind verdict."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from riskwake.server.dependencies import Served, needs
from riskwake.server.pages.addresses import link, run_link
from riskwake.server.pages.rendering import ChosenApp, render
from riskwake.store.store import Store

router = APIRouter(dependencies=[needs("read")])
Skipped = Annotated[int, Field(ge=0, lt=2**31)]
Queue = Literal["verdicts"] | None
"""None is the queue for decisive steps."""


@router.get("/label")
def next_to_label(
    request: Request, service: Served, app: ChosenApp, skip: Skipped = 0, queue: Queue = None
) -> Response:
    store = service.store
    if app is not None:
        run_id, _ = (store.reviews if queue else store.labels).queue(app, skip)
        if run_id is not None:
            return RedirectResponse(run_link(run_id, queue=skip, asks=queue), 303)
    failed = store.catalogue.count(app, "failed") if app else 0
    return render(request, "labelled.html", app=app, failed=failed, **queues_of(store, app, queue))


def queues_of(store: Store, app: str | None, queue: Queue) -> dict[str, Any]:
    """What the heading of a queue's page needs."""
    steps, verdicts = (each.queue(app)[1] if app else 0 for each in (store.labels, store.reviews))
    return {
        "apps": store.catalogue.apps(),
        "queue": queue,
        "lengths": {None: steps, "verdicts": verdicts},
        "waiting": verdicts if queue else steps,
    }


def queue_link(app: str, queue: Queue, skip: int | None) -> str:
    return link("/label", app=app, queue=queue, skip=skip or None)
