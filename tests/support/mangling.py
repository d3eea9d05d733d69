"""Damage for readers to survive."""

import json

ODD = [
    None,
    "",
    "\0",
    "half an emoji \ud83d",
    "{",
    "[[]]",
    "NaN",
    -1,
    2**62,
    1e308,
    True,
    [],
    {},
    [None],
    [[1, 2]],
    {"a": []},
]


def mangled(value, rng):
    """The value with one thing in it changed, at any depth, inside JSON text too."""
    if isinstance(value, str) and value[:1] in ("{", "[") and rng.random() < 0.9:
        try:
            return json.dumps(mangled(json.loads(value), rng))
        except ValueError:
            pass
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        copy = value.copy()
        key = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        copy[key] = mangled(copy[key], rng)
        return copy
    return rng.choice(ODD)
