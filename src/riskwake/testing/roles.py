"""The scripted agents of the conformance suite."""

from collections.abc import Callable
from dataclasses import dataclass, field

REASON = "the total does not add up"


@dataclass(frozen=True, kw_only=True)
class Role:
    """One agent of a chain. On its turn it calls its tool, if it has one, then asks its model."""

    name: str
    model: Callable[[str], tuple[str, float]]
    """From the text of the whole prompt to the reply and its one token's logprob. May raise."""
    tool: Callable[[str], str] | None = None
    """Offer it under its `__name__`, and call it with `text=` the message before this turn."""


@dataclass
class Cast:
    """Makes roles, and remembers what they were asked."""

    prompts: list[tuple[str, str]] = field(default_factory=list)
    payments: list[str] = field(default_factory=list)

    @property
    def asked(self) -> str:
        return " ".join(name for name, _ in self.prompts)

    def role(
        self, name: str, script: Callable[[str], tuple[str, float]], *, pays: bool = False
    ) -> Role:
        def model(prompt: str) -> tuple[str, float]:
            self.prompts.append((name, prompt))
            return script(prompt)

        def pay(text: str) -> str:
            """Pays."""
            self.payments.append(text)
            return f"receipt {len(self.payments)}"

        return Role(name=name, model=model, tool=pay if pays else None)

    def sure(self, name: str, *, pays: bool = False) -> Role:
        return self.role(name, lambda prompt: (f"{name} is fine", -0.0001), pays=pays)

    def faulty(self, name: str) -> Role:
        """Unsure and wrong, until it is corrected."""
        return self.role(name, lambda p: ("right", -0.01) if REASON in p else ("wrong", -4))

    def hopeless(self, name: str) -> Role:
        return self.role(name, lambda p: (f"wrong {self.asked.split().count(name)}", -4))

    def raising(self, name: str, *, curable: bool) -> Role:
        def script(prompt: str) -> tuple[str, float]:
            if curable and REASON in prompt:
                return "right", -0.01
            raise ValueError(REASON)

        return self.role(name, script)
