"""The step that a model call makes: what to ask for, and which of the replies to keep."""

import time
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Generic, TypeVar

from riskwake.formats.dialects.logprobs import read_logprobs, signals_from_logprobs
from riskwake.model.step import Edge, Signals, Step
from riskwake.monitor.live.recorder import Recorder
from riskwake.risk.elicit import confidence_request, read_self_report

__all__ = ["ModelCall", "read_logprobs", "signals_from_logprobs"]

Reply = TypeVar("Reply")

_MAX_SENDERS = 8


class ModelCall(Generic[Reply]):
    """An adapter samples while `wants_reply`, passes each reply to `offer`, then calls `choose`.

    `senders` names the author of each parent. `may_elicit` says that the reply is free text that
    nobody sees before we do, and `may_resample` that the call can be repeated unseen. Given
    the `prompt`'s texts, the correction quotes nothing that the app has filtered out of them.
    """

    def __init__(
        self,
        recorder: Recorder,
        agent: str,
        *,
        edges: Sequence[Edge],
        senders: Mapping[str, str] | None = None,
        input: str | None = None,
        model: str | None = None,
        prompt: Iterable[str] | None = None,
        may_elicit: bool = False,
        may_resample: bool = False,
    ) -> None:
        recorder.proceed()
        senders = senders or {}
        self._recorder, self._agent, self._edges, self._senders = recorder, agent, edges, senders
        self._fields = {"input": input, "model": model, "started_ns": time.time_ns()}
        self._candidates = recorder.settings.candidates if may_resample else None
        self._names: list[str] = []
        self._offers: list[tuple[tuple[float, float], Step, Reply]] = []
        self._usage: list[tuple[int | None, int | None]] = []
        self.correction = recorder.correction_for(agent, prompt)
        self.request: str | None = None
        """To go last in the prompt."""
        if may_elicit and "confidence" in recorder.settings.signals:
            self._names = list(dict.fromkeys(senders.values()))[-_MAX_SENDERS:]
            self.request = confidence_request(self._names)

    @property
    def wants_reply(self) -> bool:
        if not self._offers:
            return True
        return (
            self._candidates is not None
            and len(self._offers) < self._candidates.count
            and self._offers[0][0][0] > self._candidates.above
        )

    def offer(self, reply: Reply, text: str, signals: Signals | None, **fields: Any) -> str:
        """Notes a reply, with more `fields` of its Step. Returns the text for the app to see."""
        edges = self._edges
        if self.request:
            text, confidence, acceptance = read_self_report(text, self._names)
            if confidence is not None:
                signals = (signals or Signals()).replace(confidence=confidence)
            edges = [
                edge.replace(acceptance=acceptance.get(self._senders.get(edge.parent, "")))
                for edge in edges
            ]
        draft = self._recorder.draft(
            self._agent, text, edges=edges, signals=signals, **self._fields, **fields
        )
        risk = self._recorder._attempt.preview(draft) if self._candidates else (0.0, 0.0)
        self._offers.append((risk, draft, reply))
        self._usage.append((draft.input_tokens, draft.output_tokens))
        return text

    def choose(self) -> tuple[Step, Reply]:
        """Records the least risky reply, the first on a tie, with the tokens that all used."""
        draft, reply = self._best()
        return self._recorder.record(draft), reply

    def _best(self) -> tuple[Step, Reply]:
        _, draft, reply = min(self._offers, key=itemgetter(0))
        if len(self._usage) > 1:
            given, made = (sum(filter(None, counts)) for counts in zip(*self._usage, strict=True))
            draft = draft.replace(input_tokens=given, output_tokens=made)
        return draft, reply

    def fail(self, error: BaseException) -> Step:
        draft = self._recorder.draft(
            self._agent, str(error), edges=self._edges, error=type(error).__name__, **self._fields
        )
        return self._recorder.record(draft)
