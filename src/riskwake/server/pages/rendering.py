"""Templates, which escape all that they are given."""

import shlex
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from riskwake.model.base import Name
from riskwake.pipeline.prices import cost_of
from riskwake.server.dependencies import Served, rights_of
from riskwake.server.pages import formatting, marks, wording
from riskwake.server.pages.addresses import here, link, run_link
from riskwake.server.refusal import Refusal


def render(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    rights = rights_of(request)
    shared = {
        "app": None,
        "may_write": "admin" in rights,
        "signed_in": bool(rights) and request.app.state.service.settings.tokens.required,
        "here": partial(here, request),
    }
    return HTMLResponse(_templates.get_template(template).render(shared | context), status)


def _chosen_app(service: Served, app: Name | None = None) -> str | None:
    """By default the newest run's."""
    newest = next((run.app for run in service.store.runs(app=app, limit=1)), None)
    if app and not (newest or service.store.profiles.offered(app)):
        raise Refusal(404, f"no app named “{app}” has sent a run")
    return app or newest


ChosenApp = Annotated[str | None, Depends(_chosen_app)]

_templates = Environment(
    loader=PackageLoader("riskwake.server.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(
    link=link,
    run_link=run_link,
    duration=formatting.duration,
    counted=formatting.counted,
    cost_of=cost_of,
    RESULTS=wording.RESULTS,
    ACTIONS=wording.ACTIONS,
    LOOSE_ENDS=wording.LOOSE_ENDS,
    TRIALS=wording.TRIALS,
    ORIGINS=wording.ORIGINS,
)
_templates.tests.update(by_reviewer=wording.by_reviewer)
_templates.filters.update(
    level=wording.level,
    standing=wording.standing,
    verdict=wording.verdict,
    recovery_note=wording.recovery_note,
    unpriced=wording.unpriced,
    loose_ends=marks.loose_ends,
    preview=formatting.preview,
    lasting=formatting.lasting,
    moment=formatting.moment,
    pretty=formatting.pretty,
    compact=formatting.compact,
    readable=formatting.readable,
    exact=formatting.exact,
    segment=partial(quote, safe=""),
    two=lambda number: "–" if number is None else f"{number:.2f}",
    percent=lambda share: f"{share:.0%}",
    thousands=lambda number: f"{number:,.0f}",
    sentence=lambda text: text[:1].upper() + text[1:],
    spaced=lambda name: name.replace("_", " "),
    shell=shlex.quote,
)
