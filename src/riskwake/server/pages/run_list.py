"""The list of runs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from riskwake.formats.foreign.assembly import NOTHING_TO_SCORE
from riskwake.model.errors import InputError
from riskwake.server.dependencies import Served, needs
from riskwake.server.pages.addresses import here, rule_for
from riskwake.server.pages.rendering import render
from riskwake.store.catalogue import RunFilter

router = APIRouter(dependencies=[needs("read")])
_NOT_CHIPS = {"q", "app", "agent", "outcome", "min_risk", "sort", "after", "limit"}


class Chip(NamedTuple):
    """A filter that came by a link, and has no box of its own."""

    name: str
    value: Any
    without: str
    """The address that removes it."""


@router.get("/")
def home() -> Response:
    return RedirectResponse("/runs", 303)


@router.get("/runs")
def run_list(request: Request, service: Served) -> Response:
    wanted, unusable = _filter(request)
    catalogue = service.store.catalogue
    try:
        page = catalogue.page(wanted)
    except InputError:
        if wanted.after is None:
            raise
        wanted, unusable = wanted.model_copy(update={"after": None}), [*unusable, "after"]
        page = catalogue.page(wanted)
    apps = catalogue.apps()
    return render(
        request,
        "runs.html",
        app=wanted.app,
        wanted=wanted,
        problems=[rule_for(name) for name in unusable],
        chips=list(_chips(request, wanted)),
        page=page,
        steps=catalogue.step_counts([run.id for run in page.runs]),
        apps=apps,
        agents=catalogue.agents(),
        stepless=NOTHING_TO_SCORE if not apps and catalogue.has_spans() else None,
        url=service.settings.url,
    )


def _filter(request: Request) -> tuple[RunFilter, list[str]]:
    """The filters that can be used, and the names of the others: one typo must not stop all."""
    filled = [(name, value) for name, value in request.query_params.multi_items() if value.strip()]
    given: dict[str, object] = dict(filled)
    given["metadata"] = [value for name, value in filled if name == "metadata"]
    try:
        return RunFilter.model_validate(given), []
    except ValidationError as error:
        unusable = list(dict.fromkeys(str(problem["loc"][0]) for problem in error.errors()))
    usable = {name: value for name, value in given.items() if name not in unusable}
    return RunFilter.model_validate(usable), unusable


def _chips(request: Request, wanted: RunFilter) -> Iterator[Chip]:
    for name, given in wanted.model_dump(exclude_defaults=True, exclude=_NOT_CHIPS).items():
        values = list(given) if isinstance(given, list | tuple) else [given]
        for value in values[name == "metadata" :]:  # whose first pair has a box
            others = [other for other in values if other != value]
            yield Chip(name, value, here(request, **{name: others, "after": None}))
