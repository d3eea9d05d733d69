"""Text that was cut to fit."""


class Excerpt(str):
    """It remembers what it was cut from, since `redact` would not know half of a secret."""

    rest: str

    @property
    def source(self) -> str:
        return self + self.rest

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.rest.__sizeof__()
