"""What keeps failing in an app."""

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from riskwake.model.base import explain
from riskwake.model.errors import InputError
from riskwake.server.dependencies import Served, needs
from riskwake.server.pages.rendering import ChosenApp, render
from riskwake.store.causes import FACETS, MAX_GROUPS, CauseQuery

router = APIRouter(dependencies=[needs("read")])
_OVERVIEW_GROUPS, _OVERVIEW_KEYS = 8, 3


@router.get("/causes")
def causes(
    request: Request, service: Served, app: ChosenApp, since: str = "", by: str = ""
) -> Response:
    """Without `by`, the worst few groups of each sort."""
    if app is None:
        return render(request, "no_apps.html", section="causes")
    try:
        wanted = CauseQuery(app=app, since=since or "7d", by=by or "agent")
    except ValidationError as error:
        raise InputError(explain(error)) from None
    with service.store.causes(app, wanted.since) as period:
        totals, keys = period.totals(), period.metadata_facets()
        shown = [wanted.by] if by else [*FACETS, *keys[:_OVERVIEW_KEYS]]
        limit = MAX_GROUPS if by else _OVERVIEW_GROUPS
        breakdowns = [period.breakdown(facet, limit) for facet in shown]
    return render(
        request,
        "causes.html",
        app=app,
        apps=service.store.catalogue.apps(),
        since=wanted.since,
        by=by and wanted.by,
        facets=list(dict.fromkeys([*FACETS, *keys, wanted.by])),
        totals=totals,
        breakdowns=breakdowns,
    )
