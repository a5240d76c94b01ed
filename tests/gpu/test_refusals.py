"""What the GPU lacks or is given wrongly is named."""

import math
import sys

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from densescan import DBSCAN
from densescan.gpu.search import batches


@pytest.mark.parametrize(
    ("parameters", "arguments", "cause"),
    [
        ({"algorithm": "hnsw"}, {}, "hnsw"),
        ({"periodic": [9, 9]}, {}, "periodic"),
        ({"eps": "auto"}, {}, "choosing eps"),
        ({"metric": "precomputed"}, {}, "precomputed"),
        ({"metric": "hamming"}, {}, "hamming"),
        ({"metric": "seuclidean"}, {}, "without metric_params"),
        ({"time_eps": 1}, {"times": [0, 1]}, "times"),
        ({}, {"groups": [0, 1]}, "groups"),
        ({}, {"X": csr_array(np.eye(2))}, "sparse"),
    ],
)
def test_what_the_gpu_lacks(parameters, arguments, cause):
    with pytest.raises(ValueError, match=f"The GPU does not go with .*{cause}"):
        DBSCAN(device="cuda", **parameters).fit(**{"X": np.eye(2)} | arguments)


def test_bad_input_is_named_as_on_the_cpu(resident):
    X = np.zeros((5000, 2))
    X[4321, 1] = math.nan
    bad = [
        ({}, X, None, "Row 4321, column 1 of X is NaN"),
        ({}, X[::-1].copy(), None, "Row 678, column 1 of X is NaN"),
        ({"metric": "geo"}, [[0.0, 100], [95, 0]], None, "Row 1, column 0 .* latitude"),
        ({}, [1.0, 2], None, "Reshape your data"),
        ({}, X[:0], None, "0 sample"),
        ({}, [[1j]], None, "Complex"),
        ({}, X[:2], [0, 0], "Every sample_weight is zero"),
        ({}, X[:2], [1, math.nan], r"sample_weight\[1\] is nan"),
        ({}, X[:2], [1, 1, 1], "one weight per row"),
    ]
    for parameters, rows, weights, message in bad:
        with pytest.raises(ValueError, match=message):
            DBSCAN(device="cuda", **parameters).fit(
                resident(rows), None, weights and resident(weights)
            )


@pytest.mark.parametrize("module", ["torch", "triton"])
def test_a_missing_extra_is_named(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r'pip install "\.\[gpu\]"'):
        DBSCAN(device="cuda").fit([[0]])


def test_a_missing_gpu_is_named(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="needs an NVIDIA GPU, but torch"):
        DBSCAN(device="cuda").fit([[0]])
    assert DBSCAN().fit([[0]]).device_ == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(ValueError, match="numbered 0 to 1"):
        DBSCAN(device="cuda:2").fit([[0]])


def test_running_out_of_memory_says_what_to_lower(monkeypatch):
    def refuse(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(batches, "new_pair_buffer", refuse)
    with pytest.raises(MemoryError, match="Lower batch_size"):
        DBSCAN(device="cuda").fit([[0]])
