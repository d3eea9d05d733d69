"""Takes in the reports of watching processes, whose scores are kept as they are."""

from collections import defaultdict
from collections.abc import Sequence

from riskwake.formats.reports import Attention, Report, Scored, prevails
from riskwake.model.assessment import Assessment
from riskwake.model.events import AlarmRaised, AttentionNeeded, Reviewed, StepScored
from riskwake.model.label import Label
from riskwake.model.review import Review
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Step
from riskwake.pipeline.intake.batch import Batch, first_time
from riskwake.pipeline.notices import FeedbackGiven
from riskwake.store.arrivals import Progress, RunState


def take_reports(batch: Batch, reports: Sequence[Report]) -> None:
    by_run: defaultdict[str, dict[str, Report]] = defaultdict(dict)
    for report in reports:
        run_id = report.run_id
        if isinstance(report.says, Outcome):  # which may be for a run of foreign spans
            run_id = batch.owners.get(run_id, run_id)
        by_run[run_id].setdefault(report.key, report)
    states = batch.store.run_states(by_run.keys() - batch.changed.keys()) | batch.changed
    keys = []
    steps: list[tuple[str, Step, Assessment]] = []
    for run_id, told in by_run.items():
        state = batch.changed.get(run_id, states[run_id])
        known = batch.store.known_spans(run_id, told) if state.tracked else set()
        for report in (report for key, report in told.items() if key not in known):
            batch.changed[run_id] = owner = state
            keys.append((run_id, report.key, None))
            later, its = _how_much_later(report, state), report
            if later > 0:
                batch.store.write_steps(steps)
                steps.clear()
                earlier = batch.store.set_aside(state)
                batch.changed[earlier.run_id] = earlier  # its end may yet have to be announced
            elif later < 0:
                its = report.superseded()
                if its.run_id not in batch.changed:
                    batch.changed |= batch.store.run_states([its.run_id])
                owner = batch.changed[its.run_id]
            _take(batch, owner, its)
            if isinstance(its.says, Scored):
                steps.append((owner.run_id, its.says.step, its.says.assessment))
    batch.store.add_spans(keys)
    batch.store.write_steps(steps)
    batch.stored += len(keys)


def _how_much_later(report: Report, state: RunState) -> int:
    """How long after the state's run the report's began. If at all, they only share an id."""
    if (run := state.run) is None or state.progress.spans:
        return 0
    began_ns = run.started_ns if run.attempts else state.progress.began_ns
    return report.began_ns - began_ns if report.began_ns and began_ns else 0


def _take(batch: Batch, state: RunState, report: Report) -> None:
    says = report.says
    if isinstance(says, Scored | Run) and state.progress.spans:
        # The app named its run after its trace, and knows more of it than foreign spans say.
        batch.store.delete_steps([state.run_id])
        batch.steps.pop(state.run_id, None)
        state.run, state.progress = None, Progress()
    match says:
        case Scored():
            if state.run is None:
                state.progress = state.progress.replace(began_ns=report.began_ns)
            _take_step(batch, state, says)
        case Run():
            _take_record(state, says, max(1, report.sent_ns))
        case Outcome() if prevails(
            says, state.feedback or (state.run.outcome if state.run else None)
        ):
            batch.store.write_feedback(state.run_id, says, report.sent_ns)
            state.feedback = says
            if state.run:
                batch.events.append(FeedbackGiven(state.run.replace(outcome=says)))
        case Review() if state.review is None:
            batch.store.write_review(state, says)
            if state.run:
                batch.events.append(Reviewed(state.run, says))
        case Label():
            batch.store.write_label(state.run_id, says)
        case Attention():
            run = state.run or Run(id=state.run_id)
            batch.events.append(AttentionNeeded(run, says.message))


def _take_step(batch: Batch, state: RunState, scored: Scored) -> None:
    run, scores = state.run or scored.run, scored.assessment
    if run.status == "abandoned" and run.ended_ns is None:  # it was only silent
        run = run.replace(status="running")
    position = (scored.step.attempt, scores.index)
    if run.status == "running" and position >= state.progress.latest_step:
        run = run.replace(risk=scores.run_risk)
        state.progress = state.progress.replace(latest_step=position)
    state.run, state.waiting = run, run.status == "running"
    batch.events.append(StepScored(run, scored.step, scores))
    if scores.alarm and first_time(state, "alarm"):
        batch.events.append(AlarmRaised(run, scores))


def _take_record(state: RunState, run: Run, sent_ns: int) -> None:
    if sent_ns < state.progress.reported_ns:
        return
    if run.risk is None and state.run:
        run = run.replace(risk=state.run.risk)
    state.run, state.waiting = run, run.status == "running"
    state.progress = state.progress.replace(reported_ns=sent_ns, located=False)
