"""Hypothesis strategies for inputs that make duplicates, ties and rounding trouble common."""

import numpy as np
from hypothesis import strategies as st

from tests.support.shapes import SHAPES

seeds = st.integers(0, 2**32).map(np.random.default_rng)
sizes = st.one_of(st.integers(1, 70), st.integers(71, 400), st.sampled_from([1024, 1025, 1300]))
widths = st.one_of(st.integers(1, 4), st.integers(5, 40), st.sampled_from([64, 65, 130, 384, 800]))
dtypes = st.sampled_from([np.float64, np.float32])


@st.composite
def points(draw, widths=widths, sizes=sizes):
    rng, width = draw(seeds), draw(widths)
    X = draw(st.sampled_from(SHAPES))(rng, min(draw(sizes), 90_000 // width), width)
    X = X + draw(st.sampled_from([0, 0, 0, 5e6, -1.8e9]))
    X = X * draw(st.sampled_from([1, 1, 0.1, 1e-12, 1e12]))
    if draw(st.booleans()):
        X[rng.random(len(X)) < 0.05] = 0
    return X.astype(draw(dtypes))


@st.composite
def degrees(draw):
    """Places round a pole, the antimeridian or anywhere, from centimetres to a globe apart."""
    rng = draw(seeds)
    centre = draw(st.sampled_from([(90, 0), (-90, 30), (-17, 180), (0, -180), (48, 16), (0, 0)]))
    spread = draw(st.sampled_from([1e-7, 1e-3, 1, 90]))
    X = centre + spread * draw(st.sampled_from(SHAPES[:3]))(rng, draw(sizes), 2)
    X[:, 0] = X[:, 0].clip(-90, 90)
    X[:, 1] = (X[:, 1] + 180) % 360 - draw(st.sampled_from([180, 0]))
    return X


@st.composite
def eps_among(draw, distances):
    """A distance that occurs, so that some pair ties with it, or the float just below."""
    ranked = np.sort(distances[draw(st.integers(0, len(distances) - 1))])
    rank = draw(st.one_of(st.integers(1, 12), st.integers(1, len(ranked))))
    eps = ranked[min(rank, len(ranked) - 1)]
    eps = np.nextafter(eps, 0) if draw(st.booleans()) else eps
    return float(eps) if 0 < eps < np.inf else draw(st.sampled_from([1e-300, 1e-9, 1.0]))


@st.composite
def weights_for(draw, n):
    values = draw(
        st.sampled_from(
            [
                None,
                None,
                None,
                [0, 1, 2, 3],
                [0.1],
                [0.1, 0.2, 0.7, 1 / 3],
                [-2, 1, 3],
                [1e17, -1e17, 1, 0.5],
                [1e-200, 1],
            ]
        )
    )
    if values is None:
        return None
    weights = draw(seeds).choice(values, n).astype(float)
    weights[0] = weights[0] or 1
    return weights


min_samples = st.one_of(st.integers(1, 8), st.integers(9, 300))
