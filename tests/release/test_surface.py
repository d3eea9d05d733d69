"""surface.txt is all that a program may rely on. A line may be added, and never removed."""

import re
from pathlib import Path

import pytest
from surface import surface
from traffic import serving

PINNED = set(Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines())


@pytest.fixture
def offered():
    with serving() as server:
        return surface(server)


def test_all_that_was_released_is_still_offered(offered):
    # What was required may have become optional.
    relaxed = {re.sub(r"=.*\)", ")", line) for line in offered if line.startswith("python ")}
    relaxed |= {f"{line} (required)" for line in offered if line.startswith("command ")}
    assert sorted(PINNED - offered - relaxed) == []


def test_nothing_is_public_by_accident(offered):
    new = "\n".join(sorted(offered - PINNED))
    assert not new, f"hide these, or add them to surface.txt and keep them for good:\n{new}"
