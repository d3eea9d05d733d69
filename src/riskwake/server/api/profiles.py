"""Profiles, and which one each app uses."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from riskwake.model.base import Name
from riskwake.model.fit_report import FitReport
from riskwake.server.api.conditional import Expected, tag
from riskwake.server.dependencies import InPath, Served, needs
from riskwake.server.fitting import fit_apart
from riskwake.server.profile_use import profile_in_use
from riskwake.server.refusal import Refusal
from riskwake.store.versions import version_of

router = APIRouter(tags=["Profiles"])


class Choice(BaseModel):
    profile_id: Name


class Active(BaseModel):
    profile_id: str | None


@router.get("/apps/{app:path}/profile", dependencies=[needs("ingest", "read")])
def active_profile(service: Served, app: InPath, response: Response) -> Active:
    """The profile that the app's new runs begin with. Watching processes poll this."""
    history = service.store.profiles.history(app)
    tag(response, version_of(history))
    return Active(profile_id=history[0] if history else service.profiles.default_id)


@router.put("/apps/{app:path}/profile", dependencies=[needs("admin")])
def activate_profile(
    service: Served, app: InPath, choice: Choice, expected: Expected, response: Response
) -> Active:
    """Runs that have begun keep theirs."""
    service.profiles.load(choice.profile_id)  # refuses one that this server cannot use
    service.store.profiles.activate(app, choice.profile_id, expected)
    return active_profile(service, app, response)


@router.post("/apps/{app:path}/profile/restore", dependencies=[needs("admin")])
def restore_profile(service: Served, app: InPath, expected: Expected, response: Response) -> Active:
    """Goes back to the profile that was active before, or to none."""
    service.store.profiles.restore(app, expected)
    return active_profile(service, app, response)


@router.get("/apps/{app:path}/fits", dependencies=[needs("read")])
def list_fits(service: Served, app: InPath) -> list[FitReport]:
    """The profiles that the app may activate, newest first."""
    return service.store.profiles.offered(app)


@router.post("/apps/{app:path}/fits", dependencies=[needs("admin")], status_code=201)
def fit(service: Served, app: InPath) -> FitReport:
    """As `riskwake fit --app`. It answers when the fit is done, and activates nothing."""
    in_use = profile_in_use(service.store, service.profiles, app)
    return fit_apart(service.settings.store, app, in_use.id)


@router.get("/profiles/{profile_id}", dependencies=[needs("ingest", "read")])
def download_profile(service: Served, profile_id: InPath) -> Response:
    if (bundle := service.store.profiles.bundle(profile_id)) is None:
        raise Refusal(404, "no profile of this id is stored")
    return Response(bundle, media_type="application/json")
