"""What a watching process tells the server, and how each thing travels as a span."""

from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from riskwake.formats import run_ids, spans
from riskwake.formats.dialects import events
from riskwake.formats.dialects.observation import Observation
from riskwake.formats.dialects.observe import observe
from riskwake.formats.documents import too_deep
from riskwake.formats.otlp.span import LOG_RECORD, Span, valid_ids
from riskwake.formats.spans import ATTENTION, FEEDBACK, LABEL, REVIEW
from riskwake.model.assessment import Assessment
from riskwake.model.base import Name, explain
from riskwake.model.errors import InputError
from riskwake.model.label import Label
from riskwake.model.limits import MAX_NESTING, MAX_STEP_BYTES, MAX_STEPS
from riskwake.model.review import Review
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Step

MAX_ATTEMPTS = 100
_KINDS = (spans.STEP_ID, spans.RUN_RECORD, FEEDBACK, LABEL, REVIEW, ATTENTION)
_NAME: TypeAdapter[str] = TypeAdapter(Name)
_TIME: TypeAdapter[int | None] = TypeAdapter(Annotated[int, Field(ge=0, lt=2**63)] | None)


class Scored(NamedTuple):
    step: Step
    assessment: Assessment
    run: Run
    """As much of the run as a step's span says."""


class Attention(NamedTuple):
    message: str


class Report(NamedTuple):
    run_id: str
    key: str
    """Equal for a resend."""
    sent_ns: int
    says: Scored | Run | Outcome | Label | Review | Attention
    began_ns: int | None = None
    """When its run began, which tells apart runs of one id. Feedback does not say."""

    def superseded(self) -> "Report":
        """For when a later run has its run's id."""
        run_id, says = run_ids.superseded(self.run_id, self.began_ns), self.says
        if isinstance(says, Scored):
            says = says._replace(run=says.run.replace(id=run_id))
        elif isinstance(says, Run):
            says = says.replace(id=run_id)
        return self._replace(run_id=run_id, says=says)


Reading = Report | Observation


def read(span: Span) -> list[Reading]:
    """A span of ours as a report, and any other as an observation. An evaluation is a report."""
    if not valid_ids(span.trace_id, span.id):
        raise InputError("a trace id has 16 bytes and a span id 8, and neither is all zeros")
    if not (0 <= span.started_ns < 2**63 and 0 <= span.ended_ns < 2**63):
        raise InputError("a span's times are nanoseconds since 1970, and must be before 2262")
    ours = spans.RUN_ID in span.attributes and any(key in span.attributes for key in _KINDS)
    try:
        return [_report(span)] if ours else _foreign(span)
    except ValidationError as error:
        raise InputError(f"a span is not valid: {explain(error)}") from None
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RecursionError):
        raise InputError(
            "a span lacks attributes, or they were cut short (OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT)"
        ) from None


def prevails(new: Outcome, old: Outcome | None) -> bool:
    """Later feedback overrules, but an evaluation undoes neither a failure nor feedback."""
    if new.source != "check" or old is None:
        return True
    return old.success and old.source != "feedback"


def _foreign(span: Span) -> list[Reading]:
    if not span.events:
        return [observe(span)]
    evaluations = [event for name, event in span.events if events.is_verdict(name, event)]
    outcomes = [events.outcome_of(each) for each in evaluations]
    judged: list[Reading] = [
        Report(span.trace_id, f"evaluation {span.id} {index}", span.ended_ns, outcome)
        for index, outcome in enumerate(outcomes)
        if outcome
    ]
    if LOG_RECORD in span.attributes and judged:
        return judged
    observed = observe(span)
    if None in outcomes:
        unclear = f"`{events.EVALUATION}` holds a score that is not plainly a pass or a failure"
        observed = observed.replace(unread=(*observed.unread, unclear))
    return [observed, *judged]


def _report(span: Span) -> Report:
    attributes = span.attributes
    run_id = _NAME.validate_python(attributes[spans.RUN_ID])
    began_ns = _TIME.validate_python(attributes.get(spans.RUN_STARTED))
    says: Any
    if spans.STEP_ID in attributes:
        says = _scored(run_id, began_ns, span)
        return Report(run_id, f"step {says.step.id}", span.ended_ns, says, began_ns)
    if spans.RUN_RECORD in attributes:
        says = _checked(Run.model_validate_json(attributes[spans.RUN_RECORD]).replace(id=run_id))
        began_ns = says.started_ns
    elif FEEDBACK in attributes:
        says = Outcome.model_validate_json(attributes[FEEDBACK])
    elif REVIEW in attributes:
        says = Review.model_validate_json(attributes[REVIEW])
    elif LABEL in attributes:
        says = Label.model_validate_json(attributes[LABEL])
    else:
        says = Attention(str(attributes[ATTENTION]))
    return Report(run_id, f"span {span.id}", span.ended_ns, says, began_ns)


def _scored(run_id: str, began_ns: int | None, span: Span) -> Scored:
    attributes = span.attributes
    step = spans.decode_step(attributes, span.started_ns or None, span.ended_ns or None)
    scores = spans.decode_assessment(attributes, step)
    if step.content and len(step.content) > MAX_STEP_BYTES:
        step = step.replace(content=step.content[:MAX_STEP_BYTES])
    if any(call and too_deep(call.arguments) for call in (*step.tool_calls, step.answers)):
        raise InputError(f"a tool's arguments are nested deeper than {MAX_NESTING} levels")
    if not all(0 <= risk <= 1 for risk in (scores.local, scores.risk, scores.run_risk)):
        raise InputError("a step's local, risk and run_risk lie between 0 and 1")
    if not 0 <= scores.index < MAX_STEPS or not all(0 <= p < scores.index for p in scores.parents):
        raise InputError(f"a step's index is below {MAX_STEPS:,}, and above those of its parents")
    run = Run(
        id=run_id,
        app=attributes.get(spans.APP, "default"),
        conversation_id=attributes.get("gen_ai.conversation.id"),
        profile_id=attributes.get(spans.PROFILE_ID),
        started_ns=began_ns or step.started_ns,
    )
    return Scored(step, scores, _checked(run))


def _checked(run: Run) -> Run:
    numbers = [attempt.number for attempt in run.attempts]
    if len(numbers) > MAX_ATTEMPTS or numbers != list(range(len(numbers))):
        raise InputError(f"a run has at most {MAX_ATTEMPTS} attempts, numbered from 0")
    if not 0 <= run.standing < max(1, len(numbers)):
        raise InputError("a run's `standing` is the number of one of its attempts")
    counts = [n for attempt in run.attempts for n in (attempt.steps_run, attempt.tokens)]
    if not all(0 <= (n or 0) < 2**63 for n in (run.started_ns, run.ended_ns, *counts)):
        raise InputError("a run's times and counts are whole numbers from 0 to 2^63")
    if not 0 <= (run.risk or 0) <= 1:
        raise InputError("a run's risk lies between 0 and 1")
    if run.profile_id is not None:
        _NAME.validate_python(run.profile_id)
    return run
