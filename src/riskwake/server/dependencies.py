"""What routes ask for: the service, a right, a run."""

from typing import Annotated, Any

from fastapi import Depends, Path, Request
from fastapi.security import HTTPBearer

from riskwake.formats.foreign.assembly import NOTHING_TO_SCORE
from riskwake.model.base import Name
from riskwake.model.recording import StoredRun
from riskwake.server.access import Right, demand
from riskwake.server.refusal import Refusal
from riskwake.server.service import Service

COOKIE = "riskwake_session"


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]
InPath = Annotated[Name, Path()]
_DOCUMENTED_BEARER = Depends(HTTPBearer(auto_error=False))


def rights_of(request: Request) -> frozenset[Right]:
    service: Service = request.app.state.service
    credentials = request.headers.get("authorization"), request.cookies.get(COOKIE)
    return service.settings.tokens.rights(*credentials)


def needs(*enough: Right) -> Any:
    async def check(request: Request, _: object = _DOCUMENTED_BEARER) -> None:
        demand(rights_of(request), *enough)

    return Depends(check)


def _stored(service: Served, run_id: InPath) -> StoredRun:
    if stored := service.store.load(run_id):
        return stored
    if count := service.store.catalogue.spans_received(run_id):
        raise Refusal(404, f"nothing to score: of this trace's {count} spans, {NOTHING_TO_SCORE}")
    raise Refusal(404, "no run of this id has arrived, or it has been deleted")


Stored = Annotated[StoredRun, Depends(_stored)]
