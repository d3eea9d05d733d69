"""The HTTP application."""

import mimetypes
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import REGISTRY
from prometheus_client.exposition import choose_encoder
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from riskwake.server import otlp_http
from riskwake.server.api import causes, judgements, profiles, recovery, runs
from riskwake.server.dependencies import Served, needs
from riskwake.server.guard import Guard
from riskwake.server.pages import calibration, run_list, run_page, session
from riskwake.server.pages import causes as causes_page
from riskwake.server.pages import recovery as recovery_page
from riskwake.server.readers import Readers
from riskwake.server.refusal import Refusal
from riskwake.server.service import Service

# Windows takes these from its registry, where they are often wrong, and browsers then refuse them.
_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class Problem(BaseModel):
    detail: str


operations = APIRouter(tags=["Operations"])


@operations.get("/healthz")
def health(service: Served) -> dict[str, str]:
    """200 if spans can be taken in, else 503. Needs no token."""
    service.check_health()
    return {"status": "ok"}


@operations.get("/metrics", dependencies=[needs("read")], response_class=Response)
def metrics(request: Request, service: Served) -> Response:
    service.scraped = True
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(REGISTRY), headers={"content-type": media_type})


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="riskwake",
        version=version("riskwake"),
        docs_url=None,  # these two pages load scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _not_routed, RequestValidationError: _invalid},
    )
    app.state.service = service
    app.add_middleware(Readers)
    app.add_middleware(Guard, settings=service.settings, refuse=_refuse)
    app.include_router(otlp_http.router)
    app.include_router(operations)
    # Ids may hold slashes, so the routes that end in one come last.
    for router in (causes.router, recovery.router, judgements.router, profiles.router, runs.router):
        app.include_router(router, prefix="/api/v1", responses={"4XX": {"model": Problem}})
    for router in (
        session.router,
        run_list.router,
        run_page.router,
        calibration.router,
        recovery_page.router,
        causes_page.router,
    ):
        app.include_router(router, include_in_schema=False)
    for suffix, media_type in _STATIC_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(packages=[("riskwake.server.pages", "static")]))
    return app


def _refuse(request: Request, refusal: Refusal) -> Response:
    path = request.scope["path"]
    if otlp_http.is_from_exporter(request):
        return otlp_http.refuse(request, refusal)
    if "text/html" in request.headers.get("accept", "") and not path.startswith("/api/"):
        return session.refuse(request, refusal)
    return JSONResponse(Problem(detail=str(refusal)).model_dump(), refusal.status, refusal.headers)


async def _not_routed(request: Request, error: HTTPException) -> Response:
    cause = error.detail
    if isinstance(error.__cause__, UnicodeDecodeError):
        cause = "the body is not UTF-8"
    elif otlp_http.is_from_exporter(request):
        cause = otlp_http.misdirected(request)
    response = _refuse(request, Refusal(error.status_code, cause))
    response.headers.update(error.headers or {})
    return response


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    problem = error.errors()[0]
    if problem["type"] == "json_invalid":
        return _refuse(request, Refusal(422, f"the body is not JSON: {problem['ctx']['error']}"))
    if isinstance(problem.get("input"), bytes):
        return _refuse(request, Refusal(422, "send JSON, with `Content-Type: application/json`"))
    place = ".".join(map(str, problem["loc"][1:])) or problem["loc"][0]
    return _refuse(request, Refusal(422, f"{ascii(place)[1:-1][:100]}: {problem['msg']}"))
