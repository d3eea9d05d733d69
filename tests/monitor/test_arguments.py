"""A user's functions: one that cannot work is refused before it is needed."""

import functools
import logging

import pytest

import riskwake


def watch(**options):
    return riskwake.watch(riskwake.Agents(), **options)


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda: watch(check=lambda output: True), r"of \(input, output\), not of \(output\)"),
        (lambda: watch(redact=lambda: ""), r"redact must be a function of \(text\)"),
        (lambda: watch(hooks=[lambda run, step: None]), r"hooks must be a function of \(event\)"),
        (lambda: watch(on_alarm="halt"), 'unless "stop" or "rollback"'),
        (lambda: riskwake.Undo(lambda booking: None), r"function of \(call, result\)"),
        (lambda: riskwake.Recovery(policy=lambda plan: plan), r"function of \(report, plan\)"),
        (lambda: riskwake.Recovery(max_attempts=True), "whole number"),
    ],
)
def test_a_function_of_other_arguments_is_refused_at_once(misuse, complaint):
    with pytest.raises(riskwake.InputError, match=complaint):
        misuse()


def test_a_function_need_only_accept_the_call():
    def check(database, input, output, lenient=False):
        return output == database[input]

    @functools.wraps(check)
    def injected(*arguments):
        return check({"6 × 7": 42}, *arguments)

    with riskwake.capture() as reports:
        for given in (injected, functools.partial(check, {"6 × 7": 48})):
            watch(check=given, hooks=[dir], redact=str.lower).run(lambda run, task: 42, "6 × 7")
    assert [report.outcome.success for report in reports] == [True, False]


@pytest.mark.parametrize("answer", ["the total is wrong", (False, "why"), riskwake.Failed])
def test_a_complaint_that_is_not_a_failed_never_counts_as_a_pass(answer, caplog, monkeypatch):
    monkeypatch.setattr("riskwake.util.faults._logged", set())
    with riskwake.capture() as reports, caplog.at_level(logging.ERROR):
        assert watch(check=lambda input, output: answer).run(lambda run, task: 48, "6 × 7") == 48
    assert reports[0].outcome is None
    assert "must return True, False or riskwake.Failed" in caplog.text
