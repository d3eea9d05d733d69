"""An app's labels, how its profile does, and the profiles that it could use."""

from fastapi import APIRouter, Request, Response

from riskwake.locate.drift import MIN_RUNS
from riskwake.pipeline.calibration import health
from riskwake.server.dependencies import Served, needs
from riskwake.server.pages.rendering import ChosenApp, render

router = APIRouter(dependencies=[needs("read")])
_FITS_SHOWN = 20


@router.get("/calibration")
def calibration(request: Request, service: Served, app: ChosenApp) -> Response:
    store = service.store
    if app is None:
        return render(request, "no_apps.html", section="calibration")
    from riskwake.pipeline.calibration.needs import (  # which loads the fitting libraries
        capabilities,
        stock_of,
    )

    profile, stock = service.profile_in_use(app), stock_of(store, app)
    history = store.profiles.history(app)
    offered = store.profiles.offered(app)
    return render(
        request,
        "calibration.html",
        app=app,
        apps=store.catalogue.apps(),
        profile=profile,
        history=history,
        stock=stock,
        capabilities=capabilities(stock, profile),
        waiting=store.labels.queue(app)[1],
        ranking=health.ranking(store, app, profile.id),
        coverage=health.coverage(store, app, profile.id),
        drift=health.recent_drift(store, app, profile),
        drift_needs=MIN_RUNS,
        fits=[e for n, e in enumerate(offered) if n < _FITS_SHOWN or e.profile_id in history[:1]],
    )
