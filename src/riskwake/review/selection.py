"""Which runs are reviewed, when not all can be."""

import hashlib
from collections import deque

from riskwake.model.review import Selection
from riskwake.model.run import Run
from riskwake.util.lru import LRU

_COMPARED, _APPS = 1000, 1000


def drawn(run_id: str, share: float) -> bool:
    """By a hash, so that every process draws the same runs, whatever happened in them."""
    digest = hashlib.blake2b(run_id.encode(), digest_size=6, person=b"review").digest()
    return int.from_bytes(digest) < share * 2**48


def affordable(selection: Selection, spent: int, hourly_tokens: int, context_tokens: int) -> bool:
    """Blind to the run's own size, or a tight budget would favour short runs.

    The riskiest get only the first half, so that they cannot crowd out the uniform sample.
    """
    within = spent + context_tokens <= hourly_tokens
    return within and (selection == "uniform" or spent < hourly_tokens / 2)


class Selector:
    def __init__(self, share: float, riskiest: float) -> None:
        self._share, self._riskiest = share, riskiest
        self._recent: LRU[deque[float]] = LRU(_APPS)

    def select(self, run: Run) -> Selection | None:
        """Call it once for each run that ends."""
        risky = self._is_among_riskiest(run)
        if drawn(run.id, self._share):
            return "uniform"
        return "risk" if risky and run.outcome is None else None

    def _is_among_riskiest(self, run: Run) -> bool:
        """By its rank among the app's recent runs, since an unfitted risk has no scale."""
        if run.risk is None or not self._riskiest or self._share == 1:
            return False
        if (recent := self._recent.get(run.app)) is None:
            self._recent.put(run.app, recent := deque(maxlen=_COMPARED))
        recent.append(run.risk)
        risks = list(recent)  # another thread may append
        return sum(map(run.risk.__le__, risks)) <= self._riskiest * len(risks)
