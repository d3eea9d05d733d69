"""One model call, the same for every framework: what to add to the prompt, which reply to keep."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from riskwake.model.step import Edge, Signals, Step
from riskwake.monitor.live.recorder import Recorder
from riskwake.risk.elicit import confidence_request, read_self_report

Reply = TypeVar("Reply")

_MAX_SENDERS = 8
_MAX_TOKENS = 8192
_IMPOSSIBLE = -100.0


class ModelCall(Generic[Reply]):
    """An adapter samples while `wants_reply`, passes each reply to `offer`, then calls `choose`.

    `senders` names the author of each parent. `may_elicit` says that the reply is free text that
    nobody sees before we do, and `may_resample` that the call can be repeated unseen.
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
        may_elicit: bool = False,
        may_resample: bool = False,
    ) -> None:
        recorder.proceed()
        senders = senders or {}
        self._recorder, self._agent, self._edges, self._senders = recorder, agent, edges, senders
        self._fields = {"input": input, "model": model, "started_ns": time.time_ns()}
        self._candidates = recorder.settings.candidates if may_resample else None
        self._names = list(dict.fromkeys(senders.values()))[-_MAX_SENDERS:]
        self._offers: list[tuple[tuple[float, float], Step, Reply]] = []
        self.correction = recorder.correction_for(agent)
        self.request: str | None = None
        """To go last in the prompt."""
        if may_elicit and "confidence" in recorder.settings.signals:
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
        return text

    def choose(self) -> tuple[Step, Reply]:
        """Records the least risky reply, the first on a tie, with the tokens that all used."""
        _, draft, reply = min(self._offers, key=lambda offer: offer[0])
        if len(self._offers) > 1:
            draft = draft.replace(
                input_tokens=sum(step.input_tokens or 0 for _, step, _ in self._offers),
                output_tokens=sum(step.output_tokens or 0 for _, step, _ in self._offers),
            )
        return self._recorder.record(draft), reply

    def fail(self, error: BaseException) -> Step:
        draft = self._recorder.draft(
            self._agent, str(error), edges=self._edges, error=type(error).__name__, **self._fields
        )
        return self._recorder.record(draft)


def signals_from_logprobs(content: Sequence[Mapping[str, Any]] | None) -> Signals | None:
    """From the OpenAI form: for each token its `token`, `logprob` and any `top_logprobs`."""
    tokens = [token for token in content or () if token.get("logprob") is not None]
    if not tokens:
        return None
    logprobs = [_usable(token["logprob"]) for token in tokens]
    kept = tokens[:_MAX_TOKENS]
    tops = [tuple(_usable(t["logprob"]) for t in token.get("top_logprobs") or ()) for token in kept]
    return Signals(
        mean_logprob=sum(logprobs) / len(logprobs),
        min_logprob=min(logprobs),
        n_tokens=len(logprobs),
        tokens=tuple(str(token.get("token", "")) for token in kept),
        token_logprobs=tuple(logprobs[:_MAX_TOKENS]),
        top_logprobs=tuple(tops) if any(tops) else None,
    )


def _usable(logprob: float) -> float:
    # Providers write -9999 or -inf for a token outside their top list.
    return _IMPOSSIBLE if math.isnan(logprob) else min(0.0, max(_IMPOSSIBLE, logprob))
