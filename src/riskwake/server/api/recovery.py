"""What recovery has repaired for an app, and at what cost."""

from fastapi import APIRouter

from riskwake.model.base import Name
from riskwake.pipeline.recovery_summary import RecoverySummary, recent_recoveries, summarise
from riskwake.server.dependencies import Served, needs

router = APIRouter(tags=["Recovery"])


@router.get("/recovery", dependencies=[needs("read")])
def summarise_recovery(service: Served, app: Name) -> RecoverySummary:
    """The Recovery page's figures. A result's runs are at `/runs?app=APP&recovery=RESULT`."""
    return summarise(recent_recoveries(service.store, app))
