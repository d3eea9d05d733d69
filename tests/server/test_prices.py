"""Tokens as money."""

import pytest

from riskwake.model.errors import InputError
from riskwake.model.usage import Usage
from riskwake.pipeline.prices import cost_of


def million(model):
    return Usage(model=model, calls=1000, input_tokens=10**6, output_tokens=10**6)


@pytest.mark.parametrize(
    "model", ["gpt-4o-2024-08-06", "GPT-4o", "openai/gpt-4o", "openai:gpt-4o", "azure/gpt-4o"]
)
def test_a_hosted_model_has_its_list_price_however_it_is_named(model):
    assert cost_of([million(model)]).in_money() == "$12.50"


@pytest.mark.parametrize("model", [None, "ours", "deepseek-r1:8b", "ollama/mistral-large"])
def test_an_unknown_or_local_model_is_unpriced_and_never_free(model):
    alone, mixed = cost_of([million(model)]), cost_of([million(model), million("gpt-4o")])
    assert (alone.dollars, alone.in_money()) == (None, "unpriced")
    assert (mixed.in_money(), mixed.unpriced_tokens) == ("at least $12.50", 2 * 10**6)
    assert mixed.unpriced_models == ([model] if model else [])


def test_many_short_prompts_are_not_priced_as_one_long_one():
    short = [Usage(model="gemini-2.5-pro", input_tokens=1000)] * 1000
    assert cost_of(short).dollars == pytest.approx(1000 * cost_of(short[:1]).dollars)


def test_own_prices_come_first_and_an_exact_name_before_a_pattern(monkeypatch):
    monkeypatch.setenv("RISKWAKE_PRICES", '"llama*=0/0, llama3:70b=$0.5/1.5\nGPT-4o=1/2"')
    costs = [cost_of([million(m)]).in_money() for m in ("llama3:8b", "llama3:70b", "gpt-4o")]
    assert costs == ["$0.00", "$2.00", "$3.00"]
    assert cost_of([million("gpt-4o")]).in_money(per=12_000) == "$0.00025"
    monkeypatch.setenv("RISKWAKE_PRICES", "ours=0.5")
    with pytest.raises(InputError, match=r"RISKWAKE_PRICES has 'ours=0\.5'"):
        cost_of([million("ours")])
