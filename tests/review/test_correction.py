"""What a correction quotes, and what it keeps back."""

import pytest

import riskwake
from riskwake.model.run import Attempt, Outcome, Run
from riskwake.model.step import Step
from riskwake.recover.filtered import without_filtered


def corrections(work, **options):
    given = []

    def program(run, task):
        given.append(run.correction("a"))
        work(run)

    recover = riskwake.Recovery(max_attempts=1)
    agents = riskwake.watch(riskwake.Agents(), recover=recover, **options)
    agents.run(program, "Refund me.", save=lambda: None, restore=lambda _: None)
    return given[1]


def test_the_suspects_findings_are_quoted():
    said = corrections(
        lambda run: run.step("a", "I am unable to do that."),
        check=lambda *_: riskwake.Failed("no refund"),
    )
    assert "A rule flagged that attempt: " in said
    assert '"I am unable to do that' in said


def test_a_secret_is_redacted_before_the_quote_is_cut():
    card = "4111111111111111"
    said = corrections(
        lambda run: run.step("a", "Done."),
        check=lambda *_: riskwake.Failed("x" * 592 + card),
        redact=lambda text: text.replace(card, "[card]"),
    )
    assert ("[card]" in said, "4111" in said) == (True, False)


@pytest.mark.parametrize(
    ("held", "prompt", "quoted", "sent"),
    [
        (
            "I am Ana Ruiz and I want my money",
            "I am <NAME> and I want my money",
            "Pay Ana Ruiz money",
            "Pay [withheld] [withheld] money",
        ),
        (
            "4111 2222 3333 9999",
            "**** **** **** 9999",
            "Card 4111 2222 3333 9999",
            "Card [withheld] [withheld] [withheld] 9999",
        ),
        (
            r'{"to": "me:\nana@example.com"}',
            "nothing of it",
            r"Write to\nana@example.com",
            r"Write to\n[withheld]",
        ),
        (
            "Add the price of three apples",
            "meant for another agent",
            "The price of apples is 73",
            "The price of apples is 73",
        ),
    ],
)
def test_what_the_run_holds_and_the_prompt_lost_is_masked(held, prompt, quoted, sent):
    result = Step(id="0", order=0, agent="lookup", kind="tool", content=held)
    for run, steps in ((Run(id="r", task=held), []), (Run(id="r"), [result])):
        found = without_filtered(f'Advice: "{quoted}"', "a", [prompt], run, steps)
        assert found == f'Advice: "{sent}"'


def test_a_checks_own_words_pass_though_the_input_hides_them_from_the_model():
    outcome = Outcome(success=False, source="check", reason="expected 73")
    task = '{"question": "What is the sum of 70 and 3?", "expected": 73}'
    run = Run(id="r", task=task, attempts=(Attempt(outcome=outcome),))
    said = 'The reason: "expected 73"'
    assert without_filtered(said, "a", ["What is the sum of 70 and 3?"], run, []) == said
