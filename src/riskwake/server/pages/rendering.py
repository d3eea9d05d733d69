"""Templates, which escape all that they are given, and the words that they share."""

import json
import shlex
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from riskwake.formats.dialects.values import parsed
from riskwake.model.base import Name
from riskwake.model.run import Run
from riskwake.model.step import Step
from riskwake.server.dependencies import Served, rights_of

_PREVIEW_CHARACTERS = 200


def render(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    rights = rights_of(request)
    shared = {
        "app": None,
        "may_write": "admin" in rights,
        "signed_in": bool(rights) and request.app.state.service.settings.tokens.required,
        "here": lambda **changes: link(
            quote(request.scope["path"]), **{**request.query_params, **changes}
        ),
    }
    return HTMLResponse(_templates.get_template(template).render(shared | context), status)


def link(path: str, /, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return f"{path}?{query}" if query else path


def _chosen_app(service: Served, app: Name | None = None) -> str | None:
    """By default the newest run's."""
    return app or next((run.app for run in service.store.runs(limit=1)), None)


ChosenApp = Annotated[str | None, Depends(_chosen_app)]


def level(risk: float) -> str:
    return "high" if risk >= 0.6 else "medium" if risk >= 0.3 else "low"


def standing(run: Run) -> str:
    if run.outcome is not None and not run.outcome.success:
        return "failed"
    if run.status != "ended":
        return run.status
    return "unknown" if run.outcome is None else "repaired" if run.recovered else "passed"


def readable(text: str) -> str:
    """JSON is laid out, and an object that only wraps a text is unwrapped."""
    value = parsed(text) if text[:1] in ("{", "[") else None
    if (
        isinstance(value, dict)
        and len(value) == 1
        and isinstance(only := next(iter(value.values())), str)
    ):
        return f"{next(iter(value))}: {only}"
    return text.strip() if value is None else pretty(value)


def pretty(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def preview(step: Step) -> str:
    calls = [f"→ {call.name}({_arguments(call.arguments)})" for call in step.tool_calls[:5]]
    text = " ".join([(step.content or "")[:_PREVIEW_CHARACTERS], *calls])
    return " ".join(text[:_PREVIEW_CHARACTERS].split())


def _arguments(arguments: object) -> str:
    listed = arguments.values() if isinstance(arguments, dict) else [arguments or ""]
    return ", ".join(str(value)[:40] for value in listed)


def moment(nanoseconds: int | None) -> str:
    return datetime.fromtimestamp((nanoseconds or 0) / 1e9, UTC).isoformat(timespec="seconds")


def duration(started_ns: int | None, ended_ns: int | None) -> str:
    if not started_ns or not ended_ns or ended_ns <= started_ns:
        return ""
    seconds = (ended_ns - started_ns) / 1e9
    if seconds < 1:
        return f"{max(1, seconds * 1000):.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


_templates = Environment(
    loader=PackageLoader("riskwake.server.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(link=link, duration=duration, counted=counted)
_templates.filters.update(
    level=level,
    standing=standing,
    preview=preview,
    moment=moment,
    segment=lambda text: quote(text, safe=""),
    two=lambda number: "–" if number is None else f"{number:.2f}",
    percent=lambda share: f"{share:.0%}",
    thousands=lambda number: f"{number:,.0f}",
    sentence=lambda text: text[:1].upper() + text[1:],
    shell=shlex.quote,
    pretty=pretty,
    readable=readable,
)
