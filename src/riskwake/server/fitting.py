"""Fits in a process of its own, so that ingest keeps its core and the memory is given back."""

import multiprocessing
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait
from contextlib import closing, contextmanager, suppress

from riskwake.model.errors import RiskwakeError, StoreError
from riskwake.model.fit_report import FitReport
from riskwake.server.refusal import Refusal
from riskwake.store.fit_jobs import HEARTBEAT_SECONDS, FitJobs
from riskwake.store.store import Store

_one_at_a_time = threading.Lock()
_BUSY = "a fit is running already; try again when it is done"


def fit_apart(store_url: str, app: str, in_use: str | None = None) -> FitReport:
    """`in_use` is the id of the profile to compare with; by default the active one."""
    with (
        closing(Store(store_url)) as store,
        _job(store.profiles.jobs, app),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart,
    ):
        fitting = apart.submit(_fit, store_url, app, in_use)
        while wait([fitting], HEARTBEAT_SECONDS).not_done:
            with suppress(StoreError):  # a missed beat is no reason to lose the fit
                store.profiles.jobs.heartbeat(app)
        try:
            return fitting.result()
        except BrokenExecutor:
            raise Refusal(500, "the fit was killed, most likely for lack of memory") from None


@contextmanager
def _job(jobs: FitJobs, app: str) -> Iterator[None]:
    """One fit in this process, for its memory's sake, and one of the app among all replicas."""
    if not _one_at_a_time.acquire(blocking=False):
        raise Refusal(409, _BUSY)
    try:
        if not jobs.begin(app):
            raise Refusal(409, _BUSY)
        try:
            yield
        except Exception as error:
            jobs.end(app, str(error) if isinstance(error, RiskwakeError) else "a fault in riskwake")
            raise
        jobs.end(app)
    finally:
        _one_at_a_time.release()


def _fit(store_url: str, app: str, in_use: str | None) -> FitReport:
    from riskwake.pipeline.calibration.refit import fit_app

    with closing(Store(store_url)) as store:
        return fit_app(store, app, in_use=in_use)[1]
