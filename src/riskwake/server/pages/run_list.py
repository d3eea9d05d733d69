"""The list of runs."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from riskwake.formats.foreign.assembly import NOTHING_TO_SCORE
from riskwake.model.base import explain
from riskwake.model.errors import InputError
from riskwake.server.dependencies import Served, needs
from riskwake.server.pages.rendering import render
from riskwake.store.catalogue import RunFilter

router = APIRouter(dependencies=[needs("read")])


@router.get("/")
def home() -> Response:
    return RedirectResponse("/runs", 303)


@router.get("/runs")
def run_list(request: Request, service: Served) -> Response:
    filled = {name: value for name, value in request.query_params.items() if value.strip()}
    try:
        wanted = RunFilter.model_validate(filled)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    catalogue = service.store.catalogue
    page, apps = catalogue.page(wanted), catalogue.apps()
    return render(
        request,
        "runs.html",
        app=wanted.app,
        wanted=wanted,
        page=page,
        steps=catalogue.step_counts([run.id for run in page.runs]),
        apps=apps,
        agents=catalogue.agents(),
        stepless=NOTHING_TO_SCORE if not apps and catalogue.has_spans() else None,
        url=service.settings.url,
    )
