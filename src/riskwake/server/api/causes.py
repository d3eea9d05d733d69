"""What an app's failures are put down to."""

from typing import Annotated

from fastapi import APIRouter, Query

from riskwake.server.dependencies import Served, needs
from riskwake.store.causes import Breakdown, CauseQuery, Totals

router = APIRouter(tags=["Causes"])


class Causes(Breakdown, Totals):
    """`groups` are the lines of `riskwake causes --json`."""


@router.get("/causes", dependencies=[needs("read")])
def list_causes(service: Served, wanted: Annotated[CauseQuery, Query()]) -> Causes:
    """A group's failed runs are at `/runs?app=APP&since_ms=SINCE_MS&cause=BY%3DKEY`."""
    with service.store.causes(wanted.app, wanted.since) as period:
        return Causes(**vars(period.totals()), **vars(period.breakdown(wanted.by, wanted.limit)))
