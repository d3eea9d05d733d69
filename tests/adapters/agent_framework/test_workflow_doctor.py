from agent_framework import ContextProvider
from workflows import agent, handoff, watch

from riskwake_agent_framework import adapter


def pay() -> str:
    return "receipt"


class Remembering(ContextProvider):
    async def after_run(self, **_):
        pass


def test_the_doctor_finds_the_tools_of_inner_agents_and_what_needs_no_declaration():
    clerk = agent("clerk", tools=pay).as_tool()
    found = adapter.examine(watch(handoff([agent("a", tools=clerk), agent("b")])))
    assert (found.tested, found.obstacle, found.nodes) == (True, None, ["a", "b", "clerk"])
    assert set(found.tools) - set(found.natures) == {"pay"}
    assert "handoff_to_b" in found.tools


def test_a_memory_is_an_obstacle_only_in_a_workflow():
    remembers = agent("a", context_providers=[Remembering("notes")])
    assert adapter.examine(watch(remembers)).obstacle is None
    assert '"notes": "repeat"' in adapter.examine(handoff([remembers, agent("b")])).obstacle
