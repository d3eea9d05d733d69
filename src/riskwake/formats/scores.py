"""A file of scores, joined to runs by their ids as outcomes."""

import operator
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riskwake.formats import tables
from riskwake.formats.dialects import values
from riskwake.formats.dialects.values import first, items, mapping
from riskwake.formats.documents import Document, Reader
from riskwake.formats.entries import whole
from riskwake.formats.streams import errors_at, open_bytes
from riskwake.formats.tables import plain_name
from riskwake.model.errors import InputError
from riskwake.model.run import Outcome, Run

_RUN_IDS = ("traceid", "contexttraceid", "runid", "spanid", "contextspanid", "instanceid")
_THREAD_IDS = ("threadid", "conversationid", "sessionid")
# In a long table each row has one score, under its name.
_NAMES = ("key", "annotationname", "scorename", "metric", "name")
_VALUES = ("score", "resultscore", "value", "stringvalue", "label", "resultlabel")
_REASONS = ("comment", "reason", "explanation", "resultexplanation")
_BY_SIZE = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]]
_COMPARISONS = {**_BY_SIZE, "=": operator.eq, "==": operator.eq, "!=": operator.ne}
_RULE = re.compile(r"\s*(.+?)\s*(<=|>=|!=|==|<|>|=)\s*(.+?)\s*")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True)
class Rule:
    """When a score counts as a failure, as in `correctness < 0.5`."""

    name: str
    comparison: str
    limit: float | str

    @classmethod
    def parse(cls, text: str) -> "Rule":
        if not (found := _RULE.fullmatch(text)) or (limit := _value(found[3].strip("'\""))) is None:
            raise InputError(
                f'--failed-if {text!r} should be like "correctness < 0.5" or "label = bad"'
            )
        if found[2] in _BY_SIZE and isinstance(limit, str):
            raise InputError(f"--failed-if {text!r} compares by size with what is no number")
        return cls(found[1], found[2], limit)

    def judge(self, row: Mapping[str, Any]) -> Outcome | None:
        """None if the row does not have this score."""
        cells = [row.get(name := plain_name(self.name))]
        if plain_name(str(first(row, *_NAMES))) == name:
            cells = [row.get(column) for column in _VALUES]
        # Langfuse lists all the scores of one name in a cell.
        listed = (each for cell in cells for each in items(values.payload(cell)))
        if not (given := [value for value in map(_value, listed) if value is not None]):
            return None
        if not (usable := [value for value in given if isinstance(value, type(self.limit))]):
            wanted = "a word" if isinstance(self.limit, str) else "a number, as in 0.5"
            raise InputError(f"{self.name} is {given[0]!r}, and --failed-if needs {wanted}")
        compare = _COMPARISONS[self.comparison]
        value = max(usable, key=lambda each: compare(each, self.limit))
        failed = compare(value, self.limit)
        score = next((each for each in (value, *given) if isinstance(each, float)), None)
        shown = value if isinstance(value, str) else f"{value:g}"
        reason = values.text(first(row, *_REASONS)) or f"{self.name} is {shown}"
        return Outcome(success=not failed, source="file", reason=reason[:2000], score=score)


class Scores:
    """A run fails if any of its rows does. Its own rows come before its thread's."""

    def __init__(self, path: Path, rules: Sequence[Rule]) -> None:
        self._outcomes: list[Outcome] = []
        self._by_run: defaultdict[str, list[int]] = defaultdict(list)
        self._by_thread: defaultdict[str, list[int]] = defaultdict(list)
        self._matched: set[int] = set()
        self.runs: Counter[bool] = Counter()
        """How many runs were given a success, and how many a failure."""
        self._read(path, rules or [Rule("success", "=", 0.0)], chosen=bool(rules))

    @property
    def rows(self) -> int:
        return len(self._outcomes)

    @property
    def matched(self) -> int:
        return len(self._matched)

    def unmatched_id(self) -> str | None:
        listed = (*self._by_run.items(), *self._by_thread.items())
        return next((name for name, rows in listed if not self._matched.issuperset(rows)), None)

    def outcome_of(self, run: Run, step_ids: Iterable[str] = ()) -> Outcome | None:
        span_ids = (name for name in step_ids if len(name) == 16)
        names = (run.id, *run.external_ids, *span_ids)
        own = sorted({row for name in names for row in self._by_run.get(_key(name), ())})
        shared = self._by_thread.get(_key(run.conversation_id), [])
        self._matched.update(own, shared)
        if not (outcomes := [self._outcomes[row] for row in own or shared]):
            return None
        outcome = min(outcomes, key=lambda each: each.success)
        self.runs[outcome.success] += 1
        return outcome

    def _read(self, path: Path, rules: Sequence[Rule], *, chosen: bool) -> None:
        seen: dict[str, None] = {}
        unused = set(rules)
        for place, record, _ in _documents(path):
            for given in _rows(record):
                row = {
                    plain_name(key): cell for key, cell in given.items() if cell not in (None, "")
                }
                is_long = first(row, *_NAMES) is not None and first(row, *_VALUES) is not None
                if len(seen) < 20:
                    seen |= dict.fromkeys([str(first(row, *_NAMES))] if is_long else given)
                with errors_at(place):
                    judged = {rule: outcome for rule in rules if (outcome := rule.judge(row))}
                    if judged:
                        self._add(
                            row,
                            min(judged.values(), key=lambda each: each.success),
                            is_long=is_long,
                        )
                unused -= judged.keys()
        if unused:
            has = ", ".join(repr(name[:40]) for name in list(seen)[:20]) or "no rows"
            lack = f"no row has the score {next(iter(unused)).name!r}"
            advice = 'say what counts as a failure, as in --failed-if "correctness < 0.5"'
            raise InputError(f"{path}: {lack if chosen else advice}; it has {has}")

    def _add(self, row: Mapping[str, Any], outcome: Outcome, *, is_long: bool) -> None:
        # A score's own `id` means nothing here, and LangSmith's `session_id` is a project.
        own = [row[name] for name in _RUN_IDS if name in row]
        own = own or (
            [row["id"]] if "id" in row and not (is_long and first(row, *_THREAD_IDS)) else []
        )
        if not own and first(row, *_THREAD_IDS) is None:
            raise InputError("has no `run_id`, `trace_id` or `thread_id`")
        for name in own:
            self._by_run[_key(name)].append(self.rows)
        if not own:
            self._by_thread[_key(first(row, *_THREAD_IDS))].append(self.rows)
        self._outcomes.append(outcome)


def _documents(path: Path) -> Iterator[Document]:
    with open_bytes(path) as stream:
        reader, ids = Reader(stream, str(path)), {"id", *_RUN_IDS, *_THREAD_IDS}
        found = (
            iter(reader) if reader.is_json() else tables.rows(reader, lambda n: bool(ids & {*n}))
        )
        if found is None:
            raise InputError(
                f"{path}: needs a header with `run_id`, `trace_id` or `thread_id`, and a score"
            )
        yield from found


def _rows(record: Any) -> Iterator[Mapping[str, Any]]:
    """An export may hold its own scores."""
    fields = mapping(mapping(record).get("trace") or mapping(record).get("info") or record)
    ids = {key: value for key, value in fields.items() if plain_name(key) in _RUN_IDS}
    if isinstance(listed := first(fields, "data", "scores", "assessments"), list):
        known = ids or {"trace_id": fields.get("id")}
        for each in listed:
            yield from _rows(known | {k: v for k, v in mapping(each).items() if v is not None})
    elif "feedback_stats" in fields:
        for name, stats in mapping(values.payload(fields["feedback_stats"])).items():
            yield {
                "run_id": fields.get("id"),
                **ids,
                "key": name,
                "score": mapping(stats).get("avg"),
            }
    else:
        yield {**fields, **mapping(first(fields, "result", "feedback", "scores"))}


def _value(cell: Any) -> float | str | None:
    if isinstance(cell, int | float):
        return values.number(cell)
    word = (values.text(cell) or "").strip().casefold()
    if word in _MISSING:
        return None
    number = values.number(word)
    return _FLAGS.get(word, word) if number is None else number


def _key(name: Any) -> str:
    """A UUID is its trace id with dashes."""
    text = "" if name is None else unicodedata.normalize("NFC", str(whole(name)).strip())
    digits = text.lower().removeprefix("0x").removeprefix("tr-").replace("-", "")
    return digits if re.fullmatch(r"[0-9a-f]{16}|[0-9a-f]{32}", digits) else text
