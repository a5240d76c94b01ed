"""Sums of weights are the correctly rounded ones."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from densescan.algorithms.weights import split_weights, sum_reaches

# Terms that bring a sum to within a fraction of the gap below 1, 3 or 2**53 + 2.
nudges = st.builds(
    math.ldexp, st.sampled_from([-3, -1, 1]), st.sampled_from([-53, -54, -120, -1074, 0])
)


@given(
    st.sampled_from([1.0, 3.0, 2.0**53 + 2]),
    st.lists(st.lists(nudges, min_size=4, max_size=4), min_size=1),
)
def test_a_sum_reaches_what_fsum_reaches(least, rows):
    terms = np.array([[1e30, least, -1e30, *row] for row in rows])
    expected = [math.fsum(row) >= least for row in terms]
    assert sum_reaches(list(terms.T), least).tolist() == expected


@given(st.lists(st.floats(-1e290, 1e290), min_size=1))
def test_parts_add_up_and_sum_exactly(weights):
    parts = split_weights(np.array(weights))
    assert [math.fsum(part[row] for part in parts) for row in range(len(weights))] == weights
    assert all(math.fsum([*part, -part.sum()]) == 0 for part in parts)
