import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskwake.locate.conformal import labels_needed, prediction_set, threshold, tie_breaker
from riskwake.locate.methods import METHODS, twf, twf_tails

EXAMPLE = np.array([0.1, 0.1, 0.5, 0.2, 0.1])
TENTHS = [n / 10 for n in range(1, 10)]


def test_the_worked_examples():
    assert threshold(TENTHS, [0.5] * 9, 0.2) == (0.8, 0.5)
    assert prediction_set(twf(EXAMPLE), 0, (0.17, 0.5)) == (2,)
    assert twf_tails(EXAMPLE) == pytest.approx([0.9, 0.8, 0.3, 0.7, 0.9])


def test_ranks_are_exact():
    assert threshold(TENTHS, [0] * 9, 0.7) == (0.3, 0)  # in floats, 10 * (1 - 0.7) exceeds 3
    assert [labels_needed(alpha) for alpha in (0.5, 0.3, 0.2, 0.1)] == [1, 3, 4, 9]
    assert threshold(TENTHS[:4], [0] * 4, 0.2) == (0.4, 0)
    assert threshold(TENTHS[:3], [0] * 3, 0.2) is None


step_scores = st.lists(st.sampled_from([0, 0.1, 0.5]) | st.floats(0, 1), min_size=1, max_size=20)


@pytest.mark.parametrize("method", METHODS)
@given(step_scores, st.lists(st.floats(0, 1), min_size=19, max_size=19), st.floats(0, 1))
def test_sets_are_contiguous_and_nested_in_alpha(method, scores, calibration, draw):
    nonconformity = METHODS[method](np.array(scores))
    draws = [tie_breaker(0, str(n)) for n in range(19)]
    wider = range(len(scores))
    for alpha in (0.05, 0.1, 0.2, 0.5, 0.9):
        steps = prediction_set(nonconformity, draw, threshold(calibration, draws, alpha))
        assert steps == tuple(range(steps[0], steps[-1] + 1))
        assert set(steps) <= set(wider)
        wider = steps


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("tied", [False, True])
def test_coverage_holds_and_is_not_wasteful(method, tied):
    rng = random.Random(0)

    def failure():
        scores = np.array([1.0 if tied else rng.random() ** 3 for _ in range(7)])
        return METHODS[method](scores), rng.choices(range(7), scores)[0], rng.random()

    pool = [failure() for _ in range(3000)]
    covered = []
    for _ in range(3000):
        *calibration, (scores, decisive, draw) = rng.sample(pool, 20)
        limit = threshold([s[y] for s, y, _ in calibration], [d for *_, d in calibration], 0.2)
        covered.append(decisive in prediction_set(scores, draw, limit))
    assert 0.775 < np.mean(covered) < 0.85
