import pytest
from graphs import Nodes, ainvoke, invoke
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401


@pytest.fixture
def node():
    return Nodes()


@pytest.fixture(params=[invoke, ainvoke])
def how(request):
    return request.param


@pytest.fixture(params=["no saver", "saver"])
def saver(request):
    return InMemorySaver() if request.param == "saver" else None


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        if amount < 0:
            raise TimeoutError("no answer from the bank")
        return f"receipt {len(paid)}"

    return pay
