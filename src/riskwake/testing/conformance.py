"""What every adapter must do, as tests for pytest to collect from a subclass."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from riskwake.model.errors import RecoveryFailed
from riskwake.model.events import AttentionNeeded, Event
from riskwake.model.report import Report
from riskwake.model.run import Failed
from riskwake.monitor.api import flush, watch
from riskwake.monitor.context import capture
from riskwake.recover.settings import Recovery, Undo
from riskwake.testing.helpers import fail_first, roll_back_to, strict
from riskwake.testing.roles import REASON, Cast, Role


class _Stopped(BaseException):
    """Stands for a cancellation, in sync and async apps alike."""


class Conformance:
    """Subclass it as `TestMyAdapter`, and implement `build`."""

    def build(
        self, roles: Sequence[Role], watch: Callable[[Any], Any]
    ) -> Callable[[str], Sequence[str]]:
        """Makes an app of your framework in which each role takes one turn, in order.

        Each prompt holds the conversation so far, which goes on from one call to the next. Pass
        the app through `watch`. Return a function that calls it with a task, and gives the
        agents' replies in that call.
        """
        raise NotImplementedError

    def setup_method(self) -> None:
        self._cast, self._folder = Cast(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._events: list[Event] = []

    def teardown_method(self) -> None:
        flush()
        self._folder.cleanup()

    def test_observing_records_each_message_with_its_edges_and_signals(self) -> None:
        cast = self._cast
        said, report = self._app([cast.sure("a"), cast.faulty("b"), cast.sure("c")])()
        _expect(said, ["a is fine", "wrong", "c is fine"])
        _expect((cast.asked, report.status, report.outcome), ("a b c", "ended", None))
        a, b, c = (step for step in report.steps if step.kind == "agent")
        _expect([report.messages[step.index].content for step in (a, b, c)], said)
        _expect([a.agent, b.agent, c.agent], ["a", "b", "c"])
        _expect((a.index in b.parents, b.index in c.parents), (True, True), "edges")
        _expect(a.risk < 0.1 < b.local and c.local < 0.1 < c.risk, True, "risk passes downstream")

    def test_observing_records_a_tools_call_and_result(self) -> None:
        _, report = self._app([self._cast.sure("a"), self._cast.sure("b", pays=True)])()
        (step,) = (step for step in report.messages if step.kind == "tool")
        _expect((step.agent, step.content, bool(step.edges)), ("pay", "receipt 1", True))
        _expect(step.answers and step.answers.arguments, {"text": "a is fine"})

    def test_a_failed_check_is_repaired_from_the_suspect_step(self) -> None:
        cast = self._cast
        app = self._app([cast.sure("a"), cast.faulty("b"), cast.sure("c")], Recovery())
        said, report = app()
        _expect(said, ["a is fine", "right", "c is fine"])
        _expect((cast.asked, report.recovered), ("a b c b c", True))
        _expect([step.content for step in report.messages if step.kind == "agent"], said)
        _expect([name for name, prompt in cast.prompts if REASON in prompt], ["b"], "corrected")
        _expect(report.attempts[1].corrected, ("b",))

    def test_neither_the_correction_nor_the_withdrawn_reply_is_remembered(self) -> None:
        cast = self._cast
        app = self._app([cast.sure("a"), cast.faulty("b"), cast.sure("c")], Recovery())
        app()
        cast.prompts.clear()
        app()
        for name, prompt in cast.prompts[:2]:
            _expect(("right" in prompt, "wrong" in prompt), (True, False), f"{name}'s prompt")
            _expect(REASON in prompt, False, f"the correction in {name}'s prompt")

    def test_with_no_correction_each_model_sees_the_same_prompt_again(self) -> None:
        _, report = self._app([self._cast.sure(name) for name in "abc"])()
        for turn, step in enumerate(step for step in report.steps if step.kind == "agent"):
            cast = Cast()
            recovery = Recovery(correction="none", policy=roll_back_to(step.index))
            self._app([cast.sure(name) for name in "abc"], recovery, fail_first())()
            _expect(cast.prompts[3:], cast.prompts[turn:3], f"the prompts from turn {turn}")

    def test_an_exception_is_repaired(self) -> None:
        cast = self._cast
        roles = [cast.sure("a"), cast.raising("b", curable=True), cast.sure("c")]
        said, report = self._app(roles, Recovery())()
        _expect((said, report.recovered), (["a is fine", "right", "c is fine"], True))

    def test_an_exception_that_stays_reaches_the_caller(self) -> None:
        app = self._app([self._cast.sure("a"), self._cast.raising("b", curable=False)], Recovery())
        _expect(REASON in str(_raised_by(app)), True, "the app's own error")
        _expect(self._cast.asked.count("b"), 3)

    def test_a_failed_recovery_gives_back_the_original_result_and_state(self) -> None:
        cast = self._cast
        app = self._app([cast.sure("a"), cast.hopeless("b"), cast.sure("c")], Recovery())
        said, report = app()
        _expect((said[1], report.recovered, len(report.attempts)), ("wrong 1", False, 3))
        cast.prompts.clear()
        app()
        for name, prompt in cast.prompts[:3]:
            remembered = [f"wrong {attempt}" in prompt for attempt in (1, 2, 3)]
            _expect(remembered, [True, False, False], f"what {name} remembers")

    def test_a_once_tool_is_answered_from_the_ledger(self) -> None:
        cast = self._cast
        roles = [cast.faulty("a"), cast.sure("b"), cast.sure("c", pays=True)]
        _, report = self._app(roles, Recovery(tools={"pay": "once"}))()
        _expect((cast.payments, report.recovered), (["b is fine"], True))
        _expect([effect.action for effect in report.attempts[1].effects], ["replayed"])
        _expect([step.content for step in report.messages if step.kind == "tool"], ["receipt 1"])

    def test_a_once_tool_with_other_arguments_ends_the_attempt(self) -> None:
        cast = self._cast
        roles = [cast.faulty("a"), cast.sure("b", pays=True)]
        said, report = self._app(roles, Recovery(tools={"pay": "once"}))()
        _expect((cast.payments, said, report.recovered), (["wrong"], ["wrong", "b is fine"], False))
        _expect([effect.action for effect in report.attempts[1].effects], ["refused"])
        _expect(report.attempts[1].steps_run < report.attempts[0].steps_run, True, "it stopped")

    def test_a_once_tool_is_matched_by_its_real_values_and_not_by_their_text(self) -> None:
        cast = self._cast
        first, then = "wrong \ud800", "wrong \ud801"  # no UTF-8 text tells these apart
        chooser = cast.role("a", lambda prompt: (then if REASON in prompt else first, -4))
        roles = [chooser, cast.sure("b", pays=True)]
        _, report = self._app(roles, Recovery(tools={"pay": "once"}))()
        _expect([effect.action for effect in report.attempts[1].effects], ["refused"])

    def test_after_a_refusal_the_next_attempt_starts_after_the_call_that_stands(self) -> None:
        cast = self._cast
        writer = cast.role("a", lambda prompt: (f"draft {cast.asked.count('a')}", -4))
        roles = [writer, cast.sure("b", pays=True), cast.faulty("c")]
        said, report = self._app(roles, Recovery(tools={"pay": "once"}, max_attempts=1))()
        _expect((said, cast.payments), (["draft 1", "b is fine", "right"], ["draft 1"]))
        _expect([attempt.forked_from for attempt in report.attempts], [None, None, 0])
        _expect(next(step.content for step in report.messages if step.kind == "agent"), "draft 1")

    def test_each_effect_names_its_step_and_arguments(self) -> None:
        roles = [self._cast.faulty("a"), self._cast.sure("b", pays=True)]
        _, report = self._app(roles, Recovery(tools={"pay": Undo(lambda call, result: None)}))()
        (undone,), (executed,) = (attempt.effects for attempt in report.attempts)
        _expect([undone.arguments, executed.arguments], [{"text": "wrong"}, {"text": "right"}])
        tools = [step.id for step in report.messages if step.kind == "tool"]
        _expect(([executed.step_id], undone.step_id in (None, *tools)), (tools, False))

    def test_a_person_hears_of_an_undo_that_was_cut_short(self) -> None:
        def undo(call: object, result: object) -> None:
            raise _Stopped

        roles = [self._cast.faulty("a"), self._cast.sure("b", pays=True)]
        with suppress(_Stopped):
            self._app(roles, Recovery(tools={"pay": Undo(undo)}))()
        flush()
        (told,) = (event for event in self._events if isinstance(event, AttentionNeeded))
        _expect("undoing pay" in told.message, True, f"the call's name in {told.message!r}")
        effects = [(effect.action, effect.arguments) for effect in told.run.attempts[0].effects]
        _expect(effects, [("undo_interrupted", {"text": "wrong"})])
        _expect(self._events[-1].run.status, "abandoned")

    def test_an_undeclared_tool_is_a_barrier(self) -> None:
        cast = self._cast
        _, report = self._app([cast.faulty("a"), cast.sure("b", pays=True)], Recovery())()
        _expect((cast.payments, cast.asked.count("a"), report.recovered), (["wrong"], 1, False))
        rollback = report.attempts[0].rollback
        _expect(rollback and [barrier.name for barrier in rollback.barriers], ["pay"])

    def test_a_rollback_may_stop_short_of_a_barrier(self) -> None:
        cast = self._cast
        _, report = self._app([cast.sure("a", pays=True), cast.faulty("b")], Recovery())()
        _expect((len(cast.payments), cast.asked, report.recovered), (1, "a b b", True))

    def test_a_repeat_tool_runs_again(self) -> None:
        roles = [self._cast.faulty("a"), self._cast.sure("b", pays=True)]
        self._app(roles, Recovery(tools={"pay": "repeat"}))()
        _expect(self._cast.payments, ["wrong", "right"])

    def test_a_tool_is_undone_before_it_runs_again(self) -> None:
        cast = self._cast
        undo = Undo(lambda call, result: cast.payments.append(f"undo {call.arguments} {result}"))
        self._app([cast.faulty("a"), cast.sure("b", pays=True)], Recovery(tools={"pay": undo}))()
        _expect(cast.payments, ["wrong", "undo {'text': 'wrong'} receipt 1", "right"])

    def test_a_failed_recovery_that_changed_the_world_raises(self) -> None:
        roles = [self._cast.hopeless("a"), self._cast.sure("b", pays=True)]
        app = self._app(roles, Recovery(tools={"pay": Undo(lambda call, result: None)}))
        _expect(type(_raised_by(app)), RecoveryFailed)

    def test_a_dry_run_changes_nothing(self) -> None:
        said, report = self._app([self._cast.faulty("a")], Recovery(dry_run=True))()
        rollback = report.attempts[0].rollback
        _expect((said, self._cast.asked), (["wrong"], "a"))
        _expect(rollback and rollback.decision, "dry_run")

    def _app(
        self, roles: Sequence[Role], recovery: Recovery | None = None, check: Any = None
    ) -> Callable[[], tuple[list[str], Report]]:
        def watching(target: Any) -> Any:
            store = Path(self._folder.name, "runs.db")
            judge = check or (_nothing_wrong if recovery else None)
            watched = watch(
                target, check=judge, recover=recovery, store=store, hooks=[self._events.append]
            )
            _expect(isinstance(watched, type(target)), True, "watch keeps the app's type")
            return watched

        ask = self.build(roles, watching)

        def call() -> tuple[list[str], Report]:
            failure = None
            with strict(), capture() as reports:
                try:
                    said = list(ask("Add it up."))
                except Exception as error:
                    failure = error
            _expect(len(reports), 1, "the number of reports")
            if failure is not None:
                raise failure
            return said, reports[0]

        return call


def _nothing_wrong(input: Any, output: Any) -> bool | Failed:
    return "wrong" not in str(output) or Failed(REASON)


def _raised_by(app: Callable[[], object]) -> Exception:
    try:
        result = app()
    except AssertionError:
        raise
    except Exception as error:
        return error
    raise AssertionError(f"expected an exception, got {result!r}")


def _expect(found: object, wanted: object, what: str = "the result") -> None:
    """pytest explains only the asserts of test modules, and `-O` would drop them."""
    if found != wanted:
        raise AssertionError(f"{what}: expected {wanted!r}, got {found!r}")
