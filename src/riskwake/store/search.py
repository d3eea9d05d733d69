"""The words by which a run is found."""

from riskwake.model.review import Review
from riskwake.model.run import Run

_ID_CHARACTERS, _TASK_CHARACTERS, _REASON_CHARACTERS = 80, 300, 500
_MAX_BYTES = 2100  # an entry of a PostgreSQL index must fit in a third of a page


def split(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace("\0", " ").casefold().split()))


def words_of(run: Run, review: Review | None) -> str:
    """`run` has its feedback applied."""
    texts = [(name or "")[:_ID_CHARACTERS] for name in (run.id, run.task_id, run.conversation_id)]
    texts.append((run.task or "")[:_TASK_CHARACTERS])
    outcomes = filter(None, [run.outcome, *(attempt.outcome for attempt in run.attempts)])
    reviews = list(filter(None, [review, *(attempt.review for attempt in run.attempts)]))
    reasons = [outcome.reason for outcome in outcomes]
    reasons += [text for each in reviews for text in (each.kind, each.reason)]
    reasons += [attempt.rollback.reason for attempt in run.attempts if attempt.rollback]
    reasons += [each.advice for each in reviews]
    texts += [reason[:_REASON_CHARACTERS] for reason in reasons if reason]
    return " ".join(split(" ".join(texts))).encode()[:_MAX_BYTES].decode(errors="ignore")
