"""Where reviews meet the intake: ended runs are queued for one, and finished ones taken in."""

import time

from riskwake.model.events import RunEnded
from riskwake.model.review import Review
from riskwake.model.run import Run
from riskwake.pipeline.intake.batch import Batch
from riskwake.pipeline.intake.endings import conclude
from riskwake.pipeline.intake.profile_cache import ProfileCache
from riskwake.review.selection import Selector
from riskwake.store.store import Store

_FOR_LATE_SPANS_NS = 2 * 10**9


def enqueue_foreign(batch: Batch, selector: Selector) -> None:
    """In the transaction that ends them, so that none is lost. The model is asked later."""
    for event in batch.events:
        run = event.run
        if isinstance(event, RunEnded) and run.status == "ended":
            state = batch.changed.get(run.id)
            if state and state.progress.spans and (selection := selector.select(run)):
                batch.store.enqueue_review(run, selection, time.time_ns() + _FOR_LATE_SPANS_NS)


def store_without_alert(store: Store, profiles: ProfileCache, run: Run, review: Review) -> None:
    """For old runs, which should page nobody, and for a process whose server does the alerting."""
    with store.arrivals() as arrivals:
        arrivals.claim([run.id], ())
        state = arrivals.run_states([run.id])[run.id]
        if state.run is not None and state.run.started_ns == run.started_ns:
            arrivals.write_review(state, review)
            conclude(Batch(arrivals), state, profiles)
            arrivals.save([state])
