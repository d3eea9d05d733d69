import pytest
from chat_endpoint import serving

import riskwake


@pytest.fixture
def endpoint():
    with serving() as server:
        yield server
        riskwake.flush()
