"""Fits in a process of its own, so that ingest keeps its core and the memory is given back."""

import multiprocessing
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing

from riskwake.model.fit_report import FitReport
from riskwake.server.refusal import Refusal
from riskwake.store.store import Store

_one_at_a_time = threading.Lock()


def fit_apart(store_url: str, app: str) -> FitReport:
    if not _one_at_a_time.acquire(blocking=False):
        raise Refusal(409, "a fit is running already; try again when it is done")
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            return apart.submit(_fit, store_url, app).result()
    except BrokenExecutor:
        raise Refusal(500, "the fit was killed, most likely for lack of memory") from None
    finally:
        _one_at_a_time.release()


def _fit(store_url: str, app: str) -> FitReport:
    from riskwake.pipeline.calibration.refit import fit_app

    with closing(Store(store_url)) as store:
        return fit_app(store, app)[1]
