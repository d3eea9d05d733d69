"""What tokens cost: by RISKWAKE_PRICES, or else by the list that genai-prices ships with."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from pydantic import BaseModel, Field

from riskwake.model.errors import InputError
from riskwake.model.review import Review
from riskwake.model.step import Step
from riskwake.model.usage import Usage, by_model
from riskwake.util.environment import setting

_OWN_PRICE = re.compile(r"(.+)=\$?([0-9]*\.?[0-9]+)/\$?([0-9]*\.?[0-9]+)")


class Cost(BaseModel):
    tokens: int
    dollars: float | None = Field(description="Of the priced tokens. Null if none has a price.")
    unpriced_tokens: int
    unpriced_models: list[str] = Field(description="Those that have a name, but no price.")

    def in_money(self, per: int = 1) -> str:
        """As `$0.12`, `at least $0.12` or `unpriced`. With `per`, for each of that many."""
        if self.dollars is None:
            return "unpriced"
        amount = self.dollars / per
        decimals = max(2, 1 - math.floor(math.log10(amount))) if amount else 2
        return f"{'at least ' * bool(self.unpriced_tokens)}${amount:,.{decimals}f}"


def cost_of(spent: Iterable[Step | Review | Usage], tokens: int = 0) -> Cost:
    """`tokens` is the whole, where more were counted than `spent` accounts for."""
    prices = [(usage, _dollars(usage)) for usage in by_model(spent)]
    tokens = max(tokens, sum(usage.tokens_used for usage, _ in prices))
    priced = [(usage, dollars) for usage, dollars in prices if dollars is not None]
    return Cost(
        tokens=tokens,
        dollars=sum(dollars for _, dollars in priced) if priced else None,
        unpriced_tokens=tokens - sum(usage.tokens_used for usage, _ in priced),
        unpriced_models=sorted(u.model for u, dollars in prices if u.model and dollars is None),
    )


def own_prices() -> dict[str, tuple[float, float]]:
    """Dollars for a million tokens in and out, by a pattern of model names."""
    prices = {}
    for entry in re.split(r"[\s,;]+", setting("RISKWAKE_PRICES") or ""):
        if found := _OWN_PRICE.fullmatch(entry):
            prices[found[1].lower()] = float(found[2]), float(found[3])
        elif entry:
            raise InputError(
                f"RISKWAKE_PRICES has {entry!r}; give each model's dollars for a million tokens "
                "in and out, as in `my-model=0.5/1.5 llama*=0/0`"
            )
    return prices


def _dollars(usage: Usage) -> float | None:
    model, own = (usage.model or "").lower(), own_prices()
    if price := own.get(model) or next((own[e] for e in own if fnmatchcase(model, e)), None):
        return (usage.input_tokens * price[0] + usage.output_tokens * price[1]) / 1e6
    if not model:
        return None
    import genai_prices  # its list takes a second and 80 MB to load

    # Some prices rise with the length of one prompt, so it is the mean call that is priced.
    calls = max(1, usage.calls)
    mean = genai_prices.Usage(
        input_tokens=usage.input_tokens / calls, output_tokens=usage.output_tokens / calls
    )
    for provider, name in _readings(model):
        with suppress(LookupError):
            if listed := genai_prices.calc_price(mean, name, provider_id=provider).total_price:
                return float(listed) * calls  # one listed without a price may not be free
    return None


def _readings(model: str) -> Iterator[tuple[str | None, str]]:
    """The provider and the model that a name may stand for."""
    if re.fullmatch(r"[^/:]+:(latest|[0-9.]+[bm].*)", model):
        return  # an Ollama tag: it runs on the user's own machine
    yield None, model
    if prefixed := re.fullmatch(r"([\w-]+)[/:](.+)", model):
        yield None if prefixed[1] == "models" else prefixed[1], prefixed[2]
    yield "aws", model
