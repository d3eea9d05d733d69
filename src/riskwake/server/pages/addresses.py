"""Making the pages' addresses, and saying what is wrong with one."""

from urllib.parse import quote, urlencode

from fastapi import Request

from riskwake.model.limits import MAX_NAME_LENGTH

_WHOLE = "a whole number, 0 or more"
_TEXT = f"plain text of 1 to {MAX_NAME_LENGTH} characters"
_RULES = {
    "min_risk": "the least risk must be a number from 0 to 1",
    "metadata": "metadata must be given as key=value",
    "q": f"a search must be {_TEXT}",
    "app": f"an app's name must be {_TEXT}",
    "agent": f"an agent's name must be {_TEXT}",
    "run_id": f"a run's id must be {_TEXT}",
    "limit": "a page must hold from 1 to 1,000 runs",
    "since_ms": "the starting time must be in milliseconds since 1970",
    "after": "the place in the list must come from a “Next page” link in the same order",
    "since": "the period must be a length of time, as in 30m, 12h, 7d or 4w",
    "by": "the grouping must be agent, tool, kind or metadata.KEY",
    "alpha": "α must be a number above 0 and below 1",
    "step": f"the step must be {_WHOLE}",
    "attempt": f"the attempt must be {_WHOLE}",
    "skip": f"the place in the queue must be {_WHOLE}",
}


def link(path: str, /, **parameters: object) -> str:
    """None leaves a parameter out, and a list repeats it."""
    given = {name: value for name, value in parameters.items() if value is not None}
    return f"{path}?{query}" if (query := urlencode(given, doseq=True)) else path


def run_link(run_id: str, /, **parameters: object) -> str:
    return link(f"/runs/{quote(run_id, safe='')}", **parameters)


def here(request: Request, /, **changes: object) -> str:
    """The whole page that was asked for, with these parameters changed."""
    query = request.query_params
    kept = {name: query.getlist(name) for name in query if name != "part"}
    return link(quote(request.scope["path"]), **kept | changes)


def rule_for(parameter: str) -> str:
    return _RULES.get(parameter, f"“{parameter}” has a value that this page does not know")
