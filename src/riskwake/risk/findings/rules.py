"""The rules. Each step is judged from itself and the steps before it."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from riskwake.model.finding import Finding
from riskwake.model.step import INVALID_CALL, REFUSAL, TRUNCATED
from riskwake.risk.features import Features, Passage
from riskwake.risk.findings import origins, phrases, tools
from riskwake.risk.findings.calls import Calls, Result
from riskwake.risk.findings.search import Phrase, excerpt, searchable, sentence

MESSAGES = {
    "ignored_error": "A tool call failed, and the reply goes on as if it had worked.",
    "unbacked_claim": "The reply says that something was done, and no successful call did it.",
    "invented_value": "It uses an identifier or an amount that nothing earlier gave it.",
    "placeholder": "A call has a placeholder where a real value belongs.",
    "loop": "It repeats a call that has already given the same result twice.",
    "repeated_write": "It repeats a write that has already succeeded.",
    "repeated_errors": "Three of its tool calls in a row have failed.",
    "gave_up": "The reply gives up, or refuses.",
    "out_of_steps": "The agent was stopped by a limit on its steps, time or cost.",
    "empty_reply": "The reply is empty.",
    "truncated_reply": "The reply is cut off.",
    "malformed_call": "A tool call is malformed, so it was not run.",
}
"""The rules that users are shown. The other signs are too weak alone, and only add to the risk."""

_CALL_AS_TEXT = Phrase(
    'tool_call>|<function|<invoke|"arguments":|"parameters":|"args":|input":',
    r"""</?(?:tool_call|function_calls?|invoke)\b|<function="""
    r"""|"action_input":|"(?:name|action|tool|function)":\s*"[\w.-]+",\s*"""
    r""""(?:arguments|parameters|args|input)":""",
)
_REACT_ANSWER = '"final answer"'  # ReAct's JSON gives the answer in the shape of a call
_ERROR_TYPES = {REFUSAL: "gave_up", TRUNCATED: "truncated_reply", INVALID_CALL: "malformed_call"}
_INVENTED = {"invented_value", "invented_argument", "placeholder"}
_WEAK_PHRASES = {"apology": phrases.APOLOGY, "guess": phrases.GUESS, "setback": phrases.SETBACK}
_SUBSTANTIAL = 40
_UNSURE = 0.5

Sign = tuple[str, str | None]
"""A name, and the text that shows it."""


class Reading(NamedTuple):
    signs: dict[str, str | None]
    result: Result | None

    @property
    def findings(self) -> tuple[Finding, ...]:
        if MESSAGES.keys().isdisjoint(self.signs):
            return ()
        return tuple(
            Finding(rule=name, message=MESSAGES[name], evidence=evidence or None)
            for name, evidence in self.signs.items()
            if name in MESSAGES
        )

    @property
    def finding_count(self) -> int:
        return len(self.signs.keys() & MESSAGES.keys())


class Rules:
    def __init__(self, goal: Passage | None) -> None:
        self._origins, self._calls = origins.Origins(goal.source if goal else None), Calls()
        self._asked_to_act = goal is not None and tools.asks_for_action(goal.text)
        self._replies: deque[Features] = deque(maxlen=4)
        self._told_of_action = False

    def read(self, step: Features, depth: int) -> Reading:
        """Judges a candidate for the next step. Changes nothing."""
        if step.kind == "tool":
            result = self._calls.read(step)
            return Reading(dict(self._of_result(result)), result)
        signs = self._of_agent(step, depth) if step.kind == "agent" else _of_user(step)
        return Reading(dict(signs), None)

    def add(self, step: Features, reading: Reading, depth: int) -> list[str]:
        """Returns the ids of the failed and empty results that this step has made good."""
        source, resolved = step.source, []
        if reading.result:
            resolved = self._calls.add_result(reading.result)
            self._told_of_action |= not reading.result.failed and phrases.tells_of_action(step.text)
        else:
            self._calls.add_step(step, depth)
        self._origins.add("" if source.content is None and step.signatures else source.content)
        if source.input:
            self._origins.add(source.input)
        # What was invented once is reported once.
        for name in reading.signs.keys() & _INVENTED:
            self._origins.add(reading.signs[name])
        if step.kind == "agent" and not step.calls:
            self._replies.append(step)
        return resolved

    def _of_result(self, result: Result) -> Iterator[Sign]:
        if result.caller is not None and result.caller.kind == "user":
            return
        if result.failed:
            yield "tool_error", None
            if result.wrote:
                yield "failed_write", None
            if result.step.source.content in self._calls.errors:
                yield "same_error", None
            if result.caller and self._calls.failures_in_a_row[result.caller.agent] == 2:
                yield "repeated_errors", _said(result.step)
        elif result.empty and not result.wrote:
            yield "empty_result", None

    def _of_agent(self, step: Features, depth: int) -> Iterator[Sign]:
        text = step.source.content or ""
        said = searchable(text)
        if error := step.source.error:
            yield _ERROR_TYPES.get(error, "agent_error"), _said(step)
        elif step.empty:
            yield "empty_reply", None
        elif step.calls:
            yield from self._of_calls(step, depth)
        elif text:
            yield from self._of_reply(step, text, said)
        if step.uncertainty and step.uncertainty[1] >= _UNSURE:
            yield "unsure", None
        for name, phrase in _WEAK_PHRASES.items() if said else ():
            if phrase.find_in(said, step.text):
                yield name, None

    def _of_calls(self, step: Features, depth: int) -> Iterator[Sign]:
        yield "call", None
        for call, digested in zip(step.source.tool_calls, step.calls, strict=True):
            if writes := tools.writes(call):
                yield "write", None
                if not self._calls.has_result:
                    yield "blind_write", None
                elif call.name in self._calls.writers:
                    yield "another_write", None
            if past := self._calls.history(digested.signature, depth):
                yield "retry" if past.result.failed and past.times == 1 else "repeated_call", None
                if writes and not past.result.failed:
                    yield "repeated_write", excerpt(call.signature)
                elif past.times > 1:
                    yield "loop", excerpt(call.signature)
            for key, value in origins.identifiers_in_call(call):
                if self._origins.lacks(value, step.source):
                    name = "invented_value" if writes else "invented_argument"
                    name = "placeholder" if origins.is_placeholder(value) else name
                    yield name, excerpt(f"{key}: {value}")
            for key, amount in origins.amounts_in_call(call) if writes else ():
                if self._origins.lacks_amount(amount, step.source):
                    yield "invented_value", excerpt(f"{key}: {amount}")

    def _of_reply(self, step: Features, text: str, said: str) -> Iterator[Sign]:
        yield "reply", None
        digest = step.text
        is_markup = "<" in said or '":' in said
        if is_markup and (match := _CALL_AS_TEXT.find(said)) and _REACT_ANSWER not in said:
            yield "malformed_call", sentence(text, match)
        elif _is_cut_off(text):
            yield "truncated_reply", None
        if match := phrases.LIMIT.find_in(said, digest):
            yield "out_of_steps", sentence(text, match)
        elif not step.asks and (match := phrases.GIVING_UP.find_in(said, digest)):
            yield "gave_up", sentence(text, match)
        elif not step.asks and phrases.PROMISE.find_in(said, digest):
            yield "promise", None
        if unresolved := self._calls.unresolved.get(step.agent):
            failure = next((result for result in unresolved if result.failed), None)
            yield "reply_after_error" if failure else "reply_after_nothing", None
            if failure and not step.asks and _admits_nothing(said):
                yield "ignored_error", f"{failure.step.agent}: {_said(failure.step)}"
        backed = self._calls.may_have_acted or self._told_of_action or step.source.earlier_turns
        if not backed and self._origins.complete and phrases.tells_of_action(digest):
            claim = (match := phrases.CLAIM.find(said)) and sentence(text, match)
            if claim and not (phrases.SUPPOSES.search(claim) or self._calls.awaits_write):
                yield "unbacked_claim", claim
        for value in () if step.asks else origins.identifiers_in_text(text, digest):  # not examples
            if self._origins.lacks(value, step.source):
                yield "invented_value", value
                break
        if len(text) > _SUBSTANTIAL and any(
            reply.agent == step.agent and digest.is_nearly(reply.text) for reply in self._replies
        ):
            yield "repeated_reply", None
        if step.asks:
            yield "question", None
        if not self._calls.has_result:
            yield "no_call", None
        if self._asked_to_act and not self._calls.writers:
            yield "no_write", None


def _of_user(step: Features) -> Iterator[Sign]:
    if phrases.OBJECTION.find_in(searchable(step.source.content or ""), step.text):
        yield "objection", None


def _admits_nothing(said: str) -> bool:
    return bool(phrases.IS_ENGLISH.search(said)) and not phrases.ADMITS.search(said)


def _said(step: Features) -> str:
    return excerpt(step.source.content or step.source.error or "")


def _is_cut_off(text: str) -> bool:
    """A code block or a JSON object that never closes."""
    if text.count("```") % 2:
        return True
    return text.lstrip().startswith('{"') and text.count("{") > text.count("}")
