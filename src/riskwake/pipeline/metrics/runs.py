"""What apps' runs did. Each run is counted by one process: the server, if it is sent to one."""

from functools import cache

from prometheus_client import Counter, Histogram

from riskwake.model.events import (
    AlarmRaised,
    AttentionNeeded,
    Event,
    Reviewed,
    RunEnded,
    StepScored,
)
from riskwake.model.recovery_result import recovery_result
from riskwake.model.run import Attempt, Outcome, Run
from riskwake.pipeline.metrics import reviews
from riskwake.pipeline.metrics.labels import OTHER, agent_label, app_label
from riskwake.pipeline.notices import FeedbackGiven, RepairRejected, RunFailed
from riskwake.risk.findings.rules import MESSAGES

_RISKS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
_SIZES = (1, 2, 3, 5, 8, 13, 21, 50, 100)
_VERDICTS = ("passed", "failed", "unknown", "abandoned")


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"riskwake_{name}", meaning, ["app", *labels])


RUNS = _counter("runs", "Runs that are over, by their outcome then.", "outcome")
FAILURES = _counter("failures", "Runs known to have failed, at their end or by later feedback.")
FEEDBACK = _counter("feedback", "Outcomes given as feedback.", "outcome")
ALARMS = _counter("alarms", "Runs whose risk passed their profile's threshold.")
ATTENTION = _counter("attention", "Times that recovery left something for a person to look at.")
ROLLBACKS = _counter("rollbacks", "Failed attempts, by what recovery decided.", "decision")
REPAIRS = _counter("repairs", "Runs that passed after a rollback.")
REJECTED = _counter("rejected_repairs", "Repairs that feedback or a review then failed.")
RESULTS = _counter("recovery_results", "What recovery came to, as known at a run's end.", "result")
RECOVERIES = _counter("recoveries", "Runs that were rolled back at least once.")
EFFECTS = _counter("tool_effects", "What re-runs did with tools that touch the world.", "action")
STEPS_REDONE = _counter("steps_redone", "Steps of re-runs.")
TOKENS_REDONE = _counter("tokens_redone", "Tokens of re-runs.")
TOKENS = _counter("tokens", "Tokens of all attempts.")
STEP_ERRORS = _counter("step_errors", "Steps that ended in an error.", "agent")
FINDINGS = _counter("findings", "Times that a rule gave a reason to doubt a step.", "rule")
RUN_RISK = Histogram("riskwake_run_risk_ratio", "Runs' risk at their end.", ["app"], buckets=_RISKS)
STEP_RISK = Histogram("riskwake_step_risk_ratio", "Steps' risk.", ["app", "agent"], buckets=_RISKS)
STEP_LOCAL = _counter("step_local_risk", "The sum of steps' own risk, without inherited.", "agent")
SUSPECTS = Histogram(
    "riskwake_suspect_steps", "Steps in a suspect set.", ["app", "guaranteed"], buckets=_SIZES
)


def introduce(app: str) -> str:
    """The app's label. Its counters start at zero, since `increase` misses a first value."""
    return _introduce(app_label(app))


@cache
def _introduce(app: str) -> str:
    for counter in (FAILURES, ALARMS, ATTENTION, REPAIRS, REJECTED, RECOVERIES):
        counter.labels(app)
    for counter in (STEPS_REDONE, TOKENS_REDONE, TOKENS):
        counter.labels(app)
    for verdict in _VERDICTS:
        RUNS.labels(app, verdict)
    RUN_RISK.labels(app)
    return app


@cache
def _of_agent(app: str, agent: str) -> tuple[Histogram, Counter, Counter]:
    return (
        STEP_RISK.labels(app, agent),
        STEP_LOCAL.labels(app, agent),
        STEP_ERRORS.labels(app, agent),
    )


def count(event: Event) -> None:
    run, app = event.run, introduce(event.run.app)
    match event:
        case StepScored(step=step, assessment=scores):
            risk, local, errors = _of_agent(app, agent_label(app, step.agent))
            risk.observe(scores.risk)
            local.inc(scores.local)
            if step.error:
                errors.inc()
            for finding in scores.findings:  # a sender may name any rule
                FINDINGS.labels(app, finding.rule if finding.rule in MESSAGES else OTHER).inc()
        case RunEnded() if run.status != "paused":
            _count_end(app, run)
        case RunFailed():
            FAILURES.labels(app).inc()
            for attempt in run.attempts[run.standing : run.standing + 1]:
                _count_suspects(app, attempt)
        case RepairRejected():
            REJECTED.labels(app).inc()
        case FeedbackGiven():
            FEEDBACK.labels(app, _verdict(run.outcome)).inc()
        case Reviewed(review=review):
            reviews.count(run.app, review)
        case AlarmRaised():
            ALARMS.labels(app).inc()
        case AttentionNeeded():
            ATTENTION.labels(app).inc()


def _count_end(app: str, run: Run) -> None:
    """A late repair ends a run again, and then only what it added is counted."""
    if run.reopened is None:
        RUNS.labels(app, "abandoned" if run.status == "abandoned" else _verdict(run.outcome)).inc()
        if run.risk is not None:
            RUN_RISK.labels(app).observe(run.risk)
    attempts = run.attempts[run.reopened :]
    if result := recovery_result(run):
        RESULTS.labels(app, result).inc()
    if len(attempts) > 1:
        RECOVERIES.labels(app).inc()
        REPAIRS.labels(app).inc(result in ("repaired", "rejected"))
    for attempt in attempts:
        if attempt.number != run.standing:
            _count_suspects(app, attempt)
        if attempt.rollback:
            ROLLBACKS.labels(app, attempt.rollback.decision).inc()
        if attempt.number != run.reopened:
            _count_work(app, attempt)
        for effect in attempt.effects:
            made_anew = attempt.number and attempt.number != run.reopened
            if made_anew or effect.action != "executed":
                EFFECTS.labels(app, effect.action).inc()


def _count_work(app: str, attempt: Attempt) -> None:
    TOKENS.labels(app).inc(attempt.tokens)
    if attempt.review:
        reviews.count(app, attempt.review)
    if attempt.number:
        STEPS_REDONE.labels(app).inc(attempt.steps_run)
        TOKENS_REDONE.labels(app).inc(attempt.tokens)


def _count_suspects(app: str, attempt: Attempt) -> None:
    if suspects := attempt.suspects:
        SUSPECTS.labels(app, "yes" if suspects.guarantee else "no").observe(len(suspects.steps))


def _verdict(outcome: Outcome | None) -> str:
    return "unknown" if outcome is None else "passed" if outcome.success else "failed"
