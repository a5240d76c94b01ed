"""What the GPU tests share. Without a card, Triton's interpreter runs the kernels."""

import contextlib

import pytest
import triton
from numpy.testing import assert_array_equal

from densescan import DBSCAN
from densescan.gpu.dbscan import neighbours

INTERPRETED = triton.knobs.runtime.interpret
PLACE = "cpu" if INTERPRETED else "cuda"
interpreter_only = pytest.mark.skipif(not INTERPRETED, reason="stands in for a card")


@contextlib.contextmanager
def passes(way):
    """A product's pairs would always be listed on small inputs."""
    with pytest.MonkeyPatch.context() as patch:
        if way == "searched":
            patch.setattr(neighbours, "_list_pairs", lambda search: None)
        yield


def assert_as_on_cpu(X, *arguments, weights=None, new=None, **parameters):
    ours, theirs = (
        DBSCAN(*arguments, device=name, **parameters).fit(X, sample_weight=weights)
        for name in ("cuda", "cpu")
    )
    for name in ("labels_", "core_sample_indices_", "components_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    if new is not None:
        assert_array_equal(ours.predict(new), theirs.predict(new), strict=True)
    return ours
