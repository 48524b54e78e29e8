import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from hubbub.schemas.rates import Rate


@given(st.integers(1, 100_000).flatmap(lambda of: st.tuples(st.integers(0, of), st.just(of))))
def test_the_interval_matches_scipy(counts):
    count, total = counts
    assert Rate(count=count, of=total).interval == pytest.approx(
        binomtest(count, total).proportion_ci(method="wilson"), abs=1e-9
    )


def test_an_empty_rate_has_the_full_interval():
    assert (Rate().share, Rate().interval) == (None, (0, 1))
