"""The requests that one model call becomes, the same for every framework, sync or async.

    for sample in sampling:
        with sample:
            sample.reply = send(sample.prompt, ...)
    return sampling.reply

There is one request, unless the provider refuses what we added or `candidates` wants more.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import TracebackType
from typing import Any, Generic

from riskwake.model.step import Edge, Signals, Step
from riskwake.monitor.live.recorder import Recorder
from riskwake.replay import provider_errors, provider_tools
from riskwake.replay.chat_request import ChatRequest, Message, Reading, Removals, Reply
from riskwake.replay.model_call import ModelCall
from riskwake.replay.notes import Notes
from riskwake.replay.prompts import spec_of, with_prompt_facts
from riskwake.replay.tool_call import declaration
from riskwake.risk.elicit import mentions_tags
from riskwake.util.faults import warn_once
from riskwake.util.http_errors import http_status

_KEPT_CONVERSATION = "the provider keeps this conversation, and would keep a withdrawn reply in it"
_ERROR_PROBE = 200
_SIGNED = "its signed thinking blocks would be void once the request was out of the prompt"


def only_observes(recorder: Recorder) -> bool:
    """Then no model call is changed or made again, so what the provider allows does not matter."""
    return not (recorder.recovers or recorder.settings.signals or recorder.settings.candidates)


class Sample(Generic[Message, Reply]):
    """One request to make. Leaving the `with` block swallows an error if another is to follow."""

    def __init__(
        self,
        sampling: "Sampling[Message, Reply]",
        prompt: Sequence[Message],
        *,
        instructions: str | None,
        removals: Removals,
        fresh: bool,
    ) -> None:
        self._sampling = sampling
        self.prompt = prompt
        self.instructions = instructions
        """To add where the provider's stored history will not keep it."""
        self.logprobs = removals.logprobs
        """Add the flag that asks for them."""
        self.fresh = fresh
        """No cache of replies may answer."""
        self.removals = removals
        """For the chunks of a stream. The whole reply is cleaned for you."""
        self.reply: Reply | None = None
        """To be set. Of a stream, all that has come so far."""
        self.seen = False
        """To be set once a chunk of a stream has been passed on."""

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        return self._sampling._ended(self, error)


class Sampling(Generic[Message, Reply]):
    """Build it inside `recorder.observing()`. Raises AttemptEnded if the call must not be made.

    Args:
        edges: None for a call that makes no step of its own.
        senders, input: As for `ModelCall`.
        is_news: Whether an error that ends the call has no step yet.
        on_step: Receives the call's step once it is recorded, and its reply if it has one.
    """

    def __init__(
        self,
        recorder: Recorder,
        agent: str,
        chat: ChatRequest[Message, Reply],
        *,
        edges: Sequence[Edge] | None,
        senders: Mapping[str, str] | None = None,
        input: str | None = None,
        is_news: Callable[[Exception], bool],
        on_step: Callable[[Step, Reply | None], object],
    ) -> None:
        self._recorder, self._agent, self.chat = recorder, agent, chat
        self._is_news, self._on_step, self._makes_step = is_news, on_step, edges is not None
        recorder.describe(agent, lambda: spec_of(chat, recorder.steps))
        self._repeatable = self._admit_effects(chat)
        signals = [s for s in recorder.settings.signals if self._makes_step or s == "logprobs"]
        self._expected: list[str] = [signal for signal in signals if self._can_give(signal)]
        self._call: ModelCall[tuple[Reply, Reading]] = ModelCall(
            recorder,
            agent,
            edges=edges or (),
            senders=senders,
            input=input,
            model=chat.model,
            prompt=chat.texts(),
            may_elicit="confidence" in self._expected,
            may_resample=self._repeatable and self._makes_step and not chat.streamed,
        )
        correction, request = self._call.correction, self._call.request
        self._added = [s for s in self._expected if s != "logprobs" or chat.takes_logprobs_flag]
        self._added += ["correction"] if correction else []
        self._notes: Notes[Message] | None = None
        if correction or request:
            self._notes = Notes(recorder, agent, chat, correction, request)
        self._refusal: tuple[str, str] | None = None
        self._replies: list[Reply] = []
        self._done = False

    @property
    def reply(self) -> Reply:
        """What the app is to get, once the loop has ended."""
        return self._replies[0]

    def __iter__(self) -> Iterator[Sample[Message, Reply]]:
        while not self._done:
            notes = self._notes
            yield Sample(
                self,
                notes.prompt if notes else self.chat.prompt,
                instructions=notes.instructions if notes else None,
                removals=self._removals,
                fresh=bool(self._replies) or self._recorder._attempt.redoes(self._agent),
            )

    def delegates_to(self, inner: ChatRequest[Any, Any]) -> None:
        """The model calls another, whose options say what the provider may do."""
        if not self._admit_effects(inner):
            self._repeatable = False
            self._call._candidates = None

    @property
    def _removals(self) -> Removals:
        added = self._added
        return Removals("confidence" in added, self._notes is not None, "logprobs" in added)

    def _admit_effects(self, chat: ChatRequest[Any, Any]) -> bool:
        """Tells the ledger what the provider may do. Returns whether it may do so twice."""
        if only_observes(self._recorder):
            return False
        effects = provider_tools.effects_of(chat)
        for name in effects:
            chat.admit(name)
        if provider_tools.has_conversation(chat):
            self._recorder.unsound = _KEPT_CONVERSATION
            return False
        return all(declaration(self._recorder, name) == "repeat" for name in effects)

    def _can_give(self, signal: str) -> bool:
        chat = self.chat
        if signal == "logprobs" and not chat.takes_logprobs_flag:
            return True  # nothing is added, and the reply will tell
        if not self._repeatable:
            reason: str | None = "the call has effects at the provider, and could not be repeated"
        else:
            reason = _against_confidence(chat) if signal == "confidence" else None
        if reason := reason or provider_errors.known_refusal(chat, signal):
            self._report(signal, reason)
        return reason is None

    def _ended(self, sample: Sample[Message, Reply], error: BaseException | None) -> bool:
        """Takes a request's reply, its error, or both for a stream that was cut short."""
        self._done = True  # also after a fault of ours, which leaves the app the first reply
        had_reply = bool(self._replies)
        with self._recorder.observing():
            if not isinstance(error, Exception):
                if sample.reply is not None:
                    self._received(sample.reply, whole=error is None)
            elif had_reply:  # a further candidate was our idea, and must not fail the app
                self._choose()
            elif not sample.seen and self._may_retry(error):
                status = http_status(error)
                cause = type(error).__name__ + (f" {status}" if status else "")
                blamed = provider_errors.blame(error, self._added)
                self._retry(self._added, f"a call failed with it ({cause})", blamed)
            elif self._makes_step and self._is_news(error):
                self._on_step(self._call.fail(error), None)
        return isinstance(error, Exception) and (had_reply or not self._done)

    def _may_retry(self, error: Exception) -> bool:
        if not (self._added and self._repeatable) or self._failed_the_first_attempt(error):
            return False
        if self.chat.streamed:  # tokens may have been seen, unless it was turned down at once
            return provider_errors.is_bad_request(error)
        return provider_errors.may_be_ours(error)

    def _failed_the_first_attempt(self, error: Exception) -> bool:
        """Then it comes without a correction too."""
        live = self._recorder._run
        outcome = live.run.attempts[0].outcome if live else None
        told = f"{type(error).__name__}: {error}"[:_ERROR_PROBE]
        return outcome is not None and told in (outcome.reason or "")

    def _retry(self, dropped: Sequence[str], reason: str, blamed: str | None) -> None:
        """Makes the call again without these. If that works, `blamed` is not asked for again."""
        for what in dropped:
            self._report(what, reason)
        self._added = [what for what in self._added if what not in dropped]
        self._expected = [what for what in self._expected if what not in dropped]
        self._refusal = (blamed, reason) if blamed else None
        self._notes = self._call.request = None
        self._done = False

    def _received(self, reply: Reply, *, whole: bool) -> None:
        chat, is_first = self.chat, not self._replies
        self._replies.append(reply)
        reading = chat.read(reply)
        if self._refusal:
            provider_errors.remember_refusal(chat, *self._refusal)
        if is_first and reading.thinking and self._call.request and not self._call.correction:
            # The app's reply, whole, is worth more than a signal.
            self._replies.clear()
            self._call._usage.append((reading.input_tokens, reading.output_tokens))
            self._retry(["confidence"], _SIGNED, "confidence")
            return
        cleaned = chat.cleaned(reply, self._removals) if self._added else reply
        self._replies[-1] = cleaned
        self._call.offer(
            (cleaned, reading), reading.content, reading.signals, **reading.step_fields()
        )
        if whole and self._call.wants_reply:
            self._done = False
        else:
            self._choose(whole=whole)

    def _choose(self, *, whole: bool = True) -> None:
        draft, (reply, reading) = self._call._best()
        self._replies[0] = reply
        if self._notes:
            self._notes.answered(reading)
        if self._expected and whole and draft.content and not (draft.tool_calls or draft.error):
            signals = draft.signals or Signals()
            given = {"logprobs": signals.n_tokens, "confidence": signals.confidence}
            for signal in self._expected:
                if given[signal] is None:
                    self._report(signal, "its reply had none")
        if self._makes_step:
            draft = with_prompt_facts(draft, self.chat, self._recorder.steps)
            self._on_step(self._recorder.record(draft), reply)

    def _report(self, what: str, reason: str) -> None:
        """The reason must hold no text of the app's, since it is logged."""
        self._recorder._attempt.not_delivered(self._agent, what, reason)
        lack = "did not get the correction" if what == "correction" else f"gives no {what}"
        warn_once(f"{self.chat.model} {lack}: {reason}")


def _against_confidence(chat: ChatRequest[Any, Any]) -> str | None:
    if chat.streamed:
        return "a streamed reply is seen before the tag could be taken out"
    if not chat.is_free_text:
        return "the reply must have a fixed form"
    if chat.thinks:
        return _SIGNED
    if provider_tools.is_chained(chat):
        return "the provider would keep the tag in the conversation"
    if any(mentions_tags(chat.text(message)) for message in (*chat.prompt[:1], *chat.prompt[-1:])):
        return "the app's own prompt uses the same tag"
    return None
