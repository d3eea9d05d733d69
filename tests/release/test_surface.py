"""surface.txt is all that a program may rely on. A line may be added, and never removed."""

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
    assert sorted(PINNED - offered) == []


def test_nothing_is_public_by_accident(offered):
    new = "\n".join(sorted(offered - PINNED))
    assert not new, f"hide these, or add them to surface.txt and keep them for good:\n{new}"
