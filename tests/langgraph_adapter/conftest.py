import pytest
from langchain_core.tools import tool

import riskwake.testing
from graphs import Nodes, ainvoke, invoke


@pytest.fixture(autouse=True)
def no_faults(request):
    if "faults_expected" in request.keywords:
        yield
    else:
        with riskwake.testing.strict():
            yield


@pytest.fixture
def node():
    return Nodes()


@pytest.fixture(params=[invoke, ainvoke])
def how(request):
    return request.param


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
