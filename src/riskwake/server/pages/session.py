"""Signing in and out, and the page that a refusal becomes."""

import re
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from riskwake.server.access import SESSION_SECONDS
from riskwake.server.dependencies import COOKIE, Served
from riskwake.server.pages.addresses import here, link, rule_for
from riskwake.server.pages.rendering import render
from riskwake.server.refusal import Refusal

router = APIRouter()
Next = Annotated[str, Query(alias="next")]
_OUR_PAGE = re.compile(r"/[a-z][!-~]*")


def refuse(request: Request, refusal: Refusal) -> Response:
    if refusal.status == 401:
        return RedirectResponse(link("/signin", next=here(request)), 303)
    response = render(
        request, "refusal.html", refusal.status, code=refusal.status, why=_plain(request, refusal)
    )
    response.headers.update(refusal.headers)
    return response


def _plain(request: Request, refusal: Refusal) -> str:
    """The API names a parameter and quotes its validator, which is not for people."""
    parameter = str(refusal).partition(":")[0]
    if refusal.status == 422 and parameter in (*request.query_params, *request.path_params):
        return f"in this address, {rule_for(parameter)}"
    return "there is no page at this address" if str(refusal) == "Not Found" else str(refusal)


@router.get("/signin")
def sign_in_form(request: Request, service: Served) -> Response:
    if not service.settings.tokens.required:
        return RedirectResponse("/runs", 303)
    return render(request, "signin.html", refused=False, ended="ended" in request.query_params)


@router.post("/signin")
async def sign_in(request: Request, service: Served, wanted: Next = "/runs") -> Response:
    form = parse_qs((await request.body()).decode(errors="replace"))
    session = service.settings.tokens.open_session(form.get("token", [""])[0])
    if session is None:
        return render(request, "signin.html", 401, refused=True, ended=False)
    response = RedirectResponse(wanted if _OUR_PAGE.fullmatch(wanted) else "/runs", 303)
    secure = request.scope["scheme"] == "https" or service.settings.url.startswith("https://")
    # Lax, so that a link from a pager opens signed in. The guard checks each write's origin.
    response.set_cookie(
        COOKIE, session, SESSION_SECONDS, httponly=True, secure=secure, samesite="lax"
    )
    return response


@router.post("/signout")
def sign_out() -> Response:
    response = RedirectResponse("/signin", 303)
    response.delete_cookie(COOKIE)
    return response
