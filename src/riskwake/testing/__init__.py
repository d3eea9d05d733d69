"""For the test suites of watched apps, and of adapters."""

from riskwake.testing.conformance import Conformance
from riskwake.testing.helpers import fail_first, roll_back_to, strict
from riskwake.testing.roles import Role

__all__ = ["Conformance", "Role", "fail_first", "roll_back_to", "strict"]
