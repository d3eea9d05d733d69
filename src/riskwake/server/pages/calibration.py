"""An app's labels, how its profile does, and the profiles that it could use."""

from fastapi import APIRouter, Request, Response

from riskwake.locate.drift import MIN_RUNS
from riskwake.pipeline.calibration import health
from riskwake.pipeline.calibration.advice import why_fit
from riskwake.pipeline.calibration.reviewer import measure_reviewer
from riskwake.server.dependencies import Served, needs
from riskwake.server.pages.rendering import ChosenApp, render
from riskwake.server.pages.wording import by_reviewer
from riskwake.server.profile_use import profile_in_use
from riskwake.store.versions import version_of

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

    in_use = profile_in_use(store, service.profiles, app)
    profile, stock = service.profiles.get(in_use.id).model.profile, stock_of(store, app)
    job = store.profiles.jobs.of(app)  # before the fits, so that one which ends now is not missed
    history = store.profiles.history(app)
    offered = store.profiles.offered(app)
    latest = next((fit for fit in offered if fit.runs), None)  # the others came from files
    fitted = service.profiles.get(latest.profile_id if latest else None).model.profile
    return render(
        request,
        "calibration.html",
        app=app,
        apps=store.catalogue.apps(),
        profile=profile,
        in_use=in_use,
        history=history,
        version=version_of(history),
        job=job,
        why_fit=None if service.settings.auto_fit else why_fit(store, app),
        latest=latest,
        latest_helps=any(each.in_use for each in capabilities(stock, fitted)),
        offered={fit.profile_id for fit in offered},
        stock=stock,
        capabilities=capabilities(stock, profile),
        waiting=store.labels.queue(app)[1],
        reviewer=measure_reviewer(store, app, profile),
        ranking=health.ranking(store, app, in_use.id),
        on_its_word=sum(by_reviewer(each) for _, each in health.judged_runs(store, app, in_use.id)),
        coverage=health.coverage(store, app, in_use.id),
        drift=health.recent_drift(store, app, profile),
        drift_needs=MIN_RUNS,
        fits=[e for n, e in enumerate(offered) if n < _FITS_SHOWN or e.profile_id in history[:1]],
    )
