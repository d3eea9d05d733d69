"""All that the engine needs of a step. Its text is digested here, once."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from riskwake.model.base import encodable
from riskwake.model.risk_profile import RiskProfile, Signal
from riskwake.model.step import Edge, Kind, Step, ToolCall
from riskwake.risk import cues, lexicon, signals
from riskwake.risk.arrays import Floats
from riskwake.risk.text import Digest, Hashes, hashed, tokenise, values_in
from riskwake.risk.tokens import Hesitation, hesitation

_CONCLUSION_CHARACTERS = 60
_ENCODER = json.JSONEncoder(sort_keys=True, ensure_ascii=False)


class Call:
    def __init__(self, call: ToolCall) -> None:
        self.name, self.text = call.name, _call_text(call)
        self.writes = lexicon.may_write(call.name)
        self.signature: bytes | None = None
        """None where the arguments are unknown, which cannot show that a call is a repeat."""
        if call.arguments is not None:
            self.signature = hashlib.blake2b(self.text.encode(), digest_size=8).digest()

    @cached_property
    def values(self) -> tuple[int, ...]:
        return values_in(self.text[len(self.name) :])


class Passage(NamedTuple):
    """A step's text or the task's, ready to be compared."""

    text: Digest
    embedding: Floats | None = None
    """Of unit length, from the profile's encoder."""
    source: str | None = None
    """Kept for the task alone."""


@dataclass(eq=False)
class Features:
    source: Step
    id: str
    order: int
    agent: str
    kind: Kind
    edges: tuple[Edge, ...]
    carried: float
    uncertainty: tuple[Signal, float] | None
    entropy: float
    hesitation: Hesitation
    error: bool
    empty: bool
    calls: tuple[Call, ...]
    signatures: frozenset[bytes]
    passage: Passage
    """The message with its calls."""
    text: Digest
    """The passage's."""
    given: tuple[int, ...]
    """The values in what the step was asked."""
    asks: bool
    inputs: frozenset[str]
    """What was recorded of the step: its text, which signal, which model."""

    @cached_property
    def conclusion(self) -> frozenset[int]:
        """The message's closing tokens."""
        closing = (self.source.content or "")[-_CONCLUSION_CHARACTERS:]
        return frozenset(map(hashed, tokenise(closing)[-3:]))

    @property
    def speech(self) -> Hashes:
        """The terms of what an agent or a user said. A tool's result is data, and has none."""
        return self.text.terms[:0] if self.kind == "tool" else self.text.terms


def full_text(step: Step) -> str:
    return _joined(step, map(_call_text, step.tool_calls))


def _joined(step: Step, calls: Iterable[str]) -> str:
    return " ".join([step.content or "", *calls]).strip()


def _call_text(call: ToolCall) -> str:
    if call.arguments is None:
        return call.name
    arguments = _ENCODER.encode(call.arguments)
    return f"{call.name} {encodable(arguments)}"


def extract(step: Step, profile: RiskProfile, embedding: Floats | None = None) -> Features:
    uncertainty = signals.uncertainty(step.signals, profile.signal)
    calls = tuple(map(Call, step.tool_calls))
    signatures = frozenset([call.signature for call in calls if call.signature is not None])
    content = step.content or ""
    text = Digest(_joined(step, [call.text for call in calls]) if calls else content.strip())
    has_text = step.content is not None or bool(signatures)
    return Features(
        source=step,
        id=step.id,
        order=step.order,
        agent=step.agent,
        kind=step.kind,
        edges=step.edges,
        carried=step.carried,
        uncertainty=uncertainty,
        entropy=signals.predictive_entropy(step.signals),
        hesitation=hesitation(step),
        error=cues.is_error(step),
        empty=cues.is_empty(step),
        calls=calls,
        signatures=signatures,
        passage=Passage(text, embedding),
        text=text,
        given=values_in(step.input) if step.input else (),
        asks="?" in content,
        inputs=_inputs(has_text, uncertainty and uncertainty[0], step.model),
    )


@lru_cache(256)
def _inputs(has_text: bool, signal: Signal | None, model: str | None) -> frozenset[str]:
    names = (has_text and "text", signal and f"signal:{signal}", model and f"model:{model}")
    return frozenset(name for name in names if name)


def reuse(sender: Features, receiver: Features) -> float:
    """Acceptance, estimated: how much of the sender's message the receiver took up."""
    sent, received = sender.text, receiver.text
    shares = [sent.share_in(received.words)] if sent.words else []
    if sent.values:
        taken = set(received.values).intersection(sent.values)
        # A message's last value is most often its result, and one reused result is full reliance.
        shares.append(1.0 if sent.values[-1] in taken else len(taken) / len(sent.values))
    known = "text" in sender.inputs and "text" in receiver.inputs
    return max(shares) if shares and known else 1.0
